#include "pkg/daemon/container/container.h"

#include <errno.h>

#include "pkg/base/file.h"
#include "pkg/daemon/container/cdi.h"
#include "pkg/daemon/container/interfaces.h"
#include "pkg/daemon/model/allocations/holdings.h"
#include "pkg/daemon/model/pools/place.h"

static int add_unit(struct container_devices *devices, const struct pool *pool,
		    const struct allocation *row, const struct unit *unit, struct error *err)
{
	bool late = row ? row->binds_late : unit_binds_late(pool, unit);

	for_each(member, unit->members, unit->member_count) {
		const struct held_function *held =
			row ? allocation_function(row, member->id) : NULL;
		const struct container_device device = {
			.member = *member,
			.pool = pool,
			.bound = late,
			.gpu = held ? held->gpu : NULL,
			.misaligned = held ? binding_misalignment(held, member->rail) : NULL,
		};

		/* The container has no node for a PF that joined the pool after it was admitted. */
		if (!held && (late || (row && row->function_count)))
			continue;
		if (container_devices_put(devices, &device, err) < 0)
			return err->code;
	}
	return 0;
}

int container_devices_add(struct container_devices *devices, const struct pool *pool,
			  const struct allocation *row, const struct strings *ids,
			  struct error *err)
{
	for (size_t i = 0; i < ids->count; i++) {
		/*
		 * Every share gives the same functions, even one that went when rdmaHcaMax shrank.
		 */
		const struct unit share = { .id = ids->items[i],
					    .kind = UNIT_SHARE,
					    .members = pool->members,
					    .member_count = pool->member_count };
		const struct unit *unit = pool_unit(pool, ids->items[i]);

		if (!unit && !pool_is_exclusive(pool) && !pool->retired && pool->unit_count)
			unit = &share;
		if (!unit)
			return error_set(err, -EINVAL, "%s has no device \"%s\"%s%s",
					 pool->config->resource_name, ids->items[i],
					 pool->problem ? ": " : "", str_or(pool->problem, ""));
		if (add_unit(devices, pool, row, unit, err) < 0)
			return err->code;
	}
	container_devices_sort(devices);
	return 0;
}

static int part_of(const struct container_context *context, const struct allocation *row,
		   struct container_part *out, struct error *err)
{
	*out = (struct container_part){ pools_find(&context->view->pools, row->resource), &row->ids,
					row->cdi_name };
	return out->pool ? 0 : error_set(err, -ENOENT, "%s is no longer offered", row->resource);
}

int container_edits(const struct container_context *context, const struct allocation *row,
		    const struct strings *ids, struct container_edits *out, struct error *err)
{
	scoped(container_devices) struct container_devices devices = { 0 };
	struct container_part part;

	if (part_of(context, row, &part, err) < 0)
		return err->code;
	part.ids = ids;
	if (row->binds_late)
		return prepare_unbound_edits(context, &part, out, err);
	if (container_devices_add(&devices, part.pool, row, ids, err) < 0)
		return err->code;
	return prepare_edits(context, &part, &devices, out, err);
}

int container_write_spec(const struct container_context *context, const struct allocation *row,
			 struct error *err)
{
	scoped(container_devices) struct container_devices devices = { 0 };
	struct container_part part;

	if (cdi_slots_defined(row->cdi_name))
		return 0;
	if (part_of(context, row, &part, err) < 0 ||
	    container_devices_add(&devices, part.pool, row, &row->ids, err) < 0)
		return err->code;
	return prepare_bound_spec(context, &part, &devices, err);
}

int container_refuse_unrecorded(const char *resource, const struct strings *ids, struct error *err)
{
	return error_set(err, -ESTALE,
			 "the ledger has no allocation of %s %s; delete the pod so that it is "
			 "admitted again",
			 resource, ids->items[0]);
}

/* PodResources leaves out plain init containers, so the CNI attaches nothing for them alone. */
static bool is_only_an_init_containers(const struct allocations *table,
				       const struct allocation *row)
{
	if (table->list_error.code || !row->checkpointed || row->pod_name)
		return false;
	for (size_t i = 0; i < table->count; i++) {
		const struct allocation *other = table->rows[i];

		if (other->pod_name && str_eq(other->pod_uid, row->pod_uid) &&
		    str_eq(other->resource, row->resource))
			return false;
	}
	return true;
}

int container_check_network(const struct pool *pool, const struct allocations *table,
			    const struct allocation *row,
			    const struct attachment_summaries *journal, struct error *err)
{
	if (!pool->config->network || is_only_an_init_containers(table, row))
		return 0;
	if (!row->pod_name && !row->pod_uid)
		return error_set(err, -EAGAIN,
				 "cannot tell whether the pod's network is attached, because the "
				 "kubelet does not show who holds %s %s",
				 row->resource, row->ids.items[0]);
	for_each(attachment, journal->items, journal->count) {
		if (attachment->finished && attachment_is_of_pod(attachment, row) &&
		    strings_have(&attachment->resource_names, row->resource))
			return 0;
	}
	if (journal->error.code)
		return error_set(err, -EAGAIN,
				 "cannot tell whether the pod's network is attached: %s",
				 journal->error.text);

	scoped(mem) char *pod = row->pod_name ? xprintf("%s/%s", row->pod_namespace, row->pod_name)
					      : xstrdup(row->pod_uid);

	return error_set(
		err, -ENETDOWN,
		"pod %s holds %s, but its network was not attached: rdma-cni with "
		"\"attach\": \"pod\" must be in the cluster's network list, and the pod must not "
		"use the host's network; if both hold, delete the pod so that it is set up again",
		pod, row->resource);
}

