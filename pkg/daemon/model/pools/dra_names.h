/* What pools and units are called in ResourceSlices and in claims. No name may ever change. */
#pragma once

#include "pkg/common/kubelet_claims.h"
#include "pkg/daemon/model/pools/pools.h"

/*
 * "node1/nvidia.com/sriovlegacy", in the arena. A name that is no DNS name is made one and gets a
 * hash as one more part: "node1/nvidia.com/sriovlegacy-12/<hash>".
 */
const char *dra_pool_name(const char *node, const char *resource, struct arena *arena);

/* "pci-0000-18-00-2", "aux-mlx5-core-sf-4", "bundle-3", "slot-3" or "share-0", in the arena. */
const char *dra_device_name(const char *unit_id, struct arena *arena);

/* The name of a pool's slice, which sorts by index. In the arena. */
const char *dra_slice_name(const char *node, const char *resource, size_t index,
			   struct arena *arena);

/* The way back from an allocation result, whatever the pool's "api" is now. Or NULL. */
const struct pool *dra_find_pool(const struct pools *pools, const char *node, const char *name);
const struct unit *dra_find_unit(const struct pool *pool, const char *device);
