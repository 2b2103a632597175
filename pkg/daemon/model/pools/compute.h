/* What each resource offers: a pure function of the snapshot, the config and the allocations. */
#pragma once

#include "pkg/daemon/model/pools/pools.h"

struct pool_inputs {
	const struct inventory *inventory;
	const struct config *config;
	const struct rails *rails;
	const struct health *health;
	const struct allocations *allocations;
	const struct pools *previous; /* only spans and configs are read */
	bool cannot_record;           /* the state directory takes no new allocation */
	bool explain;                 /* list the exclusions */
};

/* *out points into the inventory, the config and the rails, and into nothing else. */
void pools_compute(const struct pool_inputs *inputs, struct pools *out);
