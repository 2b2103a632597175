#include "pkg/daemon/model/pools/pools.h"

#include <errno.h>

#include "pkg/base/pci.h"

int unit_compare(const void *a, const void *b)
{
	return str_compare_natural(((const struct unit *)a)->id, ((const struct unit *)b)->id);
}

void drop_pools(struct pools *pools)
{
	json_decref(pools->kept);
	drop_arena(&pools->arena);
	*pools = (struct pools){ 0 };
}

json_t *pools_keep_json(struct pools *pools, json_t *value)
{
	if (value && !pools->kept)
		pools->kept = must(json_array());
	if (value)
		json_array_append(pools->kept, value);
	return value;
}

const struct pool *pools_find(const struct pools *pools, const char *resource)
{
	for (size_t i = 0; i < pools->count; i++) {
		if (str_eq(pools->items[i].config->resource_name, resource))
			return &pools->items[i];
	}
	return NULL;
}

const struct unit *pool_unit(const struct pool *pool, const char *id)
{
	const struct unit key = { .id = id };

	if (!pool->unit_count)
		return NULL;
	return bsearch(&key, pool->units, pool->unit_count, sizeof(key), unit_compare);
}

const struct member *pool_member(const struct pool *pool, const char *function_id)
{
	for (size_t i = 0; i < pool->member_count; i++) {
		if (str_eq(pool->members[i].id, function_id))
			return &pool->members[i];
	}
	return NULL;
}

bool pool_uses_api(const struct pool *pool, enum pool_api api)
{
	for_each(unit, pool->units, pool->unit_count) {
		if (unit->api == api)
			return !pool->foreign;
	}
	return pool->config->api == api && !pool->retired;
}

size_t pools_count_pinned(const struct pools *pools)
{
	size_t pinned = pools->withheld;

	for (size_t p = 0; p < pools->count; p++) {
		for (size_t u = 0; u < pools->items[p].unit_count; u++)
			pinned += pools->items[p].units[u].pinned ||
				  pools->items[p].units[u].api != pools->items[p].config->api;
	}
	return pinned;
}

size_t pool_count_faults(const struct pool *pool, enum fault fault)
{
	size_t count = 0;

	for (size_t i = 0; i < pool->unit_count; i++)
		count += pool->units[i].fault == fault;
	return count;
}

const char *unit_reason(const struct unit *unit, struct arena *arena)
{
	if (unit->fault == FAULT_NONE)
		return NULL;
	if (unit->culprit_plane)
		return arena_printf(arena, "%s: %s %s", unit->culprit_plane->title, unit->culprit,
				    fault_text(unit->fault));
	return arena_printf(arena, "%s %s", unit->culprit, fault_text(unit->fault));
}

const struct member *strand_culprit(const struct member *first)
{
	for_each(member, first, strand_size(first)) {
		if (member->fault != FAULT_NONE)
			return member;
	}
	return NULL;
}

static int compare_within_planes(const struct member *left, const struct member *right)
{
	if (left->function->kind != right->function->kind)
		return left->function->kind < right->function->kind ? -1 : 1;
	if (left->function->index != right->function->index)
		return left->function->index < right->function->index ? -1 : 1;
	if (left->plane != right->plane)
		return left->plane < right->plane ? -1 : 1;
	return pci_address_compare(left->id, right->id);
}

int member_compare(const void *a, const void *b)
{
	const struct member *left = a, *right = b;

	if (left->rail == right->rail && rail_width(left->rail) > 1)
		return compare_within_planes(left, right);
	if (left->rail == right->rail)
		return pci_address_compare(left->id, right->id);
	if (!left->rail || !right->rail)
		return left->rail ? -1 : 1;
	return left->rail < right->rail ? -1 : 1;
}

const struct rdma_port *member_port(const struct member *member)
{
	const struct rdma_device *device =
		member->function ? function_verbs_device(member->function) : NULL;

	if (!device || !device->port_count)
		return NULL;
	for (size_t i = 0; member->plane && i < device->port_count; i++) {
		if (device->ports[i].number == member->plane->port)
			return &device->ports[i];
	}
	return &device->ports[0];
}

int pool_draft_allocation(const struct pool *pool, struct allocation *draft, struct error *err)
{
	draft->resource = pool->config->resource_name;
	for (size_t i = 0; i < draft->ids.count; i++) {
		const struct unit *unit = pool_unit(pool, draft->ids.items[i]);

		if (!unit && !pool->config->traits->ignores_ids)
			return error_set(err, -EINVAL, "%s has no device \"%s\"", draft->resource,
					 draft->ids.items[i]);

		if (unit && unit->api != allocation_api(draft))
			return error_set(err, -EAGAIN,
					 "%s %s is offered through \"api\": \"%s\" now; create the "
					 "pod again",
					 draft->resource, unit->id, pool_api_name(unit->api));

		enum unit_kind kind = unit ? unit->kind : UNIT_SHARE;
		bool late = unit && unit_binds_late(pool, unit);

		/* The kubelet can pick an ID that is only waiting to be withdrawn. */
		if ((late && !pool_takes_bindings(pool)) ||
		    (unit && unit->pinned && !unit->member_count) ||
		    (i && (kind != draft->kind || late != draft->binds_late)))
			return error_set(err, -EAGAIN,
					 "%s is changing its allocation; create the pod again",
					 draft->resource);
		draft->kind = kind;
		draft->binds_late = late;
	}
	return 0;
}

void pool_fill_allocation(const struct pool *pool, struct allocation *row)
{
	for_each(id, row->ids.items, row->ids.count) {
		const struct unit *unit = pool_unit(pool, *id);

		if (!unit || unit->kind != row->kind || allocation_function_of(row, *id))
			continue;
		for_each(member, unit->members, unit->member_count)
			allocation_add_function(
				row, &(const struct held_function){
					     .id = member->id,
					     .unit = *id,
					     .wants_rdma = member->wants_rdma,
					     .wants_vhost_net = member->wants_vhost_net });
	}
}

bool *pool_held_units(const struct pool *pool, const struct allocations *table)
{
	bool *held = xcalloc(pool->unit_count, sizeof(*held));

	for_each(row, table->rows, table->count) {
		if (!str_eq((*row)->resource, pool->config->resource_name))
			continue;
		for_each(id, (*row)->ids.items, (*row)->ids.count) {
			const struct unit *unit = pool_unit(pool, *id);

			if (unit)
				held[unit - pool->units] = true;
		}
	}
	return held;
}
