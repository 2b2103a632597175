#include "pkg/daemon/claim_admit.h"

#include <errno.h>

#include "pkg/base/clock.h"
#include "pkg/common/namespaces.h"
#include "pkg/daemon/allocate.h"
#include "pkg/daemon/container/cdi.h"
#include "pkg/daemon/late_binding.h"
#include "pkg/daemon/model/allocations/claim_rows.h"
#include "pkg/daemon/model/pools/dra_names.h"
#include "pkg/daemon/persist.h"
#include "pkg/daemon/publish.h"
#include "pkg/daemon/release.h"

/* A row to be. It borrows from the claim and the view. */
struct part {
	const struct claimed_device *first;
	const char *resource;
	struct strings ids;
};

struct parts {
	struct arena arena;
	struct part *items;
	size_t count;
};

static void drop_parts(struct parts *parts)
{
	drop_arena(&parts->arena);
}

static const struct pool *pool_of(const struct daemon *daemon, const struct claimed_device *device)
{
	return dra_find_pool(&daemon->view->pools, daemon->options->node_name, device->pool);
}

const struct allocation *claim_row_with(const struct daemon *daemon, const char *uid,
					const struct claimed_device *device)
{
	scoped(arena) struct arena arena = { 0 };
	const struct pool *pool = device->admin_access ? NULL : pool_of(daemon, device);
	const struct claim_rows rows = claim_rows_of(&daemon->allocations, uid, &arena);

	for (size_t i = 0; pool && i < rows.count; i++) {
		const struct allocation *row = rows.items[i];

		for_each(id, row->ids.items, row->ids.count) {
			if (str_eq(row->resource, pool->config->resource_name) &&
			    str_eq(dra_device_name(*id, &arena), device->device))
				return row;
		}
	}
	return NULL;
}

static bool is_recorded(const struct daemon *daemon, const char *uid,
			const struct resource_claim *claim)
{
	scoped(arena) struct arena arena = { 0 };
	const struct claim_rows rows = claim_rows_of(&daemon->allocations, uid, &arena);
	size_t wanted = 0, held = 0;

	for_each(device, claim->devices, claim->device_count) {
		if (!device->admin_access && !claim_row_with(daemon, uid, device))
			return false;
		wanted += !device->admin_access;
	}
	for_each(row, rows.items, rows.count)
		held += (*row)->ids.count;
	return wanted == held;
}

bool claim_has_slots_to_bind(const struct daemon *daemon, const char *uid,
			     const struct resource_claim *claim)
{
	for_each(device, claim->devices, claim->device_count) {
		const struct pool *pool = device->admin_access ? NULL : pool_of(daemon, device);

		if (pool && pool_binds_late(pool))
			return !is_recorded(daemon, uid, claim);
	}
	return false;
}

static int add_to_parts(const struct daemon *daemon, const struct claimed_device *device,
			struct parts *parts, struct error *err)
{
	const struct pool *pool = pool_of(daemon, device);
	const struct unit *unit = pool ? dra_find_unit(pool, device->device) : NULL;
	struct arena *arena = &parts->arena;
	struct part *part = NULL;

	if (!pool || pool->foreign)
		return error_set(err, -ENOENT, "this node has no pool \"%.253s\"", device->pool);
	/* After a reboot the VFs may still be in the making. */
	if (!unit)
		return error_set(err, -EAGAIN, "%s has no device \"%.63s\" now",
				 pool->config->resource_name, device->device);
	for_each(other, parts->items, parts->count) {
		if (str_eq(other->first->request, device->request) &&
		    str_eq(other->first->pool, device->pool))
			part = other;
	}
	if (!part) {
		part = arena_push(arena, parts->items, parts->count);
		part->first = device;
		part->resource = pool->config->resource_name;
	}
	strings_add(arena, &part->ids, unit->id);
	return 0;
}

