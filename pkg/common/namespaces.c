#include "pkg/common/namespaces.h"

#include <errno.h>

#include "pkg/base/document.h"
#include "pkg/common/checkpoint.h"

#define KEY "namespaces"

/* The lists come from the config, and the resources' names get their prefixes. */
enum { NETWORKS_MAX_BYTES = 2 * DOCUMENT_MAX_BYTES };

/* The message does not name the other tenants. */
int namespaces_refuse(const char *resource, const char *pod_namespace, struct error *err)
{
	if (!pod_namespace)
		return error_set(err, -EACCES,
				 "%s is only for some namespaces, and the pod's is not known",
				 resource);
	return error_set(err, -EACCES,
			 "%s is not for pods of namespace \"%.63s\"; request another resource, or "
			 "have the namespace added to the pool's \"namespaces\"",
			 resource, pod_namespace);
}

void namespaces_publish(json_t *networks, const char *resource, const struct strings *list)
{
	if (!list->count)
		return;
	if (!json_object_get(networks, KEY))
		json_object_set_new(networks, KEY, must(json_object()));
	json_object_set_new(json_object_get(networks, KEY), resource, json_text_list(list));
}

static int check_resource(const json_t *lists, const char *resource, const char *pod_namespace,
			  struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const struct strings list = json_texts_at(lists, resource, &arena);

	if (list.count && (!pod_namespace || !strings_have(&list, pod_namespace)))
		return namespaces_refuse(resource, pod_namespace, err);
	return 0;
}

int namespaces_check_pod(const char *networks_path, const char *resource, const char *pod_uid,
			 const char *pod_namespace, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(json) json_t *networks = NULL;
	struct checkpoint_entries checkpoint;
	struct error unread;

	/* A node with no such file has had no daemon, or has one that could allocate nothing. */
	if (json_file_read(networks_path, NETWORKS_MAX_BYTES, &networks, &unread) < 0)
		return 0;

	const json_t *lists = json_object_get(networks, KEY);

	if (resource && check_resource(lists, resource, pod_namespace, err) < 0)
		return err->code;
	if (!lists || !pod_uid)
		return 0;
	if (checkpoint_read_held(KUBELET_CHECKPOINT, pod_uid, &arena, &checkpoint, &unread) < 0)
		return error_set(
			err, -EAGAIN,
			"cannot tell whether the pod holds a pool that has \"namespaces\": %s",
			unread.text);
	for_each(held, checkpoint.items, checkpoint.count) {
		if (check_resource(lists, held->resource, pod_namespace, err) < 0)
			return err->code;
	}
	return 0;
}
