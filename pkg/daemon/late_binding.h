/*
 * Late binding, for "allocation": "gpu".
 *
 * The kubelet allocates a container's resources in random order, so at Allocate its GPUs may not be
 * chosen yet. The pool therefore offers slots, and Allocate answers with the name of a CDI device
 * that nothing defines so far. By the time the CNI or PreStartContainer asks, PodResources shows
 * the GPUs. Then a function beside each is chosen and recorded, and the CDI spec is written. The
 * runtime resolves the name when it creates the container, and refuses to while there is no spec.
 *
 * A DRA claim's slots are bound at Prepare instead: see claim_gpus.h.
 */
#pragma once

#include "pkg/daemon/model/pools/pod_devices.h"
#include "pkg/daemon/state.h"

/*
 * Gives functions to the row's slots and writes its spec, unless that has been done or the row does
 * not bind late. The report says which GPUs the container has. May replace the view.
 */
int late_bind(struct daemon *daemon, struct allocation *row, const struct assignments *report,
	      struct error *err);

/*
 * Gives functions to the slots of a claim's row, which is of that request, unless it has them or
 * does not bind late. The caller stores the row and publishes. strict is the claim's own setting.
 */
int late_bind_claim(struct daemon *daemon, struct allocation *row, const struct pod_devices *pod,
		    const char *request, bool strict, struct error *err);
