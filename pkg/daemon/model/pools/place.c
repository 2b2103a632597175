#include "pkg/daemon/model/pools/place.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "pkg/daemon/model/rails/distance.h"

struct placing {
	const struct placement *job;
	struct allocation *row;
	struct arena *arena;
	const struct gpu **gpus; /* in address order */
	size_t gpu_count;
	const char *unplaced; /* why a GPU of the container's is not among them, or NULL */
	bool *taken;          /* for each member */
	bool *mine;           /* likewise: taken by this container */
};

/* Many plugins number their devices, so a bare index is a GPU only under a name that says so. */
static bool may_name_gpus(const struct placement *job, const char *resource, const char *id)
{
	size_t digits = strspn(id, "0123456789");
	bool is_index = digits && (!id[digits] || str_after(id + digits, "::"));

	return !pools_find(job->pools, resource) && (!is_index || strcasestr(resource, "gpu"));
}

static bool is_of_container(const struct assignment *assignment, const struct allocation *row)
{
	return row->listed && assignment->source == SOURCE_LISTED &&
	       str_eq(assignment->pod_name, row->pod_name) &&
	       str_eq(assignment->pod_namespace, row->pod_namespace) &&
	       str_eq(assignment->container, row->container);
}

static const struct gpu *gpu_of(struct placing *placing, const struct assignment *assignment,
				const char *id)
{
	const struct placement *job = placing->job;

	if (!assignment->dynamic)
		return may_name_gpus(job, assignment->resource, id)
			       ? inventory_find_gpu(job->inventory, id)
			       : NULL;

	const struct gpu *gpu = inventory_find_dra_gpu(job->inventory, assignment->resource, id);

	if (!gpu && strcasestr(assignment->resource, "gpu"))
		placing->unplaced =
			arena_printf(placing->arena,
				     "device %s of the DRA driver %s is none of this node's GPUs",
				     id, assignment->resource);
	return gpu;
}

static void find_gpus(struct placing *placing)
{
	const struct inventory *inventory = placing->job->inventory;
	const struct assignments *report = placing->job->report;
	bool *held = arena_new(placing->arena, bool, inventory->gpu_count);

	for_each(assignment, report->items, report->count) {
		for (size_t i = 0;
		     i < assignment->ids.count && is_of_container(assignment, placing->row); i++) {
			const struct gpu *gpu =
				gpu_of(placing, assignment, assignment->ids.items[i]);

			if (gpu)
				held[gpu - inventory->gpus] = true;
		}
	}
	for (size_t i = 0; i < inventory->gpu_count; i++) {
		if (held[i])
			*arena_push(placing->arena, placing->gpus, placing->gpu_count) =
				&inventory->gpus[i];
	}
}

static void find_taken(struct placing *placing)
{
	const struct allocations *table = placing->job->allocations;
	const struct pool *pool = placing->job->pool;

	placing->taken = arena_new(placing->arena, bool, pool->member_count);
	placing->mine = arena_new(placing->arena, bool, pool->member_count);
	for (size_t i = 0; pool_is_exclusive(pool) && i < pool->member_count; i++) {
		const char *id = pool->members[i].id;

		placing->taken[i] =
			allocations_holder(table, id) || strings_have(&table->attached, id);
		placing->mine[i] = allocation_function(placing->row, id);
	}
}

/* How many functions beside this one, on its rail or PF, have the flag. */
static size_t count_beside(const struct pool *pool, const struct member *member, const bool *flags)
{
	size_t count = 0;

	for (size_t i = 0; i < pool->member_count; i++) {
		const struct member *other = &pool->members[i];

		count += flags[i] && other->rail == member->rail &&
			 other->function->pf == member->function->pf;
	}
	return count;
}

/* How a function's rail stands to a GPU. The best first. */
enum fit { FIT_OWN, FIT_GUESSED, FIT_OTHER };

static enum fit fit_of(const struct member *member, const struct gpu *gpu)
{
	if (!rail_serves(member->rail, gpu))
		return FIT_OTHER;
	return rail_guess(member->rail, gpu) ? FIT_GUESSED : FIT_OWN;
}

struct candidate {
	const struct member *member; /* NULL if nothing is free */
	size_t cost[4];              /* the first that differs decides */
};

static bool is_cheaper(const size_t *a, const size_t *b, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (a[i] != b[i])
			return a[i] < b[i];
	}
	return false;
}

