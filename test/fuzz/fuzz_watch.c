/* The events of a watch. The first byte says in how large pieces they arrive. */
#include "pkg/daemon/cluster/api/mirror.h"
#include "test/fuzz/fuzz.h"

static int feed(struct api_mirror *mirror, const char *bytes, size_t len, size_t piece)
{
	struct error err;

	for (size_t at = 0; at < len; at += piece) {
		if (api_mirror_feed(mirror, bytes + at, len - at < piece ? len - at : piece, &err) <
		    0)
			return err.code;
	}
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(api_mirror) struct api_mirror whole = { 0 };
	scoped(api_mirror) struct api_mirror pieced = { 0 };
	const char *bytes = (const char *)data + 1, *name = NULL;
	json_t *object = NULL;

	if (size < 2)
		return 0;

	int whole_code = feed(&whole, bytes, size - 1, size);
	int pieced_code = feed(&pieced, bytes, size - 1, data[0] + 1U);

	assert(whole_code == pieced_code);
	assert(str_eq(whole.version, pieced.version));
	assert(whole.objects == pieced.objects || json_equal(whole.objects, pieced.objects));
	assert(json_object_size(whole.objects) <= API_MIRROR_MAX_OBJECTS);
	json_object_foreach(whole.objects, name, object)
		assert(str_eq(api_metadata(object, "name"), name));
	return 0;
}
