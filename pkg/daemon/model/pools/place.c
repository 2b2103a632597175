#include "pkg/daemon/model/pools/place.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "pkg/daemon/model/rails/distance.h"

/* How a function's rail stands to a GPU. The best first. */
enum fit { FIT_OWN, FIT_GUESSED, FIT_OTHER };

struct reach {
	enum fit fit;
	size_t farness; /* 0 on a GPU's own rails, which take turns however near each is */
};

/* The strands that begin on one PF, which are all alike to a GPU. */
struct lane {
	const struct member *sample;
	const struct member **free;
	size_t free_count;
	size_t next;         /* in free */
	size_t taken;        /* by anyone */
	size_t mine;         /* by this container, or by the other requests of this pod */
	struct reach *reach; /* for each GPU */
};

/* A GPU of the container's, and how many functions it has. */
struct need {
	const struct gpu *gpu;
	size_t from_row;
	size_t from_pod; /* with the pod's other requests */
};

struct placing {
	const struct placement *job;
	struct allocation *row;
	struct arena *arena;
	struct need *needs;
	size_t need_count;
	struct lane *lanes;
	size_t lane_count;
};

static const struct function *pf_of(const struct member *member)
{
	return member->function->pf ? member->function->pf : member->function;
}

static struct reach reach_of(const struct placing *placing, const struct member *member,
			     const struct gpu *gpu)
{
	if (rail_serves(member->rail, gpu))
		return (struct reach){ rail_guess(member->rail, gpu) ? FIT_GUESSED : FIT_OWN, 0 };

	const int nearness = gpu_nearness(placing->job->rails->topology, gpu, member->function);

	return (struct reach){ FIT_OTHER, (size_t)(INT_MAX - nearness) };
}

static struct lane *lane_of(struct placing *placing, const struct member *member)
{
	for (size_t i = placing->lane_count; i--;) {
		const struct member *sample = placing->lanes[i].sample;

		if (sample->rail == member->rail && pf_of(sample) == pf_of(member))
			return &placing->lanes[i];
	}

	struct lane *lane = arena_push(placing->arena, placing->lanes, placing->lane_count);

	lane->sample = member;
	lane->reach = arena_new(placing->arena, struct reach, placing->need_count);
	for (size_t i = 0; i < placing->need_count; i++)
		lane->reach[i] = reach_of(placing, member, placing->needs[i].gpu);
	return lane;
}

/* A container's NICs can come from several requests and claims, which are bound one by one. */
static bool is_same_pods_claim(const struct allocation *row, const struct allocation *other)
{
	return allocation_is_claim(row) && allocation_is_claim(other) &&
	       !allocation_is_released(other) && row->pod_uid &&
	       str_eq(row->pod_uid, other->pod_uid);
}

static bool is_taken(const struct holders *holders, const struct member *first)
{
	for_each(member, first, strand_size(first)) {
		if (holders_find(holders, member->id) ||
		    map_find(&holders->table->attached, member->id))
			return true;
	}
	return false;
}

static void note_if_mine(struct placing *placing, struct lane *lane, const struct member *member,
			 const struct allocation *holder)
{
	const struct held_function *held = allocation_function(placing->row, member->id);
	const bool is_rows = held;

	if (!held && holder && is_same_pods_claim(placing->row, holder))
		held = allocation_function(holder, member->id);
	if (!held)
		return;
	lane->mine++;
	for_each(need, placing->needs, placing->need_count) {
		const bool serves = str_eq(need->gpu->pci_address, held->gpu);

		need->from_pod += serves;
		need->from_row += serves && is_rows;
	}
}

static void survey(struct placing *placing)
{
	const struct gpu_set *gpus = &placing->job->gpus;
	const struct pool *pool = placing->job->pool;
	const struct holders holders =
		allocations_holders(placing->job->allocations, placing->arena);

	for_each(gpu, gpus->items, gpus->count)
		arena_push(placing->arena, placing->needs, placing->need_count)->gpu = *gpu;
	for_each(member, pool->members, pool->member_count) {
		if (!member_leads(member))
			continue;

		struct lane *lane = lane_of(placing, member);

		if (pool_is_exclusive(pool) && is_taken(&holders, member)) {
			lane->taken++;
			note_if_mine(placing, lane, member, holders_find(&holders, member->id));
		} else if (!strand_culprit(member)) {
			*arena_push(placing->arena, lane->free, lane->free_count) = member;
		}
	}
}

