#include "pkg/daemon/container/container_device.h"

#include <errno.h>

#include "pkg/daemon/container/live.h"

void drop_container_devices(struct container_devices *devices)
{
	drop_arena(&devices->arena);
}

int container_devices_put(struct container_devices *devices, const struct container_device *device,
			  struct error *err)
{
	if (!device->member.function)
		return error_set(err, -ENODEV, "device %s of %s is missing from the host",
				 device->member.id, device->pool->config->resource_name);
	for (size_t i = 0; i < devices->count; i++) {
		if (devices->items[i].member.function == device->member.function)
			return 0;
	}
	*arena_push(&devices->arena, devices->items, devices->count) = *device;
	return 0;
}

void container_devices_live(const struct container_devices *devices, const char *host_root,
			    struct container_devices *out)
{
	for_each(known, devices->items, devices->count) {
		const struct function *live =
			function_live(host_root, known->member.function, &out->arena);
		struct container_device *device = arena_push(&out->arena, out->items, out->count);

		*device = *known;
		device->member.function = live ?: known->member.function;
		device->lacks_verbs = !live;
	}
}

void container_devices_sort(struct container_devices *devices)
{
	if (devices->count > 1)
		qsort(devices->items, devices->count, sizeof(*devices->items), member_compare);
}

struct strings attached_functions(const struct attachment_summaries *journal, struct arena *arena)
{
	struct strings functions = { 0 };

	for (size_t a = 0; a < journal->count; a++) {
		for (size_t l = 0; l < journal->items[a].link_count; l++) {
			const struct attached_link *link = &journal->items[a].links[l];

			if (link->function_id && !link->master)
				strings_add(arena, &functions, link->function_id);
		}
	}
	return functions;
}
