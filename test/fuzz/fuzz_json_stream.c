/* A stream, held against jansson: it reads whatever jansson reads, and finds the same strings. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pkg/base/json.h"
#include "pkg/base/json_stream.h"
#include "test/fuzz/fuzz.h"

static void check_strings(struct json_stream *stream, const json_t *array)
{
	size_t count = 0;

	if (!json_stream_enter(stream, JSON_STREAM_ARRAY))
		return;
	while (json_stream_item(stream)) {
		const char *text = json_stream_text(stream);

		assert(!array || str_eq(text, json_string_value(json_array_get(array, count))));
		count++;
	}
	assert(!array || stream->error.code || count == json_array_size(array));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(json) json_t *strict =
		memchr(data, 0, size) ? NULL : json_loadb((const char *)data, size, 0, NULL);
	scoped(fd) int fd = memfd_create("input", 0);
	const off_t padding = JSON_STREAM_CHUNK_BYTES - (off_t)size / 2 % JSON_STREAM_CHUNK_BYTES;
	scoped(mem) char *blanks = xprintf("%*s", (int)padding, "");
	struct error err = { 0 };

	/* The middle of the input falls between two chunks. */
	fd_write_all(fd, blanks, (size_t)padding);
	fd_write_all(fd, data, size);
	lseek(fd, 0, SEEK_SET);

	scoped(json_stream) struct json_stream stream = json_stream_on(fd, SIZE_MAX);

	check_strings(&stream, strict);
	assert(json_stream_finish(&stream, &err) == 0 || !strict || strstr(err.text, "too deeply"));
	return 0;
}
