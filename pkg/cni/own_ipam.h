/* Our own IPAM's part in the verbs. Each returns 0, or the result of call_fail. */
#pragma once

#include "pkg/cni/call.h"
#include "pkg/cni/ipam/allocator.h"
#include "pkg/cni/ipam/lease.h"
#include "pkg/cni/ipam/node.h"

/* It lives in the call's arena. */
struct own_ipam {
	const struct plan *plan;
	struct ipam_config *configs; /* for each link; zeroed unless its IPAM is ours */
	struct node node;
	struct allocator allocator;
};

/* Checks every "ipam" of the plan's networks, and finds this node's blocks. It changes nothing. */
int own_ipam_plan(struct call *call, const struct plan *plan, struct own_ipam *out);

/* Leases the addresses, after undoing orphans that are in the way. Write the record first. */
int own_ipam_take(struct call *call, struct own_ipam *own, const struct record *record);

/* What a link was given. It is empty unless its IPAM has our "ranges". */
struct lease own_ipam_lease(const struct own_ipam *own, size_t position, struct arena *arena);

/* For CHECK: the attachment still holds the addresses that it took. */
int own_ipam_check(struct call *call, const struct record *record);

/* For STATUS: the config is sound, and the daemon has stored what its ranges need. */
int own_ipam_status(struct call *call);
