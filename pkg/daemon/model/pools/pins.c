/*
 * A held device keeps its resource and its ID until it is released, whatever the config says.
 *
 * The pools are first formed from the config alone. Each row of the allocation table that they
 * contradict then becomes a pin: its unit is put back as the pod got it, and its functions and its
 * ID are taken out of whatever else the config made of them. A pool that has left the config lives
 * on, retired, for its pins. The functions of a released row have no unit any more, but do not
 * change pools until they are back on the host.
 */
#include "pkg/daemon/model/pools/steps.h"

/* What one ID of an allocation stands for. */
struct pin {
	const struct allocation *row;
	const char *id;
	bool displaced; /* false for a bound slot that the config agrees with */
};

/* What is looked up for each ID of a resource. A full node has thousands of bound slots. */
struct survey {
	const char *resource;
	struct map
		speakers; /* by ID: the position of the newest row that knows what it stands for */
	struct map members; /* of its pool now */
};

struct pins {
	struct arena arena;
	struct pin *items;
	size_t count;
	const struct pin **of_function; /* by place in the inventory: the pin that displaces it */
	struct survey *surveys;         /* one for each resource that a row needed it for */
	size_t survey_count;
};

static void drop_pins(struct pins *pins)
{
	drop_arena(&pins->arena);
}

static bool stands_for(const struct held_function *function, const char *id)
{
	return !function->unit || str_eq(function->unit, id);
}

static bool means_the_same(const struct unit *unit, const struct allocation *row)
{
	size_t held = 0;

	for_each(function, row->functions, row->function_count)
		held += stands_for(function, unit->id);
	for_each(member, unit->members, unit->member_count) {
		const struct held_function *function = allocation_function(row, member->id);

		if (!function || !stands_for(function, unit->id))
			return false;
	}
	return unit->kind == row->kind && held == unit->member_count;
}

static const struct survey *survey_of(const struct draft *draft, const char *resource,
				      struct pins *pins)
{
	const struct allocations *table = draft->in->allocations;
	const struct pool *pool = pools_find(draft->out, resource);

	for_each(known, pins->surveys, pins->survey_count) {
		if (str_eq(known->resource, resource))
			return known;
	}

	struct survey *survey = arena_push(&pins->arena, pins->surveys, pins->survey_count);

	survey->resource = resource;
	for (size_t i = table->count; i--;) {
		const struct allocation *row = table->rows[i];

		if (!str_eq(row->resource, resource))
			continue;
		for_each(id, row->ids.items, row->ids.count) {
			if (allocation_function_of(row, *id))
				map_add(&pins->arena, &survey->speakers, *id, i);
		}
	}
	for (size_t i = 0; pool && i < pool->member_count; i++)
		map_add(&pins->arena, &survey->members, pool->members[i].id, i);
	return survey;
}

static bool is_wanted(const struct draft *draft, const struct allocation *row, const char *id)
{
	for_each(held, row->functions, row->function_count) {
		const struct function *function = inventory_find(draft->in->inventory, held->id);

		if (function && stands_for(held, id) && *owner_of(draft, function))
			return true;
	}
	return false;
}

/* NULL if the resource has never been ours. */
static const struct pool_config *last_config(const struct draft *draft, const char *resource)
{
	const struct pool *before = pools_find(draft->in->previous, resource);

	return before && !before->foreign ? before->config : NULL;
}

static bool takes_slots(const struct pool *pool)
{
	return pool && pool_is_exclusive(pool) && pool_binds_late(pool);
}

static bool has_all_of(const struct survey *survey, const struct allocation *row, const char *id)
{
	for_each(held, row->functions, row->function_count) {
		if (stands_for(held, id) && !map_find(&survey->members, held->id))
			return false;
	}
	return true;
}

static void find_pins(const struct draft *draft, const struct allocation *row, struct pins *pins)
{
	const struct pool *now = pools_find(draft->out, row->resource);
	bool foreign = !now && !last_config(draft, row->resource);

	for_each(id, row->ids.items, row->ids.count) {
		const struct held_function *function = allocation_function_of(row, *id);
		const struct unit *unit = now ? pool_unit(now, *id) : NULL;

		if (!function || (unit && means_the_same(unit, row)) ||
		    (foreign && !is_wanted(draft, row, *id)))
			continue;

		const struct survey *survey = survey_of(draft, row->resource, pins);

		/* Of rows that overlap, only one speaks for an ID. */
		if (draft->in->allocations->rows[*map_find(&survey->speakers, *id)] != row)
			continue;

		bool agreed =
			row->kind == UNIT_SLOT && takes_slots(now) && has_all_of(survey, row, *id);

		*arena_push(&pins->arena, pins->items, pins->count) =
			(struct pin){ row, *id, !agreed };
	}
}

static void index_pins(const struct inventory *inventory, struct pins *pins)
{
	pins->of_function = arena_new(&pins->arena, const struct pin *, inventory->function_count);
	for_each(pin, pins->items, pins->count) {
		for (size_t i = 0; pin->displaced && i < pin->row->function_count; i++) {
			const struct held_function *held = &pin->row->functions[i];
			const struct function *function =
				stands_for(held, pin->id) ? inventory_find(inventory, held->id)
							  : NULL;

			/* A unit's pin outranks that of a released row, which has no ID. */
			if (function &&
			    (pin->id || !pins->of_function[function - inventory->functions]))
				pins->of_function[function - inventory->functions] = pin;
		}
	}
}

static struct strings pinned_ids(const struct pins *pins, const char *resource, struct arena *arena)
{
	struct strings ids = { 0 };

