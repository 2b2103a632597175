/* Tells each DRA claim, in status.devices, the interfaces and addresses that its pod has got. */
#pragma once

#include "pkg/daemon/cluster/api/client.h"
#include "pkg/daemon/model/allocations/holdings.h"

struct claim_status;

/* Borrows the node's name. */
struct claim_status *claim_status_start(struct api *api, const char *node);

/* Works out every claim's devices, and begins to write those that differ from the last time. */
void claim_status_update(struct claim_status *status, const struct holding_inputs *inputs);

/* To be called once a second. Repeats a write that was refused. */
void claim_status_poll(struct claim_status *status);
