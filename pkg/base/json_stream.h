/*
 * Reads JSON from a descriptor, piece by piece, for a large file of which little is wanted. What is
 * skipped takes no memory, and its strings are only searched for their end.
 *
 * After the first fault every call finds nothing, and json_stream_finish reports it.
 */
#pragma once

#include "pkg/base/text.h"

enum { JSON_STREAM_CHUNK_BYTES = 32 * 1024, JSON_STREAM_MAX_DEPTH = 64 };

enum json_container { JSON_STREAM_OBJECT = '{', JSON_STREAM_ARRAY = '[' };

struct json_stream {
	int fd;
	size_t limit;
	size_t total;
	char *chunk;
	const char *next;
	const char *end;
	bool at_start; /* of an object or array, where no comma comes */
	struct text token;
	struct error error;
};

/* Borrows the descriptor. More than limit bytes gives -EFBIG. */
struct json_stream json_stream_on(int fd, size_t limit);
void drop_json_stream(struct json_stream *stream);

/* Each of these four takes one value. The first two skip a value of another type. */
bool json_stream_enter(struct json_stream *stream, enum json_container container);
const char *json_stream_text(struct json_stream *stream); /* or NULL; valid until the next call */
void json_stream_skip(struct json_stream *stream);
bool json_stream_null(struct json_stream *stream); /* leaves any other value where it is */

/*
 * Each moves to the next value of what was entered last, which the caller must then take, or leaves
 * it at its end. A key is valid until the next call.
 */
const char *json_stream_member(struct json_stream *stream);
bool json_stream_item(struct json_stream *stream);

/* Checks that nothing follows the value. Bad content gives -EINVAL. */
int json_stream_finish(struct json_stream *stream, struct error *err);
