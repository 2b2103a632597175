/* What a ResourceSlice says of a unit. None of it changes when the unit enters a pod. No I/O. */
#pragma once

#include "pkg/base/json.h"
#include "pkg/daemon/model/pools/pools.h"

struct attributes;

/* Describes the units of a pool, which it borrows. The caller frees it. */
struct attributes *attributes_new(const struct pool *pool);

/* A new object: the "attributes" of the unit's device. */
json_t *attributes_json(const struct attributes *attributes, const struct unit *unit);

/* Adds all that to a hash, at a small part of the cost. */
uint64_t attributes_hash(const struct attributes *attributes, const struct unit *unit,
			 uint64_t hash);