static int check_namespace(const struct daemon *daemon, const struct claim_owner *names,
			   const struct resource_claim *claim, struct error *err)
{
	for_each(device, claim->devices, claim->device_count) {
		const struct pool *pool = device->admin_access ? NULL : pool_of(daemon, device);

		if (pool && !pool_admits(pool->config, names->namespace))
			return namespaces_refuse(pool->config->resource_name, names->namespace,
						 err);
	}
	return 0;
}

/* One entry of parameters may cover several pools, so it is enough that one can take the name. */
static int check_interface_name(const struct daemon *daemon, const struct parts *parts,
				struct error *err)
{
	const struct part *named = NULL;

	for_each(part, parts->items, parts->count) {
		if (!part->first->interface_name)
			continue;
		if (pool_of(daemon, part->first)->config->network)
			return 0;
		named = part;
	}
	if (!named)
		return 0;
	return error_set(err, -EINVAL,
			 "key \"interfaceName\": %s has no \"network\"; with Multus, name the "
			 "interface in the pod's annotation k8s.v1.cni.cncf.io/networks",
			 named->resource);
}

/* The holder may be another tenant, so the message does not name it. */
static int check_free(const struct allocations *table, const struct pool *pool, const char *id,
		      struct error *err)
{
	const char *resource = pool->config->resource_name;
	const struct unit *unit = pool_unit(pool, id);

	/* A pod that is deleted by force frees its claim while its containers still run. */
	if (allocations_find(table, resource, id))
		return error_set(err, -EBUSY, "%s %s is still held by an earlier pod", resource,
				 id);
	for (size_t i = 0; unit->kind == UNIT_FIXED && i < unit->member_count; i++) {
		if (allocations_holder(table, unit->members[i].id))
			return error_set(err, -EBUSY, "%s is not yet back from an earlier pod",
					 unit->members[i].id);
	}
	return 0;
}

/* NULL on failure. */
static struct allocation *add_row(struct daemon *daemon, const struct claim_owner *names,
				  const struct part *part, size_t position, struct error *err)
{
	const struct pool *pool = pools_find(&daemon->view->pools, part->resource);
	scoped(mem) char *cdi_name = cdi_claim_name(names->uid, position);
	struct allocation draft = {
		.ids = part->ids,
		.claim = *names,
		.pod_namespace = names->namespace,
		.cdi_name = cdi_name,
		.needs_interfaces = pool->config->multus_networks.count,
		.made_ms = clock_ms(),
	};

	draft.claim.request = part->first->request;
	draft.claim.interface_name = part->first->interface_name;
	if (pool_draft_allocation(pool, &draft, err) < 0 ||
	    allocate_check_ready(daemon, pool, &part->ids, err) < 0)
		return NULL;
	for_each(id, part->ids.items, part->ids.count) {
		if (check_free(&daemon->allocations, pool, *id, err) < 0)
			return NULL;
	}

	struct allocation *row = allocations_add(&daemon->allocations, &draft);

	if (!draft.binds_late)
		pool_fill_allocation(pool, row);
	return row;
}

static void name_pod(struct allocation *row, const struct resource_claim *claim,
		     const struct pod_devices *pod)
{
	scoped(arena) struct arena arena = { 0 };

	for_each(reserved, claim->pods, claim->pod_count) {
		if (str_eq(reserved->uid, row->pod_uid))
			return;
	}
	if (pod && pod->name) {
		const struct strings containers =
			pod_devices_containers(pod, row->claim.request, &arena);

		claim_set_pod(row, pod->name, pod->uid);
		claim_set_containers(row, &containers);
	} else if (claim->pod_count) {
		claim_set_pod(row, claim->pods[0].name, claim->pods[0].uid);
	}
}

static int add_rows(struct daemon *daemon, const struct claim_owner *names,
		    const struct resource_claim *claim, const struct pod_devices *pod,
		    struct error *err)
{
	scoped(parts) struct parts parts = { 0 };

