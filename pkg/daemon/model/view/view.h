/* Everything that the daemon has worked out at one moment. Immutable once computed. */
#pragma once

#include "pkg/daemon/model/pools/compute.h"
#include "pkg/daemon/model/rails/condition.h"

/* A value that several views share. The last to let go frees it. Not for use across threads. */
struct shared;

struct shared *share_inventory(struct inventory *inventory);

/* Loads the config's topology file too. Takes the config, also on failure. */
int share_config(struct config *config, struct shared **out, struct error *err);

const struct inventory *shared_inventory(const struct shared *shared);
const struct config *shared_config(const struct shared *shared);

struct shared *shared_hold(struct shared *shared);
void drop_shared(struct shared **shared);

struct view {
	int refcount;
	bool cannot_record; /* as in struct pool_inputs */
	struct arena arena;
	struct shared *shared_inventory;
	struct shared *shared_config;
	const struct inventory *inventory;
	const struct config *config; /* NULL in a view that was read from the ledger */
	struct rails rails;
	struct strings degradations; /* rail_trouble of each degraded rail */
	struct pools pools;
};

struct view_inputs {
	struct shared *inventory;
	struct shared *config;
	const struct view *previous;
	const struct health *health;
	const struct allocations *allocations;
	bool cannot_record;
	bool explain;
};

/* Fails only if the config's rails do not fit the host. The caller holds *out. */
int view_compute(const struct view_inputs *inputs, struct view **out, struct error *err);

/* A view with no config, rails or pools. It takes the inventory; NULL stands for an empty one. */
struct view *view_new(struct inventory *inventory);

struct view *view_hold(struct view *view);
void drop_view(struct view **view);

/*
 * Fills into a new snapshot the names that a function had before it moved into a pod, since the
 * host shows none there.
 */
void inventory_recall(struct inventory *inventory, const struct inventory *before);

/* The VFs whose netdev has left the host. The list lives in the arena. */
struct strings functions_away(const struct inventory *inventory, struct arena *arena);

/* True for a function that leads to no network, unless the config has named it. */
bool view_ignores(const struct view *view, const struct function *function);

/* As binding_misalignment, for the rail that the function is on in this view. */
const char *view_misalignment(const struct view *view, const struct held_function *held);

enum fault plane_fault(const struct view *view, const struct health *health,
		       const struct plane *plane);

/* Why the rail can serve no pod: see struct rail_health. */
enum fault rail_fault(const struct view *view, const struct health *health,
		      const struct rail *rail);
