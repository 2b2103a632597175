/*
 * The ResourceSlices that a DRA pool should have. No I/O.
 *
 * Each unit has a place, whether or not it is on offer, and a slice is a run of places. So a unit
 * that dies or recovers changes its own slice alone.
 */
#pragma once

#include "pkg/daemon/cluster/attributes.h"

/* Kubernetes allows 128, but only 64 once a device has a taint. */
enum { SLICE_PLACES = 64 };

#define DRA_GROUP_VERSION "resource.k8s.io/v1"
#define RESOURCE_SLICES "/apis/" DRA_GROUP_VERSION "/resourceslices"

struct slice_plan {
	struct arena arena;
	const char *node;
	const char *pool_name;
	const struct pool *pool;
	struct attributes *attributes;
	struct strings places; /* the units' IDs, in the order that the scheduler tries them */
	const struct unit **offered; /* for each place its unit, or NULL */
	uint64_t layout;             /* a hash of the places */
	size_t slice_count;          /* at least 1 */
};

/* Borrows the node's name and the pool. before is that pool's last plan, or a zeroed one. */
struct slice_plan slice_plan_make(const char *node, const struct pool *pool,
				  const struct allocations *table, const struct slice_plan *before);

void drop_slice_plan(struct slice_plan *plan);

/* A new object: the "spec" of a slice. */
json_t *slice_plan_spec(const struct slice_plan *plan, size_t index, long long generation);

/* Changes when that spec does, but for its generation. */
uint64_t slice_plan_hash(const struct slice_plan *plan, size_t index);

/*
 * Whether a spec could stand in one generation with the plan's other slices: it counts as many
 * slices, and has no device whose place is elsewhere.
 */
bool slice_plan_fits(const struct slice_plan *plan, size_t index, const json_t *spec);
