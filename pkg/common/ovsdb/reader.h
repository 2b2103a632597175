/* Cuts the bytes from an OVSDB server into its messages, which have no separator. No I/O. */
#pragma once

#include "pkg/base/json.h"

enum {
	OVSDB_MAX_BYTES = 4 * 1024 * 1024, /* of one message, as are the others */
	OVSDB_MAX_DEPTH = 16,
	OVSDB_MAX_VALUES = 200000, /* bounds memory, which a value takes far more of than text */
};

/* A zeroed reader is empty. */
struct ovsdb_reader {
	struct text bytes;
	size_t start;   /* of the message that is not complete yet */
	size_t scanned; /* each byte is looked at once, however the stream is cut */
	size_t values;
	int depth;
	bool in_string;
	bool escaped;
};

void ovsdb_reader_feed(struct ovsdb_reader *reader, const char *bytes, size_t len);

/*
 * Returns 1 and a JSON object that the caller owns, or 0 if more bytes are needed. Anything else
 * in the stream gives -EPROTO, and a message past a limit -EFBIG; the reader is then of no use.
 */
int ovsdb_reader_next(struct ovsdb_reader *reader, json_t **out, struct error *err);
void drop_ovsdb_reader(struct ovsdb_reader *reader);
