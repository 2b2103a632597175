/*
 * Tells the CNI, without the daemon, whether a pod has a DRA claim on a pool with a network. The
 * kubelet stores a claim's pods and devices before it makes a sandbox, also for a claim's second
 * pod, of which the daemon is never told.
 */
#pragma once

#include "pkg/base/json.h"

#define DRA_DRIVER "rdma.internal"

/* Adds a pool, by its name in ResourceSlices, to the content of the daemon's networks.json. */
void kubelet_claims_publish(json_t *networks, const char *kubelet_root, const char *dra_pool);

/* Returns 1 or 0. It gives 0 at once on a node with no such pool. */
int kubelet_claims_need_network(const json_t *networks, const char *pod_uid, struct error *err);
