/* Which of the pod's own IDs a request means. A pod's author can choose what it names. */
#include <errno.h>

#include "pkg/common/namespaces.h"
#include "pkg/daemon/cniserver/cniserver.h"
#include "pkg/daemon/model/allocations/claim_rows.h"

static bool is_served(const struct pool *pool)
{
	return pool && !pool->foreign;
}

/* Which of the kubelet's records can say what this pod holds. */
enum witness { NO_WITNESS, BY_NAME, BY_UID };

static enum witness witness_for(const struct question *request, const struct allocations *table)
{
	if (request->pod_name && !table->list_error.code)
		return BY_NAME;
	if (request->pod_uid && !table->checkpoint_error.code)
		return BY_UID;
	return NO_WITNESS;
}

static bool is_pods(const struct question *request, enum witness witness,
		    const struct allocation *row)
{
	if (allocation_is_claim(row))
		return claim_is_used_by(row, request->pod_namespace, request->pod_name,
					request->pod_uid);
	if (witness == BY_UID)
		return row->checkpointed && str_eq(row->pod_uid, request->pod_uid);
	return row->listed && str_eq(row->pod_name, request->pod_name) &&
	       str_eq(row->pod_namespace, request->pod_namespace);
}

static void add_claim(struct question *request, const struct pool *pool, struct allocation *row,
		      const char *id, struct claims *out)
{
	struct arena *arena = &request->arena;
	struct claim *claim = NULL;

	for (size_t i = 0; i < out->count; i++) {
		if (!str_eq(out->items[i].resource, pool->config->resource_name))
			continue;
		if (strings_have(&out->items[i].ids, id))
			return;
		if (!pool_is_exclusive(pool))
			claim = &out->items[i];
	}
	if (!claim) {
		claim = arena_push(arena, out->items, out->count);
		claim->resource = arena_strdup(arena, pool->config->resource_name);
	}

	size_t count = claim->ids.count;

	*arena_push(arena, claim->rows, count) = row;
	strings_add(arena, &claim->ids, arena_strdup(arena, id));
}

static bool is_meant(const struct question *request, const struct pool *pool, const char *id)
{
	if (request->whole_pod)
		return pool->config->network;
	if (request->resource && !str_eq(request->resource, pool->config->resource_name))
		return false;
	if (request->resource && !pool_is_exclusive(pool))
		return true;
	return !request->device_id || str_eq(request->device_id, id);
}

static void select_held(struct question *request, const struct pools *pools,
			const struct allocations *table, enum witness witness, struct claims *out)
{
	for (size_t r = 0; r < table->count; r++) {
		struct allocation *row = table->rows[r];
		const struct pool *pool =
			is_pods(request, witness, row) ? pools_find(pools, row->resource) : NULL;

		for (size_t i = 0; is_served(pool) && i < row->ids.count; i++) {
			if (is_meant(request, pool, row->ids.items[i]))
				add_claim(request, pool, row, row->ids.items[i], out);
		}
	}
}

static int refuse_unheld(const struct question *request, const struct pools *pools,
			 struct error *err)
{
	const struct pool *pool = pools_find(pools, request->resource);
	const char *namespace = str_or(request->pod_namespace, "");
	const char *name = str_or(request->pod_name, request->pod_uid);

	if (pool && pool->config->api == POOL_API_DRA)
		return error_set(err, -EPERM,
				 "pod %s/%s names this network but has no claim on %s; add one to "
				 "its resourceClaims and to a container's resources.claims",
				 namespace, name, request->resource);
	if (!request->device_id)
		return error_set(err, -EPERM,
				 "pod %s/%s names this network but has not requested its resource; "
				 "add \"%s: 1\" to a container's resources.limits",
				 namespace, name, request->resource);
	return error_set(err, -EPERM, "device \"%s\" was not allocated to pod %s/%s%s%s",
			 request->device_id, namespace, name, request->resource ? "; request " : "",
			 str_or(request->resource, ""));
}