static int confirm_nodes(const struct container_context *context, const struct allocation *row,
			 struct error *err)
{
	scoped(container_devices) struct container_devices devices = { 0 };
	struct container_part part;

	if (row->binds_late && !row->cdi_name)
		return container_refuse_unrecorded(row->resource, &row->ids, err);
	if (part_of(context, row, &part, err) < 0 ||
	    container_devices_add(&devices, part.pool, row, &row->ids, err) < 0)
		return err->code;
	return (row->binds_late ? prepare_bound_spec : prepare_nodes)(context, &part, &devices,
								      err);
}

/* All that the row's container has, with its interfaces. paths gets its /run/rdma directories. */
static int gather_container(const struct container_context *context,
			    const struct allocations *table, const struct allocation *row,
			    const struct attachment_summaries *journal,
			    struct container_devices *devices, struct strings *paths,
			    struct error *err)
{
	for (size_t i = 0; i < table->count; i++) {
		const struct allocation *other = table->rows[i];

		if (other != row && !allocations_share_container(row, other))
			continue;

		const struct pool *pool = pools_find(&context->view->pools, other->resource);

		if (!pool || pool->foreign || !pool->config->traits->run_rdma)
			continue;
		if (container_devices_add(devices, pool, other, &other->ids, err) < 0)
			return err->code;
		strings_add(&devices->arena, paths,
			    rundir_path(context->rundirs, other->resource, &other->ids,
					&devices->arena));
	}
	interfaces_note(devices, row, journal, context->host_root);
	return interfaces_require(devices, row, err);
}

int container_prepare_start(const struct container_context *context,
			    const struct allocations *table, const struct allocation *row,
			    const struct attachment_summaries *journal, struct error *err)
{
	scoped(container_devices) struct container_devices devices = { 0 };
	struct strings paths = { 0 };

	if (confirm_nodes(context, row, err) < 0 ||
	    gather_container(context, table, row, journal, &devices, &paths, err) < 0)
		return err->code;
	return prepare_rundirs(context, &paths, &devices, err);
}

/* Nothing then says which network the claim's pod must have. */
static int check_known(const struct pool *pool, struct error *err)
{
	if (!pool->foreign)
		return 0;
	return error_set(err, -ENOENT,
			 "%s has left the config, and the ledger has lost it; delete the pod",
			 pool->config->resource_name);
}

int container_prepare_claim(const struct container_context *context,
			    const struct allocations *table, const struct allocation *row,
			    const struct attachment_summaries *journal, struct error *err)
{
	scoped(container_devices) struct container_devices own = { 0 };
	scoped(container_devices) struct container_devices all = { 0 };
	struct strings paths = { 0 };
	struct container_part part;

	if (part_of(context, row, &part, err) == 0 && check_known(part.pool, err) == 0 &&
	    container_devices_add(&own, part.pool, row, &row->ids, err) == 0 &&
	    container_check_network(part.pool, table, row, journal, err) == 0 &&
	    gather_container(context, table, row, journal, &all, &paths, err) == 0 &&
	    prepare_claim_spec(context, &part, &own, &all, err) == 0)
		return 0;
	/* An earlier spec may name nodes that are another pod's by now. */
	cdi_remove_slots(row->cdi_name);
	return err->code;
}

bool container_claim_has_files(const struct container_context *context,
			       const struct allocation *row)
{
	scoped(arena) struct arena arena = { 0 };
	const char *rundir = rundir_path(context->rundirs, row->resource, &row->ids, &arena);

	return cdi_slots_defined(row->cdi_name) &&
	       file_exists(AT_FDCWD, arena_printf(&arena, "%s/" NCCL_CONF, rundir));
}

/* A stand-in for a Go plugin has no slots, and those in the CDI folder are a second daemon's. */
static bool may_own_slots(const struct pools *pools)
{
	for_each(pool, pools->items, pools->count) {
		if (!pool->foreign && (pool->config->traits->run_rdma || pool_binds_late(pool)))
			return true;
	}
	return false;
}

void container_collect_specs(const struct pools *pools, const struct allocations *table)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings names = { 0 };

	if (!may_own_slots(pools))
		return;
	for (size_t i = 0; i < table->count; i++) {
		if (table->rows[i]->cdi_name)
			strings_add(&arena, &names, table->rows[i]->cdi_name);
	}
	cdi_collect_slots(&names);
}

void container_collect(const struct container_context *context, const struct allocations *table)
{
	scoped(arena) struct arena arena = { 0 };
	struct held_ids *held = NULL;
	size_t count = 0;

	for (size_t i = 0; i < table->count; i++) {
		const struct allocation *row = table->rows[i];

		if (!allocation_is_released(row))
			*arena_push(&arena, held, count) =
				(struct held_ids){ row->resource, row->ids };
	}
	container_collect_specs(&context->view->pools, table);
	collect_unheld(context->rundirs, &context->view->pools, held, count);
}
