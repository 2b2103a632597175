#include "pkg/common/ovsdb/reader.h"

#include <errno.h>
#include <string.h>

void ovsdb_reader_feed(struct ovsdb_reader *reader, const char *bytes, size_t len)
{
	struct text *kept = &reader->bytes;

	if (reader->start) {
		memmove(kept->bytes, kept->bytes + reader->start, kept->len - reader->start);
		kept->len -= reader->start;
		reader->scanned -= reader->start;
		reader->start = 0;
	}
	text_add(kept, bytes, len);
}

static void scan(struct ovsdb_reader *reader, char byte)
{
	if (reader->in_string) {
		reader->in_string = reader->escaped || byte != '"';
		reader->escaped = !reader->escaped && byte == '\\';
		return;
	}
	reader->in_string = byte == '"';
	reader->depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
	reader->values += byte == '{' || byte == '[' || byte == ',';
}

static int check_limits(const struct ovsdb_reader *reader, struct error *err)
{
	if (reader->scanned - reader->start > OVSDB_MAX_BYTES)
		return error_set(err, -EFBIG, "a message has more than %d bytes", OVSDB_MAX_BYTES);
	if (reader->depth > OVSDB_MAX_DEPTH)
		return error_set(err, -EFBIG, "a message is more than %d levels deep",
				 OVSDB_MAX_DEPTH);
	if (reader->values > OVSDB_MAX_VALUES)
		return error_set(err, -EFBIG, "a message has more than %d values",
				 OVSDB_MAX_VALUES);
	return 0;
}

static int parse(struct ovsdb_reader *reader, json_t **out, struct error *err)
{
	json_error_t why;

	*out = json_loadb(reader->bytes.bytes + reader->start, reader->scanned - reader->start, 0,
			  &why);
	reader->start = reader->scanned;
	reader->values = 0;
	return *out ? 1 : error_set(err, -EPROTO, "a message is not JSON: %s", why.text);
}

int ovsdb_reader_next(struct ovsdb_reader *reader, json_t **out, struct error *err)
{
	while (reader->scanned < reader->bytes.len) {
		const char byte = reader->bytes.bytes[reader->scanned++];

		if (!reader->depth && byte && strchr(" \t\r\n", byte)) {
			reader->start = reader->scanned;
			continue;
		}
		if (!reader->depth && byte != '{')
			return error_set(err, -EPROTO, "a message is not a JSON object");
		scan(reader, byte);
		if (check_limits(reader, err) < 0)
			return err->code;
		if (!reader->depth)
			return parse(reader, out, err);
	}
	return 0;
}

void drop_ovsdb_reader(struct ovsdb_reader *reader)
{
	drop_text(&reader->bytes);
	*reader = (struct ovsdb_reader){ 0 };
}