	for_each(device, claim->devices, claim->device_count) {
		if (!device->admin_access && add_to_parts(daemon, device, &parts, err) < 0)
			return err->code;
	}
	if (check_interface_name(daemon, &parts, err) < 0)
		return err->code;
	for (size_t i = 0; i < parts.count; i++) {
		const struct claimed_device *first = parts.items[i].first;
		struct allocation *row = add_row(daemon, names, &parts.items[i], i, err);

		if (!row)
			return err->code;
		name_pod(row, claim, pod);
		if (row->binds_late && !pod)
			return error_set(err, -EAGAIN, "%s is changing its allocation",
					 row->resource);
		if (row->binds_late &&
		    late_bind_claim(daemon, row, pod, first->request, first->strict, err) < 0)
			return err->code;
	}
	return 0;
}

/*
 * The kubelet keeps one claim of a name, so it has forgotten an earlier one. PodResources names
 * claims without their UIDs, and would show that one as in use for as long as this one is.
 */
static void release_namesake(struct daemon *daemon, const struct claim_owner *names)
{
	for_each(each, daemon->allocations.rows, daemon->allocations.count) {
		const struct claim_owner *other = &(*each)->claim;

		if (!claim_is_prepared(*each) || !str_eq(other->name, names->name) ||
		    !str_eq(other->namespace, names->namespace) || str_eq(other->uid, names->uid))
			continue;

		scoped(mem) char *uid = xstrdup(other->uid);

		log_warning("claim %s/%s has been replaced, but was never unprepared; releasing it",
			    names->namespace, names->name);
		claim_release(daemon, uid);
		return;
	}
}

int claim_admit(struct daemon *daemon, const struct claim_owner *names,
		const struct resource_claim *claim, const struct pod_devices *pod,
		struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const bool is_new = !is_recorded(daemon, names->uid, claim);
	bool binds = false;

	release_namesake(daemon, names);
	if (check_namespace(daemon, names, claim, err) < 0)
		return err->code;
	/* Rows that differ are of an earlier allocation, whose Unprepare never arrived. */
	if (is_new)
		claim_release(daemon, names->uid);

	int rc = is_new ? add_rows(daemon, names, claim, pod, err) : 0;
	const struct claim_rows rows = claim_rows_of(&daemon->allocations, names->uid, &arena);

	for_each(row, rows.items, rows.count) {
		name_pod(*row, claim, pod);
		binds |= (*row)->kind == UNIT_SLOT;
	}
	if (rc == 0)
		rc = persist_binding(daemon, err);
	for (size_t i = 0; rc < 0 && is_new && i < rows.count; i++)
		allocations_remove(&daemon->allocations, rows.items[i]);
	if (rc == 0 && is_new && binds)
		publish_update(daemon);
	return rc;
}

/* Whether the pools would be different if the row were not there. */
static bool shapes_pools(const struct pools *pools, const struct allocation *row)
{
	const struct pool *pool = pools_find(pools, row->resource);

	for (size_t i = 0; pool && i < row->ids.count; i++) {
		const struct unit *unit = pool_unit(pool, row->ids.items[i]);

		if (!unit || unit->pinned || unit->kind == UNIT_SLOT || unit->fault != FAULT_NONE)
			return true;
	}
	return !pool || pool->config->api != POOL_API_DRA;
}

void claim_release(struct daemon *daemon, const char *uid)
{
	scoped(arena) struct arena arena = { 0 };
	const struct claim_rows rows = claim_rows_of(&daemon->allocations, uid, &arena);
	bool reshapes = false;
	struct error kept;

	if (!rows.count)
		return;
	for_each(row, rows.items, rows.count) {
		reshapes |= shapes_pools(&daemon->view->pools, *row);
		cdi_remove_slots((*row)->cdi_name);
		allocations_release(&daemon->allocations, *row);
	}
	persist_allocations(daemon, &kept);
	if (reshapes)
		publish_update(daemon);
	release_soon(daemon);
}
