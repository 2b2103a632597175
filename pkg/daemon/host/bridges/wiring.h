/* What one PF needs of Open vSwitch, and what of that is missing. Nothing here does I/O. */
#pragma once

#include "pkg/daemon/host/bridges/bridges.h"

/* Has the uplinks of all rails that balance in hardware. NVIDIA's xplane service programs it. */
#define PLANES_BRIDGE "br-xplane"

/* A type that is NULL is Open vSwitch's default for a new row, and any for an existing one. */
struct wiring {
	const char *pf_id;
	const char *uplink;
	const char *bridge; /* for the PF's representors, or NULL */
	const char *datapath_type;
	const char *interface_type;
	int mtu; /* or 0 */

	/* If set, the uplink is on PLANES_BRIDGE, and patch ports join the two bridges. */
	const char *plane_group;
	int plane;

	struct strings uplinks; /* those of all the node's PFs */
};

const struct wiring *wiring_copy(const struct wiring *wiring, struct arena *arena);

struct wanted_link {
	const char *name;
	const char *bridge;
	const char *peer; /* a patch port's; NULL for the uplink */
};

struct rewiring {
	struct strings bridges; /* to make */
	struct wanted_link *links;
	size_t link_count;
	const struct bridge_link *stale;  /* the PF's uplink under an earlier name */
	const struct bridge_link *retune; /* its uplink, with another type or MTU */
};

static inline bool rewiring_is_empty(const struct rewiring *work)
{
	return !work->bridges.count && !work->link_count && !work->stale && !work->retune;
}

/* *out is in the arena. Fails if something is in the way that the daemon will not change. */
int wiring_compare(const struct wiring *wiring, const struct bridges *bridges, struct arena *arena,
		   struct rewiring *out, struct error *err);
