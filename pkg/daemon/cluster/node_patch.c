#include "pkg/daemon/cluster/node_patch.h"

#include "pkg/daemon/cluster/api/client.h"
#include "pkg/daemon/cluster/fields.h"

/* One that the Node must not have is null. The others are numbers, hashes or fixed words. */
static json_t *new_labels(const json_t *status)
{
	scoped(arena) struct arena arena = { 0 };
	const json_t *rails = json_object_get(status, "rails"), *rail = NULL;
	size_t i = 0, healthy = 0, degraded = 0;
	bool has_planes = false;

	json_array_foreach(rails, i, rail) {
		healthy += json_flag_at(rail, "healthy");
		degraded += json_flag_at(rail, "degraded");
		has_planes |= json_object_get(rail, "planes") != NULL;
	}

	const char *const labels[][2] = {
		{ API_DOMAIN "/link-type", json_text_at(status, "linkType") },
		{ API_DOMAIN "/rails", arena_printf(&arena, "%zu", json_array_size(rails)) },
		{ API_DOMAIN "/rails-healthy", arena_printf(&arena, "%zu", healthy) },
		{ API_DOMAIN "/rails-degraded",
		  has_planes ? arena_printf(&arena, "%zu", degraded) : NULL },
		{ API_DOMAIN "/ready", json_flag_at(status, "ready") ? "true" : "false" },
		{ API_DOMAIN "/gpudirect", json_text_at(status, "gpudirect") },
		{ API_DOMAIN "/leaf-group", json_text_at(status, "leafGroup") },
	};
	json_t *object = must(json_object());

	for (size_t l = 0; l < ARRAY_SIZE(labels); l++)
		json_object_set_new(object, labels[l][0], json_text(labels[l][1]));
	return object;
}

/* Whether the object has each of the wanted texts, and lacks each that is null. */
static bool agrees(const json_t *object, json_t *wanted)
{
	const json_t *value = NULL;
	const char *key = NULL;

	json_object_foreach(wanted, key, value) {
		if (!str_eq(json_text_at(object, key), json_string_value(value)))
			return false;
	}
	return true;
}

static const json_t *find_condition(const json_t *node)
{
	const json_t *condition = NULL;
	size_t i = 0;

	json_array_foreach(json_object_get(json_object_get(node, "status"), "conditions"), i,
			   condition) {
		if (str_eq(json_text_at(condition, "type"), NODE_CONDITION))
			return condition;
	}
	return NULL;
}

json_t *node_patch(const json_t *node, const json_t *status)
{
	const json_t *metadata = json_object_get(node, "metadata"), *old = find_condition(node);
	const char *ready = json_flag_at(status, "ready") ? "True" : "False";
	scoped(json) json_t *labels = new_labels(status);
	scoped(json) json_t *condition = must(json_pack(
		"{ss ss ss ss}", "type", NODE_CONDITION, "status", ready, "reason",
		json_text_at(status, "reason"), "message", json_text_at(status, "message")));

	if (agrees(json_object_get(metadata, "labels"), labels) && agrees(old, condition))
		return NULL;
	json_put_now(condition, "lastHeartbeatTime");
	if (!str_eq(json_text_at(old, "status"), ready))
		json_put_now(condition, "lastTransitionTime");
	return must(json_pack("{s{sO} s{s[O]}}", "metadata", "labels", labels, "status",
			      "conditions", condition));
}
