/*
 * Finds the GPUs that go with a claim while it is being prepared.
 *
 * The kubelet calls a pod's DRA drivers one after another, in random order, so the GPUs' driver may
 * not have answered yet and cannot be waited for. But PodResources already names each container's
 * claims and its devices from device plugins, and the API server has what each claim was given.
 */
#pragma once

#include "pkg/daemon/model/pools/pod_devices.h"
#include "pkg/daemon/state.h"

/* pod is lent, and NULL if err->code is set. */
typedef void claim_gpus_found(void *context, const struct pod_devices *pod,
			      const struct error *err);

/* Keeps a reference to the ResourceClaim. found is called once, later, and within 20 s. */
void claim_gpus_find(struct daemon *daemon, json_t *claim, claim_gpus_found *found, void *context);
