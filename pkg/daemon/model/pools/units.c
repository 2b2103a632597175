/* From members to device IDs: single functions, shared slots, bundles and late-bound slots. */
#include "pkg/daemon/model/pools/steps.h"

#include <stdio.h>

/* A rail's strands are next to each other. */
struct run {
	struct member *members;
	size_t count; /* of strands */
	size_t size;  /* of each */
};

static struct run run_of(const struct pool *pool, const struct rail *rail)
{
	struct run run = { .size = rail_width(rail) };

	for_each(member, pool->members, pool->member_count) {
		if (rail && member->rail == rail && member_leads(member) && !run.count++)
			run.members = member;
	}
	return run;
}

static struct member *with_rank(const struct run *run, size_t rank)
{
	return rank < run->count ? &run->members[rank * run->size] : NULL;
}

static struct member *with_index(const struct run *run, int index)
{
	for (size_t i = 0; index >= 0 && i < run->count; i++) {
		if (with_rank(run, i)->function->index == index)
			return with_rank(run, i);
	}
	return NULL;
}

/* sriov_numvfs cannot tell, because a scan can meet VFs that are coming or going. */
static bool lacks_vfs(const struct inventory *inventory, const struct function *pf)
{
	int working = 0;

	if (!pf || !pf->num_vfs || !function_verbs_device(pf))
		return true;
	for_each(function, inventory->functions, inventory->function_count)
		working += function->pf == pf && function->kind == FUNCTION_VF &&
			   function_verbs_device(function);
	return working < pf->num_vfs;
}

/* A rail that is waiting for its VFs stays in the span, or the bundles would quietly shrink. */
static bool is_spanned(const struct draft *draft, const struct pool *pool, const struct rail *rail)
{
	const struct pool *before = pools_find(draft->in->previous, pool->config->resource_name);

	if (run_of(pool, rail).count || pool_gap(pool, rail))
		return true;
	for_each(plane, rail->planes, rail_width(rail)) {
		if (before && strings_have(&before->span, rail->name) &&
		    lacks_vfs(draft->in->inventory, plane->pf))
			return true;
	}
	return false;
}

static void find_span(struct draft *draft, struct pool *pool)
{
	const struct rails *rails = draft->in->rails;

	for (size_t i = 0; i < rails->count; i++) {
		const struct rail *rail = &rails->items[i];

		if (pool->config->rails.count ? strings_have(&pool->config->rails, rail->name)
					      : is_spanned(draft, pool, rail))
			strings_add(draft->arena, &pool->span, rail->name);
	}
}

/* Joins VFs of equal number, or of equal rank in their rail. */
static void join_runs(struct draft *draft, struct pool *pool, const struct run *runs,
		      bool by_number)
{
	size_t width = 0;

	for_each(run, runs, pool->span.count)
		width += run->size;
	for (size_t rank = 0; rank < runs[0].count; rank++) {
		int number = with_rank(runs, rank)->function->index;
		struct member *members = arena_new(draft->arena, struct member, width);
		size_t found = 0;

		for_each(run, runs, pool->span.count) {
			const struct member *first =
				by_number ? with_index(run, number) : with_rank(run, rank);

			for_each(member, first, run->size)
				members[found++] = *member;
		}
		if (found < width)
			continue;
		add_unit(draft, pool, UNIT_FIXED,
			 arena_printf(draft->arena, BUNDLE_ID_PREFIX "%d",
				      number < 0 ? (int)rank : number),
			 members, width);
	}
}

static bool is_bundled(const struct pool *pool, const struct member *member)
{
	for (size_t u = 0; u < pool->unit_count; u++) {
		for (size_t m = 0; m < pool->units[u].member_count; m++) {
			if (pool->units[u].members[m].function == member->function)
				return true;
		}
	}
	return false;
}

static void form_bundles(struct draft *draft, struct pool *pool)
{
	find_span(draft, pool);

	scoped(mem) struct run *runs = xcalloc(pool->span.count, sizeof(*runs));

	for (size_t i = 0; i < pool->span.count; i++) {
		const struct rail *rail = rails_find(draft->in->rails, pool->span.items[i]);

		runs[i] = run_of(pool, rail);
		if (!runs[i].count && !pool->problem)
			pool->problem = why_no_member(draft, pool, rail);
	}
	if (pool->problem || !pool->span.count)
		return;

	/* Joined by VF number, the other bundles stay as they are when one VF is lost. */
	join_runs(draft, pool, runs, true);
	if (!pool->unit_count)
		join_runs(draft, pool, runs, false);
	for (size_t i = 0; draft->in->explain && i < pool->member_count; i++) {
		if (!is_bundled(pool, &pool->members[i]))
			exclude(draft, pool, pool->members[i].id,
				"another rail has no VF to make a bundle with it");
	}
}

