/* The working state of rails_compute. Private to this package. */
#pragma once

#include "pkg/daemon/model/rails/distance.h"

/* A function that could be a rail. */
struct candidate {
	const struct function *function;
	const struct rail_memory *memory; /* NULL unless it has been a rail */
	int card_functions;
	int port;
	int seen_mbps;     /* the best rate that this port has shown, or 0 */
	int expected_mbps; /* the same, or what ports like it show; 0 if nothing says */
	int reach;         /* how many GPUs have a NIC of this model among their nearest */
	bool claimed;      /* a group of GPUs has considered it */
	bool chosen;
	const struct gpu
		*first_gpu; /* of the GPUs that it was chosen for; its name follows from it */
	struct plane plane;
	struct rail rail; /* that it is, or is the first plane of */
};

struct candidates {
	struct candidate **items; /* in address order */
	size_t count;
};

struct gpus {
	const struct gpu **items; /* in address order */
	size_t count;
};

/* GPUs that have the same nearest NICs. */
struct group {
	struct gpus gpus;
	struct candidates nearest;
	int nearness;
	struct candidates contenders; /* the fastest of them that no nearer group has claimed */
	const char *doubt;            /* why the speeds could not be compared, or NULL */
};

struct groups {
	struct group *items; /* nearest first */
	size_t count;
};

struct discovery {
	const struct rail_inputs *inputs;
	struct arena *arena; /* the result's */
	struct arena scratch;
};

/* nics.c */

/* memory may be NULL. port is 0 to have one chosen. */
struct candidate *nic_new(struct discovery *discovery, const struct function *function,
			  const struct rail_memory *memory, int port);

/* Every function that discovery may choose. */
struct candidates nics_collect(struct discovery *discovery);

bool nic_same_model(const struct candidate *a, const struct candidate *b);

/* The same port of the same model. */
bool nic_is_twin(const struct candidate *a, const struct candidate *b);

/* What the ledger recalls of a rail that discovery found, rather than one that a config listed. */
bool memory_is_found(const struct rail_memory *memory);

static inline void nics_add(struct discovery *discovery, struct candidates *list,
			    struct candidate *nic)
{
	*arena_push(&discovery->scratch, list->items, list->count) = nic;
}

static inline void gpus_add(struct discovery *discovery, struct gpus *list, const struct gpu *gpu)
{
	*arena_push(&discovery->scratch, list->items, list->count) = gpu;
}

/* pairing.c */

typedef int nearness_fn(const struct topology *topology, const struct gpu *gpu,
			const struct function *function);

struct groups groups_form(struct discovery *discovery, const struct gpus *gpus,
			  const struct candidates *nics, nearness_fn *nearness);

/* Gives every GPU a rail and every rail a GPU, both in order. */
void pair_in_order(struct discovery *discovery, const struct gpus *gpus,
		   const struct candidates *rails);

/*
 * Gives GPUs, the nearest first, those of their nearest rails that have no GPU yet. rivals are the
 * rails and the NICs that could have been chosen instead. Returns the GPUs that got none.
 */
struct gpus pair_by_nearness(struct discovery *discovery, const struct gpus *gpus,
			     const struct candidates *rails, const struct candidates *rivals);

/* Gives each GPU its nearest rail, and of several the one that has the fewest GPUs. */
void pair_with_nearest(struct discovery *discovery, const struct gpus *gpus,
		       const struct candidates *rails);

/* Says on each of the rails that the GPUs are equally near to all the rivals. */
void note_tie(struct discovery *discovery, const struct gpus *gpus, const struct candidates *rivals,
	      const struct candidates *rails);

/* Marks each pair among these as a guess, for this reason, unless the two share a switch. */
void note_guesses(struct discovery *discovery, const struct gpus *gpus,
		  const struct candidates *rails, const char *reason);

void rail_add_gpu(struct discovery *discovery, struct rail *rail, const struct gpu *gpu);

/* choose.c: marks the NICs that are rails. Returns the GPUs that have none of their own. */
struct gpus choose_rails(struct discovery *discovery, const struct candidates *nics,
			 const struct candidates *absent);

/* found.c and listed.c */

void rails_discover(struct discovery *discovery, struct rails *out);
int rails_from_list(struct discovery *discovery, struct rails *out, struct error *err);
