#include "pkg/daemon/cluster/slice_set.h"

#include <errno.h>
#include <limits.h>
#include <sys/param.h>

#include "pkg/base/hash.h"
#include "pkg/daemon/model/pools/dra_names.h"

static void free_slices_from(struct slice_set *set, size_t first)
{
	for (size_t i = first; i < set->plan.slice_count; i++) {
		free(set->slices[i].name);
		free(set->slices[i].version);
	}
}

void slice_set_follow(struct slice_set *set, struct slice_plan plan)
{
	scoped(arena) struct arena arena = { 0 };
	const char *resource = plan.pool->config->resource_name;

	free_slices_from(set, plan.slice_count);
	set->slices = xrealloc(set->slices, plan.slice_count, sizeof(*set->slices));
	for (size_t i = set->plan.slice_count; i < plan.slice_count; i++)
		set->slices[i] = (struct slice){ .trusts_watch = true,
						 .name = xstrdup(dra_slice_name(plan.node, resource,
										i, &arena)) };
	for (size_t i = 0; i < plan.slice_count; i++)
		set->slices[i].wanted = slice_plan_hash(&plan, i);
	drop_slice_plan(&set->plan);
	set->plan = plan;
}

void drop_slice_set(struct slice_set *set)
{
	free_slices_from(set, 0);
	free(take(set->slices));
	drop_slice_plan(&set->plan);
}

bool slice_set_has(const struct slice_set *set, const char *name)
{
	for_each(slice, set->slices, set->plan.slice_count) {
		if (str_eq(slice->name, name))
			return true;
	}
	return false;
}

void slice_set_compare(struct slice_set *set, const json_t *watched)
{
	for_each(slice, set->slices, set->plan.slice_count) {
		const json_t *seen = json_object_get(watched, slice->name);

		if (str_eq(slice->version, api_metadata(seen, "resourceVersion")))
			slice->trusts_watch |= slice->is_known;
		else
			slice->is_known = false;
	}
}

static long long generation_of(const json_t *object)
{
	const json_t *pool = json_object_get(json_object_get(object, "spec"), "pool");
	const long long generation = json_int_at(pool, "generation", 0);

	return generation < LLONG_MAX / 2 ? generation : 0; /* an edit must leave room to rise */
}

/* The highest there is, or one more while a slice of that one does not fit the plan. */
static long long next_generation(const struct slice_set *set)
{
	long long generation = 1;

	for_each(slice, set->slices, set->plan.slice_count) {
		if (slice->version)
			generation = MAX(generation,
					 slice->generation + (slice->layout != set->plan.layout));
	}
	return generation;
}

static uint64_t hash_of(const struct slice *slice, const json_t *owners)
{
	return hash_text(slice->wanted, json_text_at(json_array_get(owners, 0), "uid"));
}

/* Others' labels and annotations stay. */
static json_t *new_object(const struct slice_set *set, const struct slice_step *step,
			  const json_t *watched)
{
	static const char *const kept[] = { "labels", "annotations" };
	const struct slice *slice = step->slice;
	const json_t *old = json_object_get(json_object_get(watched, slice->name), "metadata");
	json_t *metadata =
		must(json_pack("{ss sO}", "name", slice->name, "ownerReferences", step->owners));

	json_put_text(metadata, "resourceVersion", slice->version);
	for (size_t i = 0; slice->version && i < ARRAY_SIZE(kept); i++) {
		if (json_object_get(old, kept[i]))
			json_object_set(metadata, kept[i], json_object_get(old, kept[i]));
	}
	return must(json_pack(
		"{ss ss so so}", "apiVersion", DRA_GROUP_VERSION, "kind", "ResourceSlice",
		"metadata", metadata, "spec",
		slice_plan_spec(&set->plan, (size_t)(slice - set->slices), step->generation)));
}

/* One that the watch lacks need not be read, which halves the requests after a kubelet's start. */
static struct slice *first_to_read(struct slice_set *set, const json_t *watched)
{
	for_each(slice, set->slices, set->plan.slice_count) {
		if (!slice->is_known && slice->trusts_watch &&
		    !json_object_get(watched, slice->name)) {
			free(take(slice->version));
			slice->is_known = true;
		}
		if (!slice->is_known && !slice->is_asked)
			return slice;
	}
	return NULL;
}