static void form_shares(struct draft *draft, struct pool *pool)
{
	if (draft->in->inventory->netns_exclusive) {
		pool->problem =
			"the RDMA namespace mode is exclusive, in which pods cannot share a "
			"device; use an SR-IOV pool, or boot with ib_core.netns_mode=1";
		return;
	}
	for (int slot = 0; pool->member_count && slot < pool->config->slots; slot++)
		add_unit(draft, pool, UNIT_SHARE, arena_printf(draft->arena, "%d", slot),
			 pool->members, pool->member_count);
}

void form_units(struct draft *draft, struct pool *pool)
{
	const struct pool_config *config = pool->config;

	for (size_t i = 0; config->allocation == ALLOCATION_BUNDLE && i < config->rails.count;
	     i++) {
		if (!rails_find(draft->in->rails, config->rails.items[i]))
			pool->problem = arena_printf(draft->arena, "this node has no rail %s",
						     config->rails.items[i]);
	}
	if (!pool_is_exclusive(pool)) {
		form_shares(draft, pool);
	} else if (config->allocation == ALLOCATION_BUNDLE) {
		form_bundles(draft, pool);
	} else if (!pool_binds_late(pool)) {
		for_each(member, pool->members, pool->member_count) {
			if (member_leads(member))
				add_unit(draft, pool, UNIT_FIXED, member->id, member,
					 strand_size(member));
		}
	}
}

/* The IDs of a pool's units, while its slots are being added. */
struct slot_names {
	struct arena arena;
	struct map taken;
};

static void drop_slot_names(struct slot_names *names)
{
	drop_arena(&names->arena);
}

static void add_slot(struct draft *draft, struct pool *pool, struct slot_names *names,
		     const char *id)
{
	if (map_find(&names->taken, id))
		return;
	id = arena_strdup(draft->arena, id);
	map_add(&names->arena, &names->taken, id, 0);
	add_unit(draft, pool, UNIT_SLOT, id, NULL, 0);
}

/* Faults go to the last slots, so the slots that admitted pods hold are added first. */
static void add_reserved_slots(struct draft *draft, struct pool *pool, struct slot_names *names,
			       size_t total)
{
	const struct allocations *table = draft->in->allocations;

	for (size_t r = 0; r < table->count; r++) {
		const struct allocation *row = table->rows[r];

		if (row->kind != UNIT_SLOT || !str_eq(row->resource, pool->config->resource_name))
			continue;
		for (size_t s = 0; s < row->ids.count && pool->unit_count < total; s++)
			add_slot(draft, pool, names, row->ids.items[s]);
	}
}

static bool strand_is_held(const struct holders *holders, const struct member *first)
{
	for_each(member, first, strand_size(first)) {
		const struct allocation *holder = holders_find(holders, member->id);

		if (holder && !allocation_is_released(holder))
			return true;
	}
	return false;
}

void form_slots(struct draft *draft, struct pool *pool)
{
	scoped(mem) const struct member **spare = xcalloc(pool->member_count, sizeof(*spare));
	scoped(slot_names) struct slot_names names = { 0 };
	const struct holders holders = allocations_holders(draft->in->allocations, &names.arena);
	size_t spare_count = 0, bound = pool->unit_count;

	for (int healthy = 1; healthy >= 0; healthy--) {
		for_each(member, pool->members, pool->member_count) {
			if (member_leads(member) && (strand_culprit(member) == NULL) == healthy &&
			    !strand_is_held(&holders, member))
				spare[spare_count++] = healthy ? member : strand_culprit(member);
		}
	}
	for_each(unit, pool->units, bound)
		map_add(&names.arena, &names.taken, unit->id, 0);
	add_reserved_slots(draft, pool, &names, bound + spare_count);
	for (size_t number = 0; pool->unit_count < bound + spare_count; number++) {
		char id[32];

		snprintf(id, sizeof(id), SLOT_ID_PREFIX "%zu", number);
		add_slot(draft, pool, &names, id);
	}
	for (size_t i = 0; i < spare_count; i++)
		take_fault(&pool->units[bound + i], spare[i]);
}
