/* Enters a DRA claim into the allocation table, and takes it out again. */
#pragma once

#include "pkg/daemon/model/pools/pod_devices.h"
#include "pkg/daemon/model/pools/resource_claim.h"
#include "pkg/daemon/state.h"

/* Whether claim_admit cannot do without the pod's devices, since it has slots to bind. */
bool claim_has_slots_to_bind(const struct daemon *daemon, const char *uid,
			     const struct resource_claim *claim);

/*
 * Stores a row for each request and pool of the claim, or none. Rows that the claim has already
 * are kept. -EAGAIN and -EBUSY mean that a later attempt may succeed. pod may be NULL.
 */
int claim_admit(struct daemon *daemon, const struct claim_owner *names,
		const struct resource_claim *claim, const struct pod_devices *pod,
		struct error *err);

/* The row that has the claim's device, or NULL. */
const struct allocation *claim_row_with(const struct daemon *daemon, const char *uid,
					const struct claimed_device *device);

/* Releases the claim's rows, if it has any. */
void claim_release(struct daemon *daemon, const char *uid);
