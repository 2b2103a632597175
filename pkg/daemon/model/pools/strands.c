/* A function on a rail with "software" planes is offered only together with its partners. */
#include "pkg/daemon/model/pools/steps.h"

static bool are_partners(const struct member *a, const struct member *b)
{
	return a->rail == b->rail && function_is_like(a->function, b->function);
}

/* The first plane that these partners lack, or NULL. */
static const struct plane *first_gap(const struct member *first, size_t count)
{
	for (size_t i = 0; i < first->rail->plane_count; i++) {
		if (i == count || first[i].plane != &first->rail->planes[i])
			return &first->rail->planes[i];
	}
	return NULL;
}

void keep_whole_strands(struct draft *draft, struct pool *pool)
{
	size_t kept = 0, count = 0;

	for (size_t at = 0; at < pool->member_count; at += count) {
		const struct member *first = &pool->members[at];
		const size_t size = strand_size(first);

		count = 1;
		while (count < size && at + count < pool->member_count &&
		       are_partners(first, &first[count]))
			count++;

		const struct plane *gap = size > 1 ? first_gap(first, count) : NULL;

		for (size_t i = 0; i < count; i++) {
			if (gap)
				exclude(draft, pool, first[i].id,
					"the pool has no function on %s to go with it", gap->title);
			else
				pool->members[kept++] = first[i];
		}
		if (gap)
			*arena_push(draft->arena, pool->gaps, pool->gap_count) = gap;
	}
	pool->member_count = kept;
}

const struct plane *pool_gap(const struct pool *pool, const struct rail *rail)
{
	for (size_t i = 0; i < pool->gap_count; i++) {
		if (!rail || pool->gaps[i]->rail == rail)
			return pool->gaps[i];
	}
	return NULL;
}
