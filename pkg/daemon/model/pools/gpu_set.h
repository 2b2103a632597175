/* Which of the node's GPUs are behind the devices that a container has from others. No I/O. */
#pragma once

#include "pkg/daemon/model/pools/pod_devices.h"
#include "pkg/daemon/model/pools/pools.h"

/* It points into the inventory, and its own memory is in the arena that it was made with. */
struct gpu_set {
	const struct gpu **items; /* the first has the best right to a NIC */
	size_t count;
	size_t unplaced_count; /* devices that seem to be GPUs, but are none of the inventory's */
	const char *unplaced;  /* says so of one of them, or NULL */
	const char *doubt;     /* why some of the items may be another container's, or NULL */
};

struct gpu_lookup {
	const struct inventory *inventory;
	const struct pools *pools;
	const json_t *published; /* as gpu_names_update keeps it, or NULL */
	struct arena *arena;
};

/*
 * Notes in published, an object, what these ResourceSlices (by name) say of each device's identity.
 * A driver that has no slice keeps its entry, since the kubelet deletes them all when it starts.
 */
void gpu_names_update(json_t *published, const json_t *slices);

/* Those of the container that holds a device plugin's row. Its claims have all been prepared. */
struct gpu_set gpus_of_container(const struct gpu_lookup *lookup, const struct assignments *report,
				 const struct allocation *row);

/* Those of the containers that have a request of the claim, or if none has it, all the pod's. */
struct gpu_set gpus_of_request(const struct gpu_lookup *lookup, const struct pod_devices *pod,
			       const char *request);
