/* Follows what other DRA drivers publish of this node's devices, which tells what GPU each is. */
#pragma once

#include "pkg/base/json.h"
#include "pkg/daemon/state.h"

void gpu_slices_init(struct daemon *daemon);

/* For each new view, and once a second. The slices are watched only while a pool binds late. */
void gpu_slices_poll(struct daemon *daemon);

/* Whether the API server's first answer is still to come. */
bool gpu_slices_awaited(const struct daemon *daemon);

/* For struct gpu_lookup. */
const json_t *gpu_slices_names(const struct daemon *daemon);
