/* How near a NIC is to a GPU, more finely than enum distance says. */
#pragma once

#include <string.h>

#include "pkg/daemon/model/rails/rails.h"

/*
 * Larger is nearer. Of two NICs below switches, the one that shares more bridges is nearer, and of
 * two on other NUMA nodes the one at the smaller distance.
 */
int gpu_nearness(const struct topology *topology, const struct gpu *gpu,
		 const struct function *function);

/*
 * The same on a scale of its own, by the network function's place alone: without Data Direct and
 * NUMA distances. Rails are chosen and named by this, so that their names are equal on nodes where
 * those two can be read and on nodes where they cannot.
 */
int gpu_tree_nearness(const struct topology *topology, const struct gpu *gpu,
		      const struct function *function);

/* The least that it gives for two devices that share a bridge. */
enum { TREE_NEARNESS_SWITCH = DISTANCE_SYS - DISTANCE_PHB + 1 };

/* The DMA function of the function's card, if that is on the GPU's switch; or NULL. */
const struct dma_function *gpu_data_direct(const struct gpu *gpu, const struct function *function);

/* The length of what two paths in sysfs have in common, in whole components. */
size_t shared_path_len(const char *a, const char *b);