	for_each(pin, pins->items, pins->count) {
		if (pin->id && str_eq(pin->row->resource, resource))
			strings_add(arena, &ids, pin->id);
	}
	return ids;
}

static bool is_withheld(struct draft *draft, struct pool *pool, const struct pins *pins,
			const struct member *member)
{
	const struct pin *pin =
		pins->of_function[member->function - draft->in->inventory->functions];
	bool same_resource = pin && str_eq(pin->row->resource, pool->config->resource_name);

	if (!pin)
		return false;
	if (!pin->id) {
		/* The same pool's next holder waits in ADD, or is bound to another function. */
		if (same_resource && takes_slots(pool) == (pin->row->kind == UNIT_SLOT) &&
		    allocation_api(pin->row) == pool->config->api)
			return false;
		exclude(draft, pool, member->id, "it is not yet back from a pod that held it as %s",
			pin->row->resource);
		draft->out->withheld++;
	} else if (!same_resource || !str_eq(pin->id, member->id)) {
		exclude(draft, pool, member->id, "a pod holds it as %s until it is released",
			pin->row->resource);
	}
	return true;
}

/* Takes out of a pool whatever would give a pinned function, or a pinned ID, a second meaning. */
static void make_way(struct draft *draft, struct pool *pool, const struct pins *pins)
{
	scoped(arena) struct arena arena = { 0 };
	const struct strings pinned = pinned_ids(pins, pool->config->resource_name, &arena);
	size_t kept = 0;

	for_each(unit, pool->units, pool->unit_count) {
		bool clashes = strings_have(&pinned, unit->id);

		for (size_t m = 0; pool_is_exclusive(pool) && m < unit->member_count; m++)
			clashes |= is_withheld(draft, pool, pins, &unit->members[m]);
		if (!clashes)
			pool->units[kept++] = *unit;
	}
	pool->unit_count = kept;
	if (!takes_slots(pool))
		return;
	kept = 0;
	for_each(member, pool->members, pool->member_count) {
		if (!is_withheld(draft, pool, pins, member))
			pool->members[kept++] = *member;
	}
	pool->member_count = kept;

	/* What a pod holds is no gap in the host. */
	const size_t gaps = pool->gap_count;

	keep_whole_strands(draft, pool);
	pool->gap_count = gaps;
}

static struct pool *pool_for(struct draft *draft, const char *resource)
{
	struct pools *pools = draft->out;
	struct pool *pool = (struct pool *)pools_find(pools, resource);

	if (pool)
		return pool;

	const struct pool_config *last = last_config(draft, resource);
	struct pool_config *config = arena_new(draft->arena, struct pool_config, 1);

	*config = (struct pool_config){
		.resource_name = arena_strdup(draft->arena, resource),
		.mode = POOL_SRIOV,
		.traits = &own_pool_traits,
	};
	if (last) {
		config->api = last->api;
		config->mode = last->mode;
		config->allocation = last->allocation;
		config->traits = last->traits;
		config->kinds = last->kinds;
		config->purpose = last->purpose;
		config->namespaces = strings_copy(draft->arena, &last->namespaces);
		config->memlock = last->memlock;
		config->management = last->management;
		config->exclude_topology = last->exclude_topology;
		config->network = pools_keep_json(pools, last->network);
		config->extra_info = pools_keep_json(pools, last->extra_info);
	}
	pool = arena_push(draft->arena, pools->items, pools->count);
	*pool = (struct pool){ .config = config, .retired = true, .foreign = !last };
	return pool;
}

static void add_pinned_unit(struct draft *draft, const struct pin *pin)
{
	struct pool *pool = pool_for(draft, pin->row->resource);
	struct member *members = NULL;
	size_t count = 0;

	for_each(held, pin->row->functions, pin->row->function_count) {
		if (!stands_for(held, pin->id))
			continue;

		struct member *member = arena_push(draft->arena, members, count);

		member->id = arena_strdup(draft->arena, held->id);
		member->wants_rdma = held->wants_rdma;
		member->wants_vhost_net = held->wants_vhost_net;
		locate_member(draft, pool, member);
	}
	add_unit(draft, pool, pin->row->kind, arena_strdup(draft->arena, pin->id), members, count)
		->pinned = pin->displaced;
}

/* A share withholds nothing from other pools, but its containers need the resource to restart. */
static void keep_shares(struct draft *draft, const struct allocation *row)
{
	const struct pool *now = pools_find(draft->out, row->resource);

	if ((now && !now->retired) || !last_config(draft, row->resource))
		return;
	for_each(id, row->ids.items, row->ids.count) {
		if (allocations_find(draft->in->allocations, row->resource, *id) == row)
			add_pinned_unit(draft, &(const struct pin){ row, *id, true });
	}
}

void keep_held_units(struct draft *draft)
{
	const struct allocations *table = draft->in->allocations;
	scoped(pins) struct pins pins = { 0 };

	for (size_t i = 0; i < table->count; i++) {
		if (allocation_is_released(table->rows[i]))
			*arena_push(&pins.arena, pins.items, pins.count) =
				(struct pin){ table->rows[i], NULL, true };
		else if (allocation_is_exclusive(table->rows[i]))
			find_pins(draft, table->rows[i], &pins);
	}
	index_pins(draft->in->inventory, &pins);
	for (size_t i = 0; pins.count && i < draft->out->count; i++)
		make_way(draft, &draft->out->items[i], &pins);
	for_each(pin, pins.items, pins.count) {
		if (pin->id)
			add_pinned_unit(draft, pin);
	}
	for (size_t i = 0; i < table->count; i++) {
		if (!allocation_is_exclusive(table->rows[i]))
			keep_shares(draft, table->rows[i]);
	}
}