/* No write may come before that, since any slice can decide the generation. */
static bool knows_all(const struct slice_set *set)
{
	for_each(slice, set->slices, set->plan.slice_count) {
		if (!slice->is_known)
			return false;
	}
	return true;
}

static struct slice *first_outdated(const struct slice_set *set, const json_t *owners,
				    long long generation)
{
	for_each(slice, set->slices, set->plan.slice_count) {
		if (!slice->is_asked && (!slice->version || slice->generation != generation ||
					 slice->hash != hash_of(slice, owners)))
			return slice;
	}
	return NULL;
}

bool slice_set_next(struct slice_set *set, const json_t *node, const json_t *watched,
		    struct slice_step *out)
{
	scoped(json) json_t *owners = must(
		json_pack("[{ss ss ss ss sb}]", "apiVersion", "v1", "kind", "Node", "name",
			  set->plan.node, "uid", api_metadata(node, "uid"), "controller", true));
	struct slice *slice = first_to_read(set, watched);
	const long long generation = next_generation(set);

	if (!slice && knows_all(set))
		slice = first_outdated(set, owners, generation);
	if (!slice)
		return false;
	slice->is_asked = true;
	*out = (struct slice_step){
		.slice = slice, .verb = API_GET, .generation = generation, .owners = take(owners)
	};
	if (slice->is_known) {
		out->verb = slice->version ? API_UPDATE : API_CREATE;
		out->body = new_object(set, out, watched);
	}
	out->path = out->verb == API_CREATE ? xstrdup(RESOURCE_SLICES)
					    : xprintf(RESOURCE_SLICES "/%s", slice->name);
	return true;
}

static bool agrees_with_plan(const struct slice_set *set, const struct slice_step *step,
			     const json_t *object)
{
	scoped(json) json_t *spec = slice_plan_spec(&set->plan, (size_t)(step->slice - set->slices),
						    step->slice->generation);
	const json_t *stored = json_object_get(object, "spec");

	/* Some versions of Kubernetes spell "no devices" so. */
	if (!json_object_get(spec, "devices") && json_is_null(json_object_get(stored, "devices")))
		json_object_set_new(spec, "devices", json_null());
	return json_equal(spec, stored) &&
	       json_equal(step->owners,
			  json_object_get(json_object_get(object, "metadata"), "ownerReferences"));
}

int slice_set_finish(struct slice_set *set, const struct slice_step *step,
		     const struct api_reply *reply, struct error *err)
{
	const int code = reply->err.code;
	const bool is_write = step->verb != API_GET;
	struct slice *slice = step->slice;

	slice->is_asked = slice->trusts_watch = false;
	slice->is_known = !code || (code == -ENOENT && !is_write);
	/* It was only the watch that lagged. */
	if (!code && !is_write && slice->version &&
	    str_eq(slice->version, api_metadata(reply->body, "resourceVersion")))
		return 0;
	free(take(slice->version));
	/* After a conflict, or a write that may or may not have arrived, reading tells. */
	if (code == -EAGAIN || code == -EEXIST || (code == -ENOENT && step->verb != API_CREATE))
		return 0;
	if (code)
		return error_set(err, code, "%s", reply->err.text);
	slice->version = xstrdup(str_or(api_metadata(reply->body, "resourceVersion"), ""));
	slice->generation = is_write ? step->generation : generation_of(reply->body);

	const bool agrees = agrees_with_plan(set, step, reply->body);
	const bool fits = is_write || slice_plan_fits(&set->plan, (size_t)(slice - set->slices),
						      json_object_get(reply->body, "spec"));

	slice->hash = agrees || is_write ? hash_of(slice, step->owners) : 0;
	slice->layout = fits ? set->plan.layout : 0;
	if (is_write && !agrees)
		return error_set(err, -EBADMSG, "the API server has stored other than it was sent");
	return 0;
}

void drop_slice_step(struct slice_step *step)
{
	free(step->path);
	json_decref(step->body);
	json_decref(step->owners);
	*step = (struct slice_step){ 0 };
}
