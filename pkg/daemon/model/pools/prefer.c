#include "pkg/daemon/model/pools/prefer.h"

/* The units of one rail, or of one PF that is on no rail. */
struct group {
	const void *key;
	const struct member *first;
	size_t total;
	size_t chosen;
	const struct unit **free; /* the next to hand out is last */
	size_t free_count;
};

struct groups {
	struct group *items;
	size_t count;
};

bool pool_has_preference(const struct pool *pool)
{
	return pool->config->traits->prefers && pool_is_exclusive(pool) && !pool_binds_late(pool);
}

static struct group *group_of(struct groups *groups, const struct unit *unit, struct arena *arena)
{
	const struct member *member = unit->members;
	const struct function *pf = member->function ? member->function->pf : NULL;
	const void *key = member->rail ? (const void *)member->rail : pf ? pf : member->function;

	for (size_t i = groups->count; i--;) {
		if (groups->items[i].key == key)
			return &groups->items[i];
	}

	struct group *group = arena_push(arena, groups->items, groups->count);

	*group = (struct group){ .key = key, .first = member };
	return group;
}

/* Ties go by rail order, so that equal requests on equal nodes get the same rails. */
static bool spreads_better(const struct group *a, const struct group *b)
{
	size_t a_used = a->total - a->free_count, b_used = b->total - b->free_count;

	if (a->chosen != b->chosen)
		return a->chosen < b->chosen;
	if (a_used != b_used)
		return a_used < b_used;
	return member_compare(a->first, b->first) < 0;
}

/* Packing stays on the rail that it has begun with, or takes the fullest one with room. */
static bool packs_better(const struct group *a, const struct group *b, size_t needed)
{
	bool a_fits = a->free_count >= needed, b_fits = b->free_count >= needed;

	if (a->chosen != b->chosen)
		return a->chosen > b->chosen;
	if (a_fits != b_fits)
		return a_fits;
	if (a->free_count != b->free_count)
		return a_fits == (a->free_count < b->free_count);
	return member_compare(a->first, b->first) < 0;
}

/* The use of a rail does not count, so that busy nodes choose as idle ones do. */
static bool comes_first(const struct group *a, const struct group *b)
{
	if (a->chosen != b->chosen)
		return a->chosen < b->chosen;
	return member_compare(a->first, b->first) < 0;
}

static bool is_better(const struct pool *pool, const struct group *a, const struct group *b,
		      size_t needed)
{
	switch (pool->config->allocation) {
	case ALLOCATION_PACK:
		return packs_better(a, b, needed);
	case ALLOCATION_ORDERED:
		return comes_first(a, b);
	default:
		return spreads_better(a, b);
	}
}

static struct group *best_group(const struct pool *pool, struct groups *groups, size_t needed)
{
	struct group *best = NULL;

	for (size_t i = 0; i < groups->count; i++) {
		struct group *group = &groups->items[i];

		if (group->free_count && (!best || is_better(pool, group, best, needed)))
			best = group;
	}
	return best;
}

enum offer { NOT_OFFERED, OFFERED, REQUIRED };

static void mark(const struct pool *pool, const struct strings *ids, enum offer offer,
		 enum offer *offers)
{
	for (size_t i = 0; i < ids->count; i++) {
		const struct unit *unit = pool_unit(pool, ids->items[i]);

		if (unit)
			offers[unit - pool->units] = offer;
	}
}

struct strings pool_prefer(const struct pool *pool, const struct strings *available,
			   const struct strings *required, size_t size, struct arena *arena)
{
	enum offer *offers = arena_new(arena, enum offer, pool->unit_count);
	struct strings chosen = { 0 };
	struct groups groups = { 0 };

	mark(pool, available, OFFERED, offers);
	mark(pool, required, REQUIRED, offers);
	for (size_t i = pool->unit_count; i--;) {
		const struct unit *unit = &pool->units[i];
		struct group *group = unit->member_count ? group_of(&groups, unit, arena) : NULL;

		if (!group)
			continue;
		group->total++;
		group->chosen += offers[i] == REQUIRED;
		if (offers[i] == OFFERED && unit->fault == FAULT_NONE)
			*arena_push(arena, group->free, group->free_count) = unit;
	}
	for (size_t i = 0; i < required->count; i++)
		strings_add(arena, &chosen, required->items[i]);
	while (chosen.count < size) {
		struct group *group = best_group(pool, &groups, size - chosen.count);

		if (!group)
			break;
		group->chosen++;
		strings_add(arena, &chosen, group->free[--group->free_count]->id);
	}
	return chosen;
}
