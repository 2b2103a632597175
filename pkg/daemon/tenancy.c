#include "pkg/daemon/tenancy.h"

#include <string.h>

#include "pkg/base/file.h"
#include "pkg/common/namespaces.h"
#include "pkg/kernel/sysfs/sysfs.h"

/* Below the host root. The kubelet makes NAMESPACE_NAME_UID here before a pod's sandbox. */
#define POD_LOGS "/" HOST_FILES "/var/log/pods"

/* The kubelet gives an ID to one pod at a time, so one ID tells the pod. */
static const struct assignment *holder_of(const struct assignments *report,
					  enum assignment_source source, const char *resource,
					  const char *id)
{
	for_each(held, report->items, report->count) {
		if (held->source == source && !held->dynamic && str_eq(held->resource, resource) &&
		    strings_have(&held->ids, id))
			return held;
	}
	return NULL;
}

/* PodResources has no UIDs and the checkpoint no names, so any device that both show links them. */
static const char *namespace_by_devices(const struct assignments *report, const char *pod_uid)
{
	for_each(held, report->items, report->count) {
		const struct assignment *listed =
			str_eq(held->pod_uid, pod_uid)
				? holder_of(report, SOURCE_LISTED, held->resource,
					    held->ids.items[0])
				: NULL;

		if (listed && str_eq(listed->container, held->container))
			return listed->pod_namespace;
	}
	return NULL;
}

static const char *namespace_by_logs(const char *host_root, const char *pod_uid,
				     struct arena *arena)
{
	struct strings folders = { 0 };

	dir_list(AT_FDCWD, arena_printf(arena, "%s" POD_LOGS, host_root), arena, &folders);
	for_each(folder, folders.items, folders.count) {
		const char *last = strrchr(*folder, '_');

		if (last && str_eq(last + 1, pod_uid))
			return arena_printf(arena, "%.*s", (int)strcspn(*folder, "_"), *folder);
	}
	return NULL;
}

/* NULL if nothing tells. PodResources leaves out plain init containers. */
static const char *namespace_of(const char *resource, const char *id,
				const struct assignments *report, const char *host_root,
				struct arena *arena)
{
	const struct assignment *listed = holder_of(report, SOURCE_LISTED, resource, id);
	const struct assignment *stored = holder_of(report, SOURCE_CHECKPOINT, resource, id);

	if (listed)
		return listed->pod_namespace;
	if (!stored || !stored->pod_uid)
		return NULL;

	const char *linked = namespace_by_devices(report, stored->pod_uid);

	return linked ? linked : namespace_by_logs(host_root, stored->pod_uid, arena);
}

int tenancy_check(const struct pool_config *pool, const struct strings *ids,
		  const struct assignments *report, const char *host_root, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };

	if (!pool->namespaces.count)
		return 0;

	const char *pod_namespace =
		namespace_of(pool->resource_name, ids->items[0], report, host_root, &arena);
	const struct error *trouble =
		report->list_error.code ? &report->list_error : &report->checkpoint_error;

	if (pod_namespace)
		return pool_admits(pool, pod_namespace)
			       ? 0
			       : namespaces_refuse(pool->resource_name, pod_namespace, err);
	return error_set(err, -EAGAIN,
			 "%s is only for some namespaces, and the kubelet does not show whose pod "
			 "this is: %s",
			 pool->resource_name,
			 trouble->code ? trouble->text
				       : "if only an init container requests it, request it in "
					 "one of the pod's other containers too");
}
