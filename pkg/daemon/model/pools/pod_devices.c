#include "pkg/daemon/model/pools/pod_devices.h"

#include <string.h>

void drop_pod_devices(struct pod_devices *pod)
{
	json_decref(take(pod->results));
	drop_arena(&pod->arena);
}

static const json_t *member_of(const json_t *object, const char *outer, const char *inner)
{
	return json_object_get(json_object_get(object, outer), inner);
}

static void add_use(struct pod_devices *pod, const char *container, const char *claim,
		    const char *request)
{
	struct arena *arena = &pod->arena;

	if (container && !str_empty(claim))
		*arena_push(arena, pod->uses, pod->use_count) =
			(struct request_use){ arena_strdup(arena, container),
					      arena_strdup(arena, claim),
					      arena_strdup(arena, str_or(request, NULL)) };
}

static bool is_of_pod(const struct claim_use *use, const struct pod_devices *pod, const char *name)
{
	return str_eq(use->pod_name, name) && str_eq(use->pod_namespace, pod->namespace);
}

/* A claim can be reserved for a pod that has not reached the kubelet yet. */
static const json_t *choose_consumer(const struct pod_devices *pod, const json_t *consumers,
				     const struct assignments *report)
{
	const json_t *consumer = NULL;
	size_t i = 0;

	json_array_foreach(consumers, i, consumer) {
		for_each(use, report->claim_uses, report->claim_use_count) {
			if (is_of_pod(use, pod, json_text_at(consumer, "name")) &&
			    str_eq(use->claim, pod->claim))
				return consumer;
		}
	}
	return json_array_get(consumers, 0);
}

/* Only the checkpoint has the devices of a plain init container. */
static bool is_plugged_into(const struct assignment *held, const struct pod_devices *pod)
{
	if (held->source == SOURCE_CHECKPOINT)
		return pod->uid && str_eq(held->pod_uid, pod->uid);
	return !held->dynamic && str_eq(held->pod_name, pod->name) &&
	       str_eq(held->pod_namespace, pod->namespace);
}

void pod_devices_init(struct pod_devices *pod, const json_t *claim,
		      const struct assignments *report)
{
	const json_t *metadata = json_object_get(claim, "metadata");
	struct arena *arena = &pod->arena;

	*pod = (struct pod_devices){ .results = must(json_object()) };
	pod->namespace = arena_strdup(arena, str_or(json_text_at(metadata, "namespace"), ""));
	pod->claim = arena_strdup(arena, str_or(json_text_at(metadata, "name"), ""));

	const json_t *consumer =
		choose_consumer(pod, member_of(claim, "status", "reservedFor"), report);

	pod->name = arena_strdup(arena, json_text_at(consumer, "name"));
	pod->uid = arena_strdup(arena, json_text_at(consumer, "uid"));
	pod_devices_add_claim(pod, pod->claim, claim);
	for_each(use, report->claim_uses, report->claim_use_count) {
		if (is_of_pod(use, pod, pod->name))
			add_use(pod, use->container, use->claim, NULL);
	}
	for_each(held, report->items, report->count) {
		if (is_plugged_into(held, pod))
			*arena_push(arena, pod->plugged, pod->plugged_count) = (struct assignment){
				.container = arena_strdup(arena, held->container),
				.resource = arena_strdup(arena, held->resource),
				.ids = strings_copy(arena, &held->ids),
			};
	}
}

void pod_devices_add_claim(struct pod_devices *pod, const char *name, const json_t *claim)
{
	const json_t *allocation = member_of(claim, "status", "allocation");
	json_t *results = json_object_get(json_object_get(allocation, "devices"), "results");

	json_object_set_nocheck(pod->results, name, results ? results : json_null());
}

static bool same_request(const char *a, const char *b)
{
	size_t len = strcspn(a, "/");

	return len == strcspn(b, "/") && !memcmp(a, b, len);
}

bool use_covers(const struct request_use *use, const char *claim, const char *request)
{
	return str_eq(use->claim, claim) &&
	       (!use->request || !request || same_request(use->request, request));
}

struct strings pod_devices_containers(const struct pod_devices *pod, const char *request,
				      struct arena *arena)
{
	struct strings containers = { 0 };

	for_each(use, pod->uses, pod->use_count) {
		if (use_covers(use, pod->claim, request) &&
		    !strings_have(&containers, use->container))
			strings_add(arena, &containers, use->container);
	}
	return containers;
}

/* Every claim of the pod, since a request that no container has goes by all the pod's GPUs. */
const char *pod_devices_next_claim(const struct pod_devices *pod)
{
	for_each(use, pod->uses, pod->use_count) {
		if (!json_object_get(pod->results, use->claim))
			return use->claim;
	}
	return NULL;
}

static bool has_several_requests(const json_t *results)
{
	const char *first = json_text_at(json_array_get(results, 0), "request");

	for (size_t i = 1; i < json_array_size(results); i++) {
		if (!str_eq(json_text_at(json_array_get(results, i), "request"), first))
			return true;
	}
	return false;
}

bool claim_can_be_split(const json_t *claim)
{
	return has_several_requests(
		member_of(member_of(claim, "status", "allocation"), "devices", "results"));
}

const char *pod_devices_split_claim(const struct pod_devices *pod)
{
	scoped(json) json_t *users = must(json_object());

	for_each(use, pod->uses, pod->use_count) {
		const char *first = json_text_at(users, use->claim);

		if (!first)
			json_put_text(users, use->claim, use->container);
		else if (!str_eq(first, use->container) &&
			 has_several_requests(json_object_get(pod->results, use->claim)))
			return use->claim;
	}
	return NULL;
}

/* The spec names a claim that was made beforehand, and the status one made from a template. */
static void note_claim_names(const json_t *entries, json_t *names)
{
	const json_t *entry = NULL;
	size_t i = 0;

	json_array_foreach(entries, i, entry)
		json_put_text(names, str_or(json_text_at(entry, "name"), ""),
			      json_text_at(entry, "resourceClaimName"));
}

static void read_containers(struct pod_devices *pod, const json_t *containers, const json_t *names)
{
	const json_t *container = NULL, *named = NULL;
	size_t i = 0, j = 0;

	json_array_foreach(containers, i, container) {
		json_array_foreach(member_of(container, "resources", "claims"), j, named)
			add_use(pod, json_text_at(container, "name"),
				json_text_at(names, str_or(json_text_at(named, "name"), "")),
				json_text_at(named, "request"));
	}
}

void pod_devices_read_spec(struct pod_devices *pod, const json_t *object)
{
	const json_t *extended = member_of(object, "status", "extendedResourceClaimStatus");
	scoped(json) json_t *names = must(json_object());
	const json_t *mapping = NULL;
	size_t i = 0;

	pod->uses = NULL;
	pod->use_count = 0;
	note_claim_names(member_of(object, "spec", "resourceClaims"), names);
	note_claim_names(member_of(object, "status", "resourceClaimStatuses"), names);
	read_containers(pod, member_of(object, "spec", "initContainers"), names);
	read_containers(pod, member_of(object, "spec", "containers"), names);
	json_array_foreach(json_object_get(extended, "requestMappings"), i, mapping)
		add_use(pod, json_text_at(mapping, "containerName"),
			json_text_at(extended, "resourceClaimName"),
			json_text_at(mapping, "requestName"));
}
