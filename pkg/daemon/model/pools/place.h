/* Chooses the functions behind a container's slots, once its GPUs are known. */
#pragma once

#include "pkg/daemon/model/pools/gpu_set.h"

#define NOTE_NO_GPU "the container has no GPU that could be placed"

struct placement {
	const struct pool *pool;
	const struct rails *rails;
	const struct allocations *allocations;
	struct gpu_set gpus;
	bool strict; /* whatever the pool says */
};

/*
 * Binds each of the row's slots that is not yet bound, or none. -EAGAIN means that nothing is free
 * now, or, if it is strict, nothing on a rail that is known to be the GPU's.
 */
int pool_place(const struct placement *placement, struct allocation *row, struct error *err);

/*
 * Why a bound function, which is on that rail now, does not count as beside its GPU; or NULL. A
 * stored binding is judged again, since it may be from a release that knew less. rail may be NULL.
 */
const char *binding_misalignment(const struct held_function *held, const struct rail *rail);