/* The best free function for a GPU, or for no GPU the one that spreads best. */
static struct candidate best_for(const struct placing *placing, const struct gpu *gpu)
{
	const struct pool *pool = placing->job->pool;
	const struct topology *topology = placing->job->rails->topology;
	const struct member *last = NULL;
	struct candidate best = { 0 };

	for (size_t i = 0; i < pool->member_count; i++) {
		const struct member *member = &pool->members[i];
		const struct function *pf = member->function->pf;

		if (placing->taken[i] || member->fault != FAULT_NONE ||
		    (last && pf && last->function->pf == pf))
			continue;
		last = member;

		/* A GPU's own rails take turns, however near each is. */
		const enum fit fit = gpu ? fit_of(member, gpu) : FIT_OWN;
		const int farness =
			fit == FIT_OTHER ? INT_MAX - gpu_nearness(topology, gpu, member->function)
					 : 0;
		const struct candidate next = {
			member,
			{
				fit,
				(size_t)farness,
				count_beside(pool, member, placing->mine),
				count_beside(pool, member, placing->taken),
			},
		};

		if (!best.member || is_cheaper(next.cost, best.cost, ARRAY_SIZE(next.cost)))
			best = next;
	}
	return best;
}

/* Why a rail gives nothing. */
static const char *state_of(const struct pool *pool, const struct rail *rail)
{
	const char *state = "is not in the pool";

	for_each(member, pool->members, pool->member_count) {
		if (member->rail != rail)
			continue;
		if (member->fault == FAULT_NONE)
			return "is full";
		state = member->fault == FAULT_RESIZING ? "is being resized" : "is down";
	}
	return state;
}

static const char *why_off_rail(const struct placing *placing, const struct gpu *gpu)
{
	const struct rails *rails = placing->job->rails;
	struct strings states = { 0 };

	for_each(rail, rails->items, rails->count) {
		if (!rail_serves(rail, gpu))
			continue;

		const char *owner =
			states.count ? ""
				     : arena_printf(placing->arena, " of GPU %s", gpu->pci_address);

		strings_add(placing->arena, &states,
			    arena_printf(placing->arena, "rail %s%s %s", rail->name, owner,
					 state_of(placing->job->pool, rail)));
	}
	if (!states.count)
		return arena_printf(placing->arena, "GPU %s has no rail", gpu->pci_address);
	return strings_join(placing->arena, &states, ", ");
}

static void record(struct placing *placing, const char *slot, const struct member *member,
		   const struct gpu *gpu, const char *note)
{
	const struct placement *job = placing->job;

	size_t at = (size_t)(member - job->pool->members);

	placing->taken[at] = pool_is_exclusive(job->pool);
	placing->mine[at] = true;
	allocation_add_function(placing->row,
				&(const struct held_function){ .id = member->id,
							       .unit = slot,
							       .wants_rdma = true,
							       .gpu = gpu ? gpu->pci_address : NULL,
							       .note = note });
}

/* member is NULL if nothing is free. */
static int bind_member(struct placing *placing, const char *slot, const struct member *member,
		       const struct gpu *gpu, struct error *err)
{
	const struct pool_config *config = placing->job->pool->config;
	const char *guess = member && gpu ? rail_guess(member->rail, gpu) : NULL;
	const char *note = gpu ? NULL : str_or(placing->unplaced, NOTE_NO_GPU);

	if (guess && config->strict)
		return error_set(err, -EAGAIN, "%s, and %s is \"strict\"; " GUESS_FIX, guess,
				 config->resource_name);
	if (guess)
		note = arena_printf(placing->arena, "%s; " GUESS_FIX, guess);
	else if (gpu && !(member && rail_serves(member->rail, gpu)))
		note = why_off_rail(placing, gpu);
	if (gpu && note && config->strict)
		return error_set(err, -EAGAIN, "%s, and %s is \"strict\"", note,
				 config->resource_name);
	if (!member)
		return error_set(err, -EAGAIN, "%s has no healthy device free now",
				 config->resource_name);
	record(placing, slot, member, gpu, note);
	return 0;
}

static int bind_nearest(struct placing *placing, const char *slot, const struct gpu *gpu,
			struct error *err)
{
	return bind_member(placing, slot, best_for(placing, gpu).member, gpu, err);
}

