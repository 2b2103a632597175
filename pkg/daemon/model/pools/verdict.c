/* The health and topology of each unit, from those of its members. */
#include "pkg/daemon/model/pools/steps.h"

void take_fault(struct unit *unit, const struct member *member)
{
	const bool own = !fault_is_of_port(member->fault);

	unit->fault = member->fault;
	unit->culprit = own || !member->function->pf ? member->id : member->function->pf->id;
	unit->culprit_plane = member->plane;
}

/* Multus hands out an ID once for each NUMA node that it lists, so never give two. */
static int common_numa_node(const struct pool *pool, const struct unit *unit)
{
	int node = -1;

	if (pool->config->exclude_topology || pool->config->traits->no_topology ||
	    pool_binds_late(pool))
		return -1;
	for (size_t i = 0; i < unit->member_count; i++) {
		const struct function *function = unit->members[i].function;

		if (!function || (i && function->numa_node != node))
			return -1;
		node = function->numa_node;
	}
	return node;
}

/* New pods would get that PF too, and its set-up waits for them. One that fails may never end. */
static bool must_drain(const struct pool *pool, const struct member *member)
{
	return !pool_binds_late(pool) && member->plane && switching_will_renew(member->plane) &&
	       !member->function->setup_failure;
}

/* Whether a shared pool can do without this member, because another serves as well. */
static bool has_stand_in(const struct pool *pool, const struct member *member)
{
	/* A selector by vendor often takes in uncabled ports of the other link type. */
	bool any_type = pool->config->traits->any_member_serves;

	if (pool_is_exclusive(pool) || (pool->config->rails.count && !pool_binds_late(pool)) ||
	    must_drain(pool, member))
		return false;
	for (size_t i = 0; i < pool->member_count; i++) {
		const struct member *other = &pool->members[i];

		if (member_leads(other) && !strand_culprit(other) &&
		    (any_type || other->function->link_type == member->function->link_type))
			return true;
	}
	return false;
}

static const char *missing_rail(const struct pool *pool)
{
	for (size_t r = 0; r < pool->config->rails.count; r++) {
		const char *name = pool->config->rails.items[r];
		bool present = false;

		for (size_t m = 0; m < pool->member_count; m++)
			present |= str_eq(pool->members[m].rail->name, name);
		if (!present)
			return name;
	}
	return NULL;
}

static void judge_unit(struct draft *draft, const struct pool *pool, struct unit *unit)
{
	bool needs_every_rail = !pool_is_exclusive(pool) && !pool_binds_late(pool) && !unit->pinned;
	const char *rail = needs_every_rail ? missing_rail(pool) : NULL;

	unit->numa_node = common_numa_node(pool, unit);
	if (rail) {
		unit->fault = FAULT_MISSING;
		unit->culprit = arena_printf(draft->arena, "rail %s", rail);
	}
	for (size_t i = 0; i < unit->member_count && unit->fault == FAULT_NONE; i++) {
		const struct member *member = &unit->members[i];

		if (member->fault != FAULT_NONE && (unit->pinned || !has_stand_in(pool, member)))
			take_fault(unit, member);
	}
}

void judge_units(struct draft *draft, struct pool *pool)
{
	const struct unit *first_share = NULL;

	for (size_t i = 0; i < pool->unit_count; i++) {
		struct unit *unit = &pool->units[i];

		if (first_share && unit->members == first_share->members) {
			unit->numa_node = first_share->numa_node;
			unit->fault = first_share->fault;
			unit->culprit = first_share->culprit;
			unit->culprit_plane = first_share->culprit_plane;
			continue;
		}
		judge_unit(draft, pool, unit);
		if (!pool_is_exclusive(pool) && !unit->pinned)
			first_share = unit;
	}
}
