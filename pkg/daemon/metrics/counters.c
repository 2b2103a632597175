#include "pkg/daemon/metrics/counters.h"

#include <string.h>

#include "pkg/base/file.h"
#include "pkg/daemon/metrics/exposition.h"
#include "pkg/kernel/netlink/netns.h"
#include "pkg/kernel/sysfs/sysfs.h"

#define FAMILY "rdma_port_stat_total"

struct counter_source {
	const struct function *function;
	const char *rail;
	const char *plane; /* NULL unless the rail has several */
	const char *pod_namespace;
	const char *pod_name;
	const char *netns; /* the pod's, as a path on the host; or NULL */
};

static void note_holder(const struct inventory *inventory, const struct allocation *row,
			struct counter_source *sources, struct arena *arena)
{
	for_each(held, row->functions, row->function_count) {
		const struct function *function = inventory_find(inventory, held->id);

		if (!function)
			continue;

		struct counter_source *source = &sources[function - inventory->functions];

		source->pod_namespace = arena_strdup(arena, row->pod_namespace);
		source->pod_name = arena_strdup(arena, row->pod_name);
	}
}

static void note_attachment(const struct view *view, const struct attachment_summary *attachment,
			    struct counter_source *sources, struct arena *arena)
{
	for (size_t i = 0; i < attachment->link_count; i++) {
		const struct attached_link *link = &attachment->links[i];
		const struct function *function =
			inventory_find(view->inventory, link->function_id);

		if (!function || link->master)
			continue;

		struct counter_source *source = &sources[function - view->inventory->functions];

		source->netns = arena_strdup(arena, attachment->netns);
		if (!source->pod_name) {
			source->pod_namespace = arena_strdup(arena, attachment->pod_namespace);
			source->pod_name = arena_strdup(arena, attachment->pod_name);
		}
	}
}

void counters_plan(const struct view *view, const struct allocations *table,
		   const struct attachment_summaries *journal, struct counter_sources *out)
{
	const struct inventory *inventory = view->inventory;
	scoped(mem) struct counter_source *all = xcalloc(inventory->function_count, sizeof(*all));

	for (size_t i = 0; i < table->count; i++) {
		if (table->rows[i]->listed && allocation_is_exclusive(table->rows[i]))
			note_holder(inventory, table->rows[i], all, &out->arena);
	}
	for (size_t i = 0; i < journal->count; i++)
		note_attachment(view, &journal->items[i], all, &out->arena);
	for (size_t i = 0; i < inventory->function_count; i++) {
		const struct function *function = &inventory->functions[i];
		const struct plane *plane = rails_plane_of(&view->rails, function);

		/* Reading a counter costs a firmware call, so VFs that no pod has are left out. */
		if (!function_main_device(function) || (function->pf && !all[i].pod_name) ||
		    view_ignores(view, function))
			continue;
		all[i].function = function;
		all[i].rail = plane ? plane->rail->name : NULL;
		if (plane && rail_has_planes(plane->rail))
			all[i].plane = arena_printf(&out->arena, "%d", plane->number);
		*arena_push(&out->arena, out->items, out->count) = all[i];
	}
}

/* From inside a container, the host's path is reached through the root of its first process. */
static int open_pod_sysfs(const char *host_root, const char *netns, struct arena *arena)
{
	const char *unlinked = str_after(netns, "/var/run/") ? netns + strlen("/var") : netns;
	const char *const paths[] = {
		str_after(netns, "/proc/")
			? arena_printf(arena, "%s%s", host_root, netns)
			: arena_printf(arena, "%s/" HOST_FILES "%s", host_root, unlinked),
		netns,
	};
	struct error ignored;

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		scoped(fd) int fd = netns_open(paths[i], &ignored);

		if (fd >= 0)
			return netns_open_sysfs(fd, &ignored);
	}
	return -1;
}

static void read_port(const struct counter_source *source, int sysfs, const char *device, int port,
		      struct arena *arena, struct text *out)
{
	static const char *const groups[] = { "counters", "hw_counters" };
	const char *number = arena_printf(arena, "%d", port);
	struct strings seen = { 0 }, names;

	for (size_t g = 0; g < ARRAY_SIZE(groups); g++) {
		const char *path = arena_printf(arena, "class/infiniband/%s/ports/%d/%s", device,
						port, groups[g]);
		scoped(fd) int dir = openat(sysfs, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		if (dir < 0 || dir_list(dir, ".", arena, &names) < 0)
			continue;
		for (size_t i = 0; i < names.count; i++) {
			const char *name = names.items[i];
			char value[32];

			/* lifespan is a setting, and some drivers write "N/A". */
			if (str_eq(name, "lifespan") || strings_have(&seen, name) ||
			    file_read_value(dir, name, value, sizeof(value)) < 0 || !value[0] ||
			    value[strspn(value, "0123456789")])
				continue;
			strings_add(arena, &seen, name);
			metric_sample(out, FAMILY,
				      LABELS("device", device, "port", number, "counter", name,
					     "rail", source->rail, "namespace",
					     source->pod_namespace, "pod", source->pod_name,
					     source->plane ? "plane" : NULL, source->plane),
				      value);
		}
	}
}

static void read_source(const struct counter_source *source, const char *host_root,
			struct text *out)
{
	scoped(arena) struct arena arena = { 0 };
	const struct rdma_device *device = function_main_device(source->function);
	scoped(fd) int sysfs =
		source->function->rdma_recalled && source->netns
			? open_pod_sysfs(host_root, source->netns, &arena)
			: open(arena_printf(&arena, "%s/sys", host_root), O_PATH | O_CLOEXEC);

	for (size_t i = 0; sysfs >= 0 && i < device->port_count; i++)
		read_port(source, sysfs, device->name, device->ports[i].number, &arena, out);
}

void counters_read(const struct counter_sources *sources, const char *host_root, struct text *out)
{
	metric_family(out, FAMILY, "counter",
		      "An RDMA port's counter as the kernel gives it. Data counters count 4 bytes "
		      "as one.");
	for (size_t i = 0; i < sources->count; i++)
		read_source(&sources->items[i], host_root, out);
}
