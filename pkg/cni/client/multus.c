#include "pkg/cni/client/multus.h"

#include "pkg/base/json.h"

#define MULTUS_DIR "/var/lib/cni/multus"

enum { DELEGATES_MAX_BYTES = 4 * 1024 * 1024 };

struct strings multus_passed_ids(const char *container_id, const char *resource,
				 struct arena *arena)
{
	scoped(text) struct text content = { 0 };
	struct strings ids = { 0 };
	struct error ignored;

	if (file_read(AT_FDCWD, arena_printf(arena, MULTUS_DIR "/%s", container_id),
		      DELEGATES_MAX_BYTES, &content, &ignored) < 0)
		return ids;

	scoped(json) json_t *delegates = json_loadb(text_str(&content), content.len, 0, NULL);
	const json_t *delegate = NULL;
	size_t i = 0;

	/* An ID that the pod's author wrote into the annotation is saved without a resource. */
	json_array_foreach(delegates, i, delegate) {
		const char *id = json_text_at(delegate, "deviceID");

		if (id && str_eq(json_text_at(delegate, "resourceName"), resource))
			strings_add(arena, &ids, arena_strdup(arena, id));
	}
	return ids;
}
