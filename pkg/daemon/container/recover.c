/*
 * A row is missing if another plugin admitted the pod, or if the state was lost. The evidence, from
 * the best: an ID that is a function's own, the note in the container's /run/rdma, Multus's
 * device-info file, and last what the ID stands for in the pools now.
 */
#include "pkg/daemon/container/recover.h"

#include "pkg/base/file.h"
#include "pkg/base/log.h"
#include "pkg/daemon/container/cdi.h"
#include "pkg/daemon/model/allocations/reconcile.h"
#include "pkg/daemon/model/pools/dra_names.h"

struct search {
	const struct recovery *in;
	const struct allocations *table;
	const struct assignments *report;
	struct arena arena;
	struct rails rails; /* the config's own, once plane_of has been asked */
	bool has_rails;
};

/* NULL unless units have several functions on the function's rail. No view need exist yet. */
static const struct plane *plane_of(struct search *search, const struct function *function)
{
	const struct rail_inputs inputs = { .inventory = search->in->inventory,
					    .config = search->in->config };
	struct error ignored;

	if (!function || !inputs.config->rails_listed)
		return NULL;
	if (!search->has_rails)
		rails_compute(&inputs, &search->arena, &search->rails, &ignored);
	search->has_rails = true;

	const struct plane *plane = rails_plane_of(&search->rails, function);

	return plane_is_told(plane) ? plane : NULL;
}

static bool is_anothers(const struct search *search, const char *id)
{
	const struct allocation *holder = allocations_holder(search->table, id);

	for_each(assignment, search->report->items, search->report->count) {
		if (strings_have(&assignment->ids, id))
			return true;
	}
	return holder && !allocation_is_released(holder);
}

/* Adds the rest of the strand of the draft's function at that place. A note that exists decides. */
static void add_partners(struct search *search, const struct strings *noted,
			 struct allocation *draft, size_t place)
{
	const struct inventory *inventory = search->in->inventory;
	struct held_function held = draft->functions[place];
	const struct function *first = inventory_find(inventory, held.id);
	const struct plane *plane = plane_of(search, first);

	for (size_t i = 0; plane && !plane->number && i < inventory->function_count; i++) {
		const struct function *other = &inventory->functions[i];
		const struct plane *its =
			function_is_like(other, first) ? plane_of(search, other) : NULL;

		if (!its || its->rail != plane->rail || !its->number ||
		    (noted->count ? !strings_have(noted, other->id)
				  : is_anothers(search, other->id)))
			continue;
		held.id = other->id;
		allocation_add_function(draft, &held);
	}
}

static const struct pool_config *config_of(const struct recovery *in, const char *resource)
{
	const struct pool *pool = pools_find(in->pools, resource);

	if (pool && !pool->foreign)
		return pool->config;
	for_each(config, in->config->pools, in->config->pool_count) {
		if (str_eq(config->resource_name, resource))
			return config;
	}
	return NULL;
}

static bool add_by_address(const struct inventory *inventory, struct allocation *draft)
{
	for_each(id, draft->ids.items, draft->ids.count) {
		const struct function *function = inventory_find(inventory, *id);

		if (function)
			allocation_add_function(draft,
						&(const struct held_function){
							.id = *id,
							.unit = *id,
							.wants_rdma = function->rdma_count ||
								      inventory->netns_exclusive });
	}
	return draft->function_count;
}

/* The note lists strands rail by rail, so bundles take them in turn. */
static void add_noted(struct search *search, const struct strings *noted, struct allocation *draft)
{
	const struct allocations *table = search->table;

	for (size_t i = 0, turn = 0; i < noted->count; i++) {
		const struct plane *plane =
			plane_of(search, inventory_find(search->in->inventory, noted->items[i]));

		turn += i && !(plane && plane->number);

		const struct held_function function = {
			.id = noted->items[i],
			.unit = draft->ids.items[turn % draft->ids.count],
			.wants_rdma = true,
		};
		const struct allocation *known =
			allocations_find(table, draft->resource, function.unit);

		/* A bundle that another row knows is inherited from that row. */
		if (draft->kind == UNIT_SHARE || !known ||
		    !allocation_function_of(known, function.unit))
			allocation_add_function(draft, &function);
	}
}

static void add_published(struct search *search, struct allocation *draft)
{
	const struct allocations *table = search->table;

	for_each(slot, draft->ids.items, draft->ids.count) {
		const struct held_function function = {
			.id = pciinfo_published(draft->resource, *slot, &draft->arena),
			.unit = *slot,
			.wants_rdma = true,
			.note = "the ledger had lost it",
		};
		const struct allocation *holder =
			function.id ? allocations_holder(table, function.id) : NULL;

		if (!function.id || (holder && !allocation_is_released(holder)))
			continue;
		allocation_add_function(draft, &function);
		add_partners(search, &(const struct strings){ 0 }, draft,
			     draft->function_count - 1);
		log_warning("the ledger lacks %s %s, which a pod holds; keeping %s for it",
			    draft->resource, *slot, function.id);
	}
}

/* Bundles are made of VFs, so a note that lists a PF is a share's. */
static bool lists_pf(const struct inventory *inventory, const struct strings *noted)
{
	const struct function *first =
		noted->count ? inventory_find(inventory, noted->items[0]) : NULL;

	return first && !first->pf;
}