/* With no kubelet to ask, the caller is told so, and decides whether it trusts the ID. */
static int select_unchecked(struct question *request, const struct pools *pools,
			    const struct allocations *table, struct claims *out, struct error *err)
{
	for (size_t i = 0; i < pools->count; i++) {
		const struct pool *pool = &pools->items[i];
		const char *id = request->device_id;

		if (request->resource && !pool_is_exclusive(pool))
			id = str_or(id, "0");
		if (is_served(pool) && id && is_meant(request, pool, id) &&
		    (request->resource || pool_unit(pool, id)))
			add_claim(request, pool,
				  allocations_find(table, pool->config->resource_name, id), id,
				  out);
	}
	if (out->count > 1)
		return error_set(err, -EINVAL,
				 "several resources have a device \"%s\"; set "
				 "\"resourceName\" in the network",
				 request->device_id);
	if (out->count)
		return 0;
	if (request->device_id)
		return error_set(err, -ENOENT, "no resource has a device \"%s\"",
				 request->device_id);
	return error_set(err, -EPERM,
			 "no device of %s was given; add \"%s: 1\" to a container's "
			 "resources.limits",
			 request->resource, request->resource);
}

static int refuse_unknown(struct question *request, const struct pools *pools, struct error *err)
{
	struct strings offered = { 0 };

	for (size_t i = 0; i < pools->count; i++) {
		if (is_served(&pools->items[i]))
			strings_add(&request->arena, &offered,
				    pools->items[i].config->resource_name);
	}
	return error_set(
		err, -ENOENT, "key \"resourceName\": this node has no pool \"%s\"; it has: %s",
		request->resource, str_or(strings_join(&request->arena, &offered, ", "), "none"));
}

static int select_claims(struct question *request, const struct pools *pools,
			 const struct allocations *table, struct claims *out, struct error *err)
{
	enum witness witness = witness_for(request, table);
	bool kubelet_exists = table->list_error.code != -ENOENT;

	*out = (struct claims){ .verified = witness };
	if (!request->whole_pod && request->resource &&
	    !is_served(pools_find(pools, request->resource)))
		return refuse_unknown(request, pools, err);
	if (!witness && (request->whole_pod || (request->pod_name && kubelet_exists)))
		return error_set(err, -EAGAIN,
				 "cannot learn from the kubelet what the pod holds: %s",
				 str_or(table->list_error.text, "the request names no pod"));
	if (!witness)
		return select_unchecked(request, pools, table, out, err);
	select_held(request, pools, table, witness, out);

	/* PodResources omits plain init containers, and sidecars before Kubernetes 1.30. */
	if (!out->count && !request->whole_pod && request->pod_uid &&
	    !table->checkpoint_error.code) {
		witness = BY_UID;
		select_held(request, pools, table, witness, out);
	}

	/* Only now that the pod is known to hold the ID does it say which resource is meant. */
	if (request->all_units && request->device_id && out->count == 1) {
		request->resource = out->items[0].resource;
		request->device_id = NULL;
		select_held(request, pools, table, witness, out);
	}
	return out->count || request->whole_pod ? 0 : refuse_unheld(request, pools, err);
}

/* The kubelet lets any number of pods use a claim, and tells the daemon only of the first. */
static int check_sole_pod(const struct question *request, const struct claim *claim,
			  struct error *err)
{
	for_each(row, claim->rows, claim->ids.count) {
		if (allocation_is_claim(*row) && !str_eq((*row)->pod_name, request->pod_name))
			return error_set(
				err, -EAGAIN,
				"claim %s is in use by pod %s, and its devices can be attached "
				"to only one pod; give each pod a claim of its own, from a "
				"ResourceClaimTemplate",
				(*row)->claim.name, (*row)->pod_name);
	}
	return 0;
}

int cniserver_select(struct question *request, const struct pools *pools,
		     const struct allocations *table, struct claims *out, struct error *err)
{
	if (select_claims(request, pools, table, out, err) < 0)
		return err->code;
	for_each(claim, out->items, out->count) {
		if (!pool_admits(pools_find(pools, claim->resource)->config,
				 request->pod_namespace))
			return namespaces_refuse(claim->resource, request->pod_namespace, err);
		if (out->verified && check_sole_pod(request, claim, err) < 0)
			return err->code;
	}
	return 0;
}