struct candidate {
	struct lane *lane; /* NULL if nothing is free */
	size_t cost[4];    /* the first that differs decides */
};

static bool is_cheaper(const size_t *a, const size_t *b, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (a[i] != b[i])
			return a[i] < b[i];
	}
	return false;
}

/* Where the best free function for a GPU is, or for no GPU the one that spreads best. */
static struct candidate best_for(const struct placing *placing, const struct need *need)
{
	struct candidate best = { 0 };

	for_each(lane, placing->lanes, placing->lane_count) {
		const struct reach reach =
			need ? lane->reach[need - placing->needs] : (struct reach){ FIT_OWN, 0 };
		const struct candidate next = {
			lane, { reach.fit, reach.farness, lane->mine, lane->taken }
		};

		if (lane->next < lane->free_count &&
		    (!best.lane || is_cheaper(next.cost, best.cost, ARRAY_SIZE(next.cost))))
			best = next;
	}
	return best;
}

/* Why a rail gives nothing. */
static const char *state_of(const struct pool *pool, const struct rail *rail)
{
	const char *state = "is not in the pool";

	for_each(member, pool->members, pool->member_count) {
		if (member->rail != rail || !member_leads(member))
			continue;

		const struct member *culprit = strand_culprit(member);

		if (!culprit)
			return "is full";
		state = culprit->fault == FAULT_RESIZING ? "is being resized" : "is down";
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

static int refuse_strictly(const struct placing *placing, const char *why, const char *fix,
			   struct error *err)
{
	const struct pool_config *config = placing->job->pool->config;

	return error_set(err, -EAGAIN, "%s, and %s is \"strict\"%s", why,
			 config->strict ? config->resource_name : "the claim", fix);
}

static bool is_strict(const struct placing *placing)
{
	return placing->job->strict || placing->job->pool->config->strict;
}

static void record(struct placing *placing, const char *slot, const struct member *first,
		   const struct gpu *gpu, const char *note)
{
	lane_of(placing, first)->mine++;
	for_each(member, first, strand_size(first))
		allocation_add_function(placing->row, &(const struct held_function){
							      .id = member->id,
							      .unit = slot,
							      .wants_rdma = true,
							      .gpu = gpu ? gpu->pci_address : NULL,
							      .note = note });
}

/* member is NULL if nothing is free. doubt is the note of a binding that has no other. */
static int bind_member(struct placing *placing, const char *slot, const struct member *member,
		       const struct gpu *gpu, const char *doubt, struct error *err)
{
	const char *guess = member && gpu ? rail_guess(member->rail, gpu) : NULL;
	const char *note = gpu ? doubt : str_or(placing->job->gpus.unplaced, NOTE_NO_GPU);

	if (guess && is_strict(placing))
		return refuse_strictly(placing, guess, "; " GUESS_FIX, err);
	if (guess)
		note = arena_printf(placing->arena, "%s; " GUESS_FIX, guess);
	else if (gpu && !(member && rail_serves(member->rail, gpu)))
		note = why_off_rail(placing, gpu);
	if (gpu && note && is_strict(placing))
		return refuse_strictly(placing, note, "", err);
	if (!member)
		return error_set(err, -EAGAIN, "%s has no healthy device free now",
				 placing->job->pool->config->resource_name);
	record(placing, slot, member, gpu, note);
	return 0;
}

static int bind_nearest(struct placing *placing, const char *slot, const struct need *need,
			const char *doubt, struct error *err)
{
	struct lane *lane = best_for(placing, need).lane;

	if (bind_member(placing, slot, lane ? lane->free[lane->next] : NULL,
			need ? need->gpu : NULL, doubt, err) < 0)
		return err->code;
	if (lane && pool_is_exclusive(placing->job->pool)) {
		lane->next++;
		lane->taken++;
	}
	return 0;
}

/*
 * A GPU that has no function yet, else one with a rail that the container does not use yet, else
 * the one with the fewest functions; among those, one whose rail can serve it.
 */
static struct need *neediest(const struct placing *placing, bool *aligned)
{
	struct need *best = placing->needs;
	size_t best_cost[6] = { SIZE_MAX };

	for_each(need, placing->needs, placing->need_count) {
		struct candidate candidate = best_for(placing, need);
		const bool off_rail = !candidate.lane || candidate.cost[0] == FIT_OTHER;
		const size_t on_that_rail = candidate.cost[2];
		const size_t cost[] = {
			need->from_row > 0, need->from_pod > 0, off_rail || on_that_rail,
			need->from_pod,     off_rail,           on_that_rail
		};

		if (is_cheaper(cost, best_cost, ARRAY_SIZE(cost))) {
			memcpy(best_cost, cost, sizeof(cost));
			best = need;
			*aligned = !off_rail;
		}
	}
	return best;
}

/* How many slots go to the GPUs that are known. The rest are the share of those that are not. */
static size_t slots_for_known(const struct gpu_set *gpus, size_t slots)
{
	if (!gpus->count)
		return 0;

	const size_t left_over =
		slots * gpus->unplaced_count / (gpus->count + gpus->unplaced_count);

	return MAX(slots - left_over, MIN(slots, gpus->count));
}

static int place_functions(struct placing *placing, const struct strings *slots, struct error *err)
{
	const struct gpu_set *gpus = &placing->job->gpus;
	const size_t known = slots_for_known(gpus, slots->count);
	struct need **needs = arena_new(placing->arena, struct need *, slots->count);
	bool *done = arena_new(placing->arena, bool, slots->count);

	/* Where no slot is left to tell of a GPU that cannot be placed, they all do. */
	const char *doubt = str_or(gpus->doubt, known == slots->count ? gpus->unplaced : NULL);

	/* Aligned choices go first, so that a fallback never takes another GPU's last VF. */
	for (size_t i = 0; i < known; i++) {
		needs[i] = neediest(placing, &done[i]);
		needs[i]->from_row++;
		needs[i]->from_pod++;
		if (done[i] && bind_nearest(placing, slots->items[i], needs[i], doubt, err) < 0)
			return err->code;
	}
	for (size_t i = 0; i < slots->count; i++) {
		if (!done[i] && bind_nearest(placing, slots->items[i], needs[i], doubt, err) < 0)
			return err->code;
	}
	return 0;
}

/* Every working PF of the GPU's rails, or if there is none the nearest other. */
static int share_with(struct placing *placing, const struct need *need, struct error *err)
{
	const struct pool *pool = placing->job->pool;
	const char *doubt = placing->job->gpus.doubt;
	const size_t before = placing->row->function_count;

	for_each(member, pool->members, pool->member_count) {
		if (member_leads(member) && !strand_culprit(member) &&
		    rail_serves(member->rail, need->gpu) &&
		    bind_member(placing, NULL, member, need->gpu, doubt, err) < 0)
			return err->code;
	}
	return placing->row->function_count > before
		       ? 0
		       : bind_nearest(placing, NULL, need, doubt, err);
}

/* A share gives the PFs of every GPU, and all the others too unless every GPU is known. */
static int place_share(struct placing *placing, struct error *err)
{
	const struct pool *pool = placing->job->pool;
	const char *unplaced = placing->job->gpus.unplaced;

	for_each(need, placing->needs, placing->need_count) {
		if (share_with(placing, need, err) < 0)
			return err->code;
	}
	for_each(member, pool->members, pool->member_count) {
		if ((unplaced || !placing->need_count) && member_leads(member) &&
		    !allocation_function(placing->row, member->id))
			record(placing, NULL, member, NULL, str_or(unplaced, NOTE_NO_GPU));
	}
	return 0;
}

int pool_place(const struct placement *placement, struct allocation *row, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct placing placing = { .job = placement, .row = row, .arena = &arena };
	const char *unknown = str_or(placement->gpus.unplaced, placement->gpus.doubt);
	size_t before = row->function_count;
	struct strings unbound = { 0 };

	for_each(slot, row->ids.items, row->ids.count) {
		if (!allocation_function_of(row, *slot))
			strings_add(&arena, &unbound, *slot);
	}
	if (!unbound.count)
		return 0;
	if (unknown && is_strict(&placing)) {
		refuse_strictly(&placing, unknown, "", err);
		/* A claim's GPUs have been waited for already, so Prepare need not try again. */
		return err->code = allocation_is_claim(row) ? -ENXIO : -EAGAIN;
	}
	survey(&placing);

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
