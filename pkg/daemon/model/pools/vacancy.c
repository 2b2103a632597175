/* Why a pool offers nothing: the one cause that its administrator has to act on. */
#include "pkg/daemon/model/pools/steps.h"

#include "pkg/base/file.h"

/* The function that came nearest to joining the pool. */
struct miss {
	enum refusal refusal;
	const char *cause;
};

static bool is_in_scope(const struct pool *pool, const struct plane *plane)
{
	return !pool->config->rails.count ||
	       (plane && strings_have(&pool->config->rails, plane->rail->name));
}

static const char *name_of(struct draft *draft, const struct function *function,
			   const struct plane *plane)
{
	return plane ? arena_printf(draft->arena, "%s on %s", function->id, plane->title)
		     : function->id;
}

/* Whether the pool would take a VF of a PF that has none. No VF has its PF's address or ID. */
static bool lacks_only_vfs(const struct pool *pool, const struct function *pf)
{
	struct function vf = *pf;

	vf.kind = FUNCTION_VF;
	vf.pf = pf;
	vf.index = 0;
	vf.pci_address = vf.device = "";
	vf.netdev_count = 0;
	return pool->config->kinds & 1U << FUNCTION_VF && pf->kind == FUNCTION_PF &&
	       pf->rdma_count && !pf->num_vfs &&
	       selectors_match(&pool->config->selectors, &vf, NULL);
}

static void weigh(struct draft *draft, const struct pool *pool, const struct function *function,
		  const struct plane *plane, struct miss *nearest)
{
	scoped(text) struct text why = { 0 };
	enum refusal refusal = pool_refusal(draft, pool, function, &why);

	if (refusal == REFUSAL_KIND && lacks_only_vfs(pool, function))
		refusal = REFUSAL_NO_VFS;
	if (refusal <= nearest->refusal || refusal == REFUSAL_NONE)
		return;

	const char *name = name_of(draft, function, plane);

	nearest->refusal = refusal;
	nearest->cause =
		refusal == REFUSAL_NO_VFS
			? arena_printf(draft->arena,
				       "%s has no VFs; a rail's \"numVfs\" has them made", name)
			: arena_printf(draft->arena, "%s is left out: %s", name, text_str(&why));
}

static const char *why_none_on(struct draft *draft, struct pool *pool, const struct plane *only)
{
	const struct inventory *inventory = draft->in->inventory;
	struct miss nearest = { .refusal = REFUSAL_KIND };

	if (only && !only->pf)
		return arena_printf(draft->arena, "%s has no PF: %s", only->title, only->problem);
	for (int with_rdma = 1; with_rdma >= 0; with_rdma--) {
		for_each(function, inventory->functions, inventory->function_count) {
			if ((function->rdma_count > 0) != with_rdma ||
			    (function->pf && !(pool->config->kinds & 1U << function->kind)))
				continue;

			const struct plane *plane = rails_plane_of(draft->in->rails, function);

			if (only ? plane == only : is_in_scope(pool, plane))
				weigh(draft, pool, function, plane, &nearest);
		}
	}
	pool->vacancy.lacks_vfs = nearest.refusal == REFUSAL_NO_VFS;
	if (nearest.cause)
		return nearest.cause;

	const char *kind = pool->config->mode == POOL_SRIOV ? "VF" : "PF";

	if (only)
		return arena_printf(draft->arena, "%s has no %s", only->title, kind);
	return arena_printf(draft->arena, "%s no %s",
			    pool->config->rails.count ? "its rails have" : "the node has", kind);
}

const char *why_no_member(struct draft *draft, struct pool *pool, const struct rail *only)
{
	const struct plane *gap = pool_gap(pool, only);

	if (gap)
		return arena_printf(draft->arena, "a unit needs every plane of its rail, and %s",
				    why_none_on(draft, pool, gap));
	return why_none_on(draft, pool, only ? only->planes : NULL);
}

/* Why none of the rails that the pool lists is there, or NULL if one is. */
static const char *why_no_rail(struct draft *draft, struct pool *pool)
{
	const struct strings *names = &pool->config->rails;
	const struct rail *rail = NULL;

	if (!names->count)
		return NULL;
	for (size_t i = names->count; i--;) {
		rail = rails_find(draft->in->rails, names->items[i]);
		if (rail && rail->planes->pf)
			return NULL;
	}
	return rail ? why_no_member(draft, pool, rail)
		    : arena_printf(draft->arena, "this node has no rail %s", names->items[0]);
}

static const char *why_empty(struct draft *draft, struct pool *pool)
{
	if (pool->problem)
		return pool->problem;

	const char *no_rail = why_no_rail(draft, pool);

	if (no_rail)
		return no_rail;
	if (pool->gap_count && !pool->member_count)
		return why_no_member(draft, pool, NULL);
	for_each(function, draft->in->inventory->functions, draft->in->inventory->function_count) {
		if (str_eq(*owner_of(draft, function), pool->config->resource_name))
			return "pods still hold its functions under an earlier config";
	}
	return why_no_member(draft, pool, NULL);
}

static bool awaits_vfs(struct draft *draft, const struct pool *pool)
{
	const struct rails *rails = draft->in->rails;

	for_each(plane, rails->planes, rails->plane_count) {
		if (pool->config->mode == POOL_SRIOV && is_in_scope(pool, plane) &&
		    plane_awaits_vfs(draft->in->inventory, plane))
			return true;
	}
	return false;
}

static const char *why_not_set_up(struct draft *draft, const struct pool *pool)
{
	const struct rails *rails = draft->in->rails;

	for_each(plane, rails->planes, rails->plane_count) {
		if (pool->config->mode == POOL_SRIOV && is_in_scope(pool, plane) &&
		    switching_needs_help(plane) && !switching_allows_vfs(plane))
			return arena_printf(draft->arena, "%s is not set up: %s", plane->title,
					    plane->switching.cause);
	}
	return NULL;
}

static bool is_a_default_pool(const struct pool_config *pool)
{
	const char *link_type = selectors_only_link_type(&pool->selectors);

	if (pool->rails.count)
		return false;
	if (pool->mode == POOL_SRIOV)
		return str_eq(path_base(pool->resource_name), DEFAULT_VF_POOL) &&
		       !pool->selectors.count;
	return pool->mode == POOL_SHARED &&
	       ((str_eq(pool->resource_name, DEFAULT_ETHER_POOL) &&
		 str_eq(link_type, link_type_name(LINK_ETHER))) ||
		(str_eq(pool->resource_name, DEFAULT_INFINIBAND_POOL) &&
		 str_eq(link_type, link_type_name(LINK_INFINIBAND))));
}

/* Few nodes fill all three. The chart writes them out, under their names, to give them networks. */
static bool has_default_pools(const struct config *config)
{
	for_each(pool, config->pools, config->pool_count) {
		if (!is_a_default_pool(pool))
			return false;
	}
	return config->pool_count == 3;
}

void explain_vacancy(struct draft *draft, struct pool *pool)
{
	if (pool->unit_count)
		return;
	pool->vacancy.optional = has_default_pools(draft->in->config);
	pool->vacancy.cause = why_not_set_up(draft, pool);
	if (pool->vacancy.cause)
		return;
	pool->vacancy.awaits_vfs = awaits_vfs(draft, pool);
	pool->vacancy.lacks_vfs = pool->vacancy.lacks_vfs || pool->vacancy.awaits_vfs;
	pool->vacancy.cause = pool->vacancy.awaits_vfs ? "the rail policy has not made its VFs yet"
						       : why_empty(draft, pool);
}
