#include "pkg/base/json_stream.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "pkg/base/json.h"

enum { END = -1 };

struct json_stream json_stream_on(int fd, size_t limit)
{
	char *chunk = xrealloc(NULL, JSON_STREAM_CHUNK_BYTES, 1);

	return (struct json_stream){
		.fd = fd, .limit = limit, .chunk = chunk, .next = chunk, .end = chunk
	};
}

void drop_json_stream(struct json_stream *stream)
{
	free(take(stream->chunk));
	drop_text(&stream->token);
}

static void refuse(struct json_stream *stream, const char *cause)
{
	if (!stream->error.code)
		error_set(&stream->error, -EINVAL, "byte %zu: %s",
			  stream->total - (size_t)(stream->end - stream->next), cause);
	stream->next = stream->end;
}

/* False at the end of input, or after a fault. */
static bool fill(struct json_stream *stream)
{
	if (stream->next < stream->end)
		return true;
	if (stream->error.code)
		return false;

	const ssize_t len =
		TEMP_FAILURE_RETRY(read(stream->fd, stream->chunk, JSON_STREAM_CHUNK_BYTES));

	if (len < 0) {
		error_errno(&stream->error, "cannot read");
		return false;
	}
	stream->total += (size_t)len;
	stream->next = stream->chunk;
	stream->end = stream->chunk + len;
	if (stream->total > stream->limit) {
		error_set(&stream->error, -EFBIG, "larger than the limit of %zu bytes",
			  stream->limit);
		stream->next = stream->end;
	}
	/* A block that a crash has zeroed could otherwise pass for the middle of one string. */
	if (memchr(stream->chunk, 0, (size_t)len))
		refuse(stream, "a NUL byte follows");
	return stream->next < stream->end;
}

/* The next byte that is not white space, which stays unread; or END. */
static int peek(struct json_stream *stream)
{
	for (; fill(stream); stream->next++) {
		const unsigned char byte = (unsigned char)*stream->next;

		if (byte != ' ' && byte != '\n' && byte != '\t' && byte != '\r')
			return byte;
	}
	return END;
}

static bool accept_byte(struct json_stream *stream, int byte)
{
	if (peek(stream) != byte)
		return false;
	stream->next++;
	return true;
}

static void expect(struct json_stream *stream, int byte, const char *cause)
{
	if (!accept_byte(stream, byte))
		refuse(stream, peek(stream) == END ? "the text ends early" : cause);
}

static void advance(struct json_stream *stream, const char *to, bool keep)
{
	if (keep)
		text_add(&stream->token, stream->next, (size_t)(to - stream->next));
	stream->next = to;
}

/* Passes the rest of a string. With keep, the token gets it as written, without its quotes. */
static void pass_string(struct json_stream *stream, bool keep)
{
	bool escaped = false; /* an odd number of backslashes lies just behind */

	stream->token.len = 0;
	while (fill(stream)) {
		const char *quote = memchr(stream->next, '"', (size_t)(stream->end - stream->next));
		const char *stop = quote ? quote : stream->end, *run = stop;

		while (run > stream->next && run[-1] == '\\')
			run--;
		escaped = (run == stream->next && escaped) != ((stop - run) % 2 == 1);
		advance(stream, stop, keep);
		if (!quote)
			continue;
		advance(stream, quote + 1, keep && escaped);
		if (!escaped)
			return;
		escaped = false;
	}
	refuse(stream, "the text ends early");
}

/* Few strings have an escape or a byte outside ASCII, and jansson judges those. */
static void decode_token(struct json_stream *stream)
{
	struct text *token = &stream->token;
	bool plain = true;

	for (size_t i = 0; i < token->len; i++)
		plain &=
			token->bytes[i] >= ' ' && token->bytes[i] <= '~' && token->bytes[i] != '\\';
	if (plain)
		return;

	scoped(mem) char *quoted = xprintf("\"%s\"", text_str(token));
	scoped(json) json_t *value = json_loads(quoted, JSON_DECODE_ANY, NULL);

	token->len = 0;
	if (value)
		text_add(token, json_string_value(value), json_string_length(value));
	else
		refuse(stream, "a string is not valid");
}

static const char *read_string(struct json_stream *stream)
{
	pass_string(stream, true);
	decode_token(stream);
	return stream->error.code ? NULL : text_str(&stream->token);
}

/* A number, true, false or null. */
static void pass_word(struct json_stream *stream)
{
	const char *cause = peek(stream) == END ? "the text ends early" : "expected a value";

	stream->token.len = 0;
	while (fill(stream) && !strchr(",]} \n\t\r", *stream->next))
		advance(stream, stream->next + 1, true);

	scoped(json) json_t *value = json_loadb(text_str(&stream->token), stream->token.len,
						JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);

	if (!value)
		refuse(stream, cause);
}

static bool has_more(struct json_stream *stream, int closer)
{
	const bool at_start = stream->at_start;

	stream->at_start = false;
	if (accept_byte(stream, closer))
		return false;
	if (!at_start)
		expect(stream, ',', "expected a comma");
	return !stream->error.code;
}

bool json_stream_item(struct json_stream *stream)
{
	return has_more(stream, ']');
}

const char *json_stream_member(struct json_stream *stream)
{
	if (!has_more(stream, '}'))
		return NULL;
	expect(stream, '"', "expected a key");

	const char *key = read_string(stream);

	expect(stream, ':', "expected a colon");
	return stream->error.code ? NULL : key;
}

void json_stream_skip(struct json_stream *stream)
{
	uint64_t objects = 0; /* a bit for each open container, the innermost lowest */
	int depth = 0;

	do {
		const int byte = peek(stream);

		if ((byte == '{' || byte == '[') && depth == JSON_STREAM_MAX_DEPTH) {
			refuse(stream, "nested too deeply");
		} else if (byte == '{' || byte == '[') {
			stream->next++;
			stream->at_start = true;
			objects = objects << 1 | (byte == '{');
			depth++;
		} else if (accept_byte(stream, '"')) {
			pass_string(stream, false);
		} else {
			pass_word(stream);
		}
		while (depth &&
		       !(objects & 1 ? !!json_stream_member(stream) : json_stream_item(stream))) {
			objects >>= 1;
			depth--;
		}
	} while (depth);
}

bool json_stream_enter(struct json_stream *stream, enum json_container container)
{
	if (!accept_byte(stream, (int)container)) {
		json_stream_skip(stream);
		return false;
	}
	stream->at_start = true;
	return true;
}

const char *json_stream_text(struct json_stream *stream)
{
	if (accept_byte(stream, '"'))
		return read_string(stream);
	json_stream_skip(stream);
	return NULL;
}

bool json_stream_null(struct json_stream *stream)
{
	if (peek(stream) != 'n')
		return false;
	pass_word(stream);
	return true;
}

int json_stream_finish(struct json_stream *stream, struct error *err)
{
	if (peek(stream) != END)
		refuse(stream, "expected the end");
	if (stream->error.code)
		*err = stream->error;
	return stream->error.code;
}