static bool recognise(void *context, struct allocation *draft)
{
	struct search *search = context;
	const struct recovery *in = search->in;
	const struct pool_config *config = config_of(in, draft->resource);
	const struct allocation *sibling =
		allocations_find(search->table, draft->resource, draft->ids.items[0]);
	const char *rundir = rundir_path(in->rundirs, draft->resource, &draft->ids, &draft->arena);
	bool has_rundir = file_exists(AT_FDCWD, rundir);

	/* Other plugins can hold thousands of IDs, and those of one resource are all alike. */
	if (!config && !has_rundir && !inventory_find(in->inventory, draft->ids.items[0]))
		return false;

	const struct strings noted = rundir_noted_functions(rundir, &draft->arena);

	draft->kind = UNIT_FIXED;
	if (add_by_address(in->inventory, draft)) {
		for (size_t i = 0, count = draft->function_count; config && i < count; i++)
			add_partners(search, &noted, draft, i);
		return true;
	}
	if (sibling)
		draft->kind = sibling->kind;
	else if ((config && config->mode == POOL_SHARED && !noted.count) ||
		 lists_pf(in->inventory, &noted))
		draft->kind = UNIT_SHARE;
	else if (!noted.count && (has_rundir || (config && config->allocation == ALLOCATION_GPU)))
		draft->kind = UNIT_SLOT;

	draft->binds_late = draft->kind == UNIT_SLOT;
	if (draft->binds_late)
		add_published(search, draft);
	else
		add_noted(search, &noted, draft);
	return true;
}

static void assume(void *context, struct allocation *row)
{
	const struct search *search = context;
	const struct pool *pool = pools_find(search->in->pools, row->resource);

	if (pool)
		pool_fill_allocation(pool, row);
}

/* Returns the pool of the devices that have this CDI device, and adds their IDs. Or NULL. */
static const struct pool *add_claimed_ids(const struct recovery *in, const struct claim_use *use,
					  const struct prepared_device *first,
					  struct allocation *draft)
{
	const struct pool *pool = dra_find_pool(in->pools, in->node_name, first->pool);

	for (const struct prepared_device *each = first; pool && each < use->ours + use->our_count;
	     each++) {
		const struct unit *unit = dra_find_unit(pool, each->device);

		if (unit && str_eq(each->cdi_device, first->cdi_device) &&
		    str_eq(each->pool, first->pool) && !strings_have(&draft->ids, unit->id))
			strings_add(&draft->arena, &draft->ids, unit->id);
	}
	return draft->ids.count ? pool : NULL;
}

/* Unprepare removes the CDI spec, so a report that is older than that brings no claim back. */
static bool recover_claim(struct search *search, struct allocations *table,
			  const struct claim_use *use, const struct prepared_device *device,
			  struct allocation *draft)
{
	const struct pool *pool = cdi_slots_defined(draft->cdi_name)
					  ? add_claimed_ids(search->in, use, device, draft)
					  : NULL;

	if (!pool)
		return false;

	const struct unit *unit = pool_unit(pool, draft->ids.items[0]);

	draft->resource = pool->config->resource_name;
	draft->kind = unit->kind;
	draft->binds_late = unit_binds_late(pool, unit);
	draft->needs_interfaces = pool->config->multus_networks.count;
	strings_sort(&draft->ids);

	const struct strings noted = rundir_noted_functions(
		rundir_path(search->in->rundirs, draft->resource, &draft->ids, &draft->arena),
		&draft->arena);

	if (draft->kind == UNIT_SLOT)
		add_published(search, draft);
	else if (draft->kind == UNIT_SHARE)
		add_noted(search, &noted, draft);
	pool_fill_allocation(pool, allocations_add(table, draft));
	log_warning("the ledger lacks claim %s/%s, which a pod holds; keeping its devices for it",
		    use->pod_namespace, use->claim);
	return true;
}

static bool recover_claims(struct search *search, struct allocations *table)
{
	const struct assignments *report = search->report;
	struct map known = { 0 };
	bool changed = false;

	if (!report->claim_use_count || !search->in->node_name)
		return false;
	for_each(row, table->rows, table->count) {
		if ((*row)->cdi_name)
			map_add(&search->arena, &known, (*row)->cdi_name, 0);
	}
	for_each(use, report->claim_uses, report->claim_use_count) {
		for_each(device, use->ours, use->our_count) {
			/* PodResources does not show the request. */
			struct allocation draft = {
				.claim = { .namespace = use->pod_namespace,
					   .name = use->claim,
					   .request = "unknown" },
				.pod_namespace = use->pod_namespace,
			};

			if (cdi_claim_parse(device->cdi_device, &draft.arena, &draft.cdi_name,
					    &draft.claim.uid) &&
			    map_add(&search->arena, &known, draft.cdi_name, 0))
				changed |= recover_claim(search, table, use, device, &draft);
			drop_arena(&draft.arena);
		}
	}
	return changed;
}

bool recover_allocations(const struct recovery *recovery, struct allocations *table,
			 const struct assignments *report)
{
	struct search search = { .in = recovery, .table = table, .report = report };
	bool changed = allocations_adopt(table, report,
					 &(const struct adoption){ recognise, assume, &search });

	changed |= recover_claims(&search, table);
	drop_arena(&search.arena);
	return changed;
}
