#include "pkg/daemon/cluster/slice_plan.h"

#include <sys/param.h>

#include "pkg/base/hash.h"
#include "pkg/daemon/model/pools/dra_names.h"

struct seat {
	const struct unit *unit;
	size_t round; /* how many units of its rail come before it; 0 unless rails take turns */
};

static int compare_seats(const void *a, const void *b)
{
	const struct seat *left = a, *right = b;

	if (left->round != right->round)
		return left->round < right->round ? -1 : 1;
	return member_compare(left->unit->members, right->unit->members);
}

/* Its rail, or its PF where it is on none. */
static const void *group_of(const struct member *member)
{
	if (member->rail || !member->function)
		return member->rail;
	return member->function->pf ? member->function->pf : member->function;
}

/* The scheduler takes the first devices that fit, so their order is all the policy there is. */
static void order_by_rail(const struct pool *pool, struct seat *seats, size_t count)
{
	qsort(seats, count, sizeof(*seats), compare_seats);
	if (pool->config->allocation == ALLOCATION_PACK)
		return;
	for (size_t i = 1; i < count; i++) {
		if (group_of(seats[i].unit->members) == group_of(seats[i - 1].unit->members))
			seats[i].round = seats[i - 1].round + 1;
	}
	qsort(seats, count, sizeof(*seats), compare_seats);
}

static struct strings new_places(const struct pool *pool, struct arena *arena)
{
	scoped(mem) struct seat *seats = xcalloc(pool->unit_count, sizeof(*seats));
	const bool by_rail = pool_is_exclusive(pool) && !pool_binds_late(pool) &&
			     pool->config->allocation != ALLOCATION_BUNDLE;
	struct strings places = { arena_new(arena, const char *, pool->unit_count), 0 };
	size_t count = 0;

	for_each(unit, pool->units, pool->unit_count) {
		if (by_rail && unit->member_count)
			seats[count++].unit = unit;
		else
			places.items[places.count++] = arena_strdup(arena, unit->id);
	}
	order_by_rail(pool, seats, count);
	for_each(seat, seats, count)
		places.items[places.count++] = arena_strdup(arena, seat->unit->id);
	return places;
}

/* A unit that vanishes keeps its place, or all that follow would move. But not most of a pool. */
static bool places_still_serve(const struct slice_plan *before, const struct pool *pool)
{
	size_t placed = 0;

	if (!before->pool || before->pool->config->allocation != pool->config->allocation ||
	    before->places.count > 2 * pool->unit_count)
		return false;
	for_each(id, before->places.items, before->places.count)
		placed += pool_unit(pool, *id) != NULL;
	return placed == pool->unit_count;
}

/* The scheduler knows what claims hold, and nothing of what the device plugin gave out. */
static bool is_offered(const struct unit *unit, bool is_held)
{
	return unit->api == POOL_API_DRA &&
	       (is_held || (unit->fault == FAULT_NONE && !unit->pinned));
}

struct slice_plan slice_plan_make(const char *node, const struct pool *pool,
				  const struct allocations *table, const struct slice_plan *before)
{
	scoped(mem) bool *held = pool_held_units(pool, table);
	struct slice_plan plan = {
		.node = node, .pool = pool, .attributes = attributes_new(pool), .layout = HASH_START
	};

	plan.pool_name = dra_pool_name(node, pool->config->resource_name, &plan.arena);
	plan.places = places_still_serve(before, pool) ? strings_copy(&plan.arena, &before->places)
						       : new_places(pool, &plan.arena);
	plan.slice_count = MAX(1, howmany(plan.places.count, SLICE_PLACES));
	plan.offered = arena_new(&plan.arena, const struct unit *, plan.places.count);
	for (size_t i = 0; i < plan.places.count; i++) {
		const struct unit *unit = pool_unit(pool, plan.places.items[i]);

		plan.layout = hash_text(plan.layout, plan.places.items[i]);
		if (unit && is_offered(unit, held[unit - pool->units]))
			plan.offered[i] = unit;
	}
	return plan;
}

void drop_slice_plan(struct slice_plan *plan)
{
	free(plan->attributes);
	drop_arena(&plan->arena);
	*plan = (struct slice_plan){ 0 };
}

static size_t end_of(const struct slice_plan *plan, size_t index)
{
	return MIN((index + 1) * SLICE_PLACES, plan->places.count);
}

json_t *slice_plan_spec(const struct slice_plan *plan, size_t index, long long generation)
{
	scoped(arena) struct arena arena = { 0 };
	json_t *spec =
		must(json_pack("{ss ss s{ss sI sI}}", "driver", DRA_DRIVER, "nodeName", plan->node,
			       "pool", "name", plan->pool_name, "generation", generation,
			       "resourceSliceCount", (json_int_t)plan->slice_count));

	for (size_t i = index * SLICE_PLACES; i < end_of(plan, index); i++) {
		const struct unit *unit = plan->offered[i];
		json_t *device = unit ? json_append_object(spec, "devices") : NULL;

		if (!device)
			continue;
		json_put_text(device, "name", dra_device_name(unit->id, &arena));
		json_object_set_new(device, "attributes", attributes_json(plan->attributes, unit));
	}
	return spec;
}

uint64_t slice_plan_hash(const struct slice_plan *plan, size_t index)
{
	uint64_t hash = hash_text(HASH_START ^ plan->slice_count, NULL);

	for (size_t i = index * SLICE_PLACES; i < end_of(plan, index); i++) {
		if (plan->offered[i])
			hash = attributes_hash(plan->attributes, plan->offered[i], hash);
	}
	return hash;
}

bool slice_plan_fits(const struct slice_plan *plan, size_t index, const json_t *spec)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings own = { 0 };
	const json_t *device = NULL;
	size_t d = 0;

	for (size_t i = index * SLICE_PLACES; i < end_of(plan, index); i++)
		strings_add(&arena, &own, dra_device_name(plan->places.items[i], &arena));
	json_array_foreach(json_object_get(spec, "devices"), d, device) {
		if (!strings_have(&own, json_text_at(device, "name")))
			return false;
	}
	return json_int_at(json_object_get(spec, "pool"), "resourceSliceCount", 0) ==
	       (long long)plan->slice_count;
}