/*
 * A GPU that has no function yet, else one with a rail that the container does not use yet, else
 * the one with the fewest functions; among those, one whose rail can serve it.
 */
static size_t neediest_gpu(const struct placing *placing, const size_t *served, bool *aligned)
{
	size_t best = 0, best_cost[5] = { SIZE_MAX };

	for (size_t i = 0; i < placing->gpu_count; i++) {
		struct candidate candidate = best_for(placing, placing->gpus[i]);
		const bool off_rail = !candidate.member || candidate.cost[0] == FIT_OTHER;
		const size_t on_that_rail = candidate.cost[2];
		const size_t cost[] = { served[i] > 0, off_rail || on_that_rail, served[i],
					off_rail, on_that_rail };

		if (is_cheaper(cost, best_cost, ARRAY_SIZE(cost))) {
			memcpy(best_cost, cost, sizeof(cost));
			best = i;
			*aligned = !off_rail;
		}
	}
	return best;
}

static int place_functions(struct placing *placing, const struct strings *slots, struct error *err)
{
	size_t *served = arena_new(placing->arena, size_t, placing->gpu_count);
	const struct gpu **gpus = arena_new(placing->arena, const struct gpu *, slots->count);
	bool *done = arena_new(placing->arena, bool, slots->count);

	/* Aligned choices go first, so that a fallback never takes another GPU's last VF. */
	for (size_t i = 0; placing->gpu_count && i < slots->count; i++) {
		size_t gpu = neediest_gpu(placing, served, &done[i]);

		served[gpu]++;
		gpus[i] = placing->gpus[gpu];
		if (done[i] && bind_nearest(placing, slots->items[i], gpus[i], err) < 0)
			return err->code;
	}
	for (size_t i = 0; i < slots->count; i++) {
		if (!done[i] && bind_nearest(placing, slots->items[i], gpus[i], err) < 0)
			return err->code;
	}
	return 0;
}

/* Every working PF of the GPU's rails, or if there is none the nearest other. */
static int share_with(struct placing *placing, const struct gpu *gpu, struct error *err)
{
	const struct pool *pool = placing->job->pool;
	const size_t before = placing->row->function_count;

	for_each(member, pool->members, pool->member_count) {
		if (member->fault == FAULT_NONE && rail_serves(member->rail, gpu) &&
		    bind_member(placing, NULL, member, gpu, err) < 0)
			return err->code;
	}
	return placing->row->function_count > before ? 0 : bind_nearest(placing, NULL, gpu, err);
}

/* A share gives the PFs of every GPU, or with no GPU every PF. */
static int place_share(struct placing *placing, struct error *err)
{
	const struct pool *pool = placing->job->pool;

	for (size_t i = 0; i < placing->gpu_count; i++) {
		if (share_with(placing, placing->gpus[i], err) < 0)
			return err->code;
	}
	for (size_t i = 0; !placing->gpu_count && i < pool->member_count; i++)
		record(placing, NULL, &pool->members[i], NULL,
		       str_or(placing->unplaced, NOTE_NO_GPU));
	return 0;
}

int pool_place(const struct placement *placement, struct allocation *row, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct placing placing = { .job = placement, .row = row, .arena = &arena };
	size_t before = row->function_count;
	struct strings unbound = { 0 };

	for_each(slot, row->ids.items, row->ids.count) {
		if (!allocation_function_of(row, *slot))
			strings_add(&arena, &unbound, *slot);
	}
	if (!unbound.count)
		return 0;
	find_gpus(&placing);
	if (placing.unplaced && placement->pool->config->strict)
		return error_set(err, -EAGAIN, "%s, and %s is \"strict\"", placing.unplaced,
				 row->resource);
	find_taken(&placing);

	int rc = allocation_is_exclusive(row) ? place_functions(&placing, &unbound, err)
					      : place_share(&placing, err);

	if (rc < 0)
		row->function_count = before;
	return rc;
}

const char *binding_misalignment(const struct held_function *held, const struct rail *rail)
{
	if (held->note || !held->gpu)
		return held->note;
	for (size_t i = 0; rail && i < rail->gpu_count; i++) {
		if (str_eq(rail->gpus[i]->pci_address, held->gpu))
			return rail_guess(rail, rail->gpus[i]);
	}
	return "its rail is no longer one of that GPU's";
}
