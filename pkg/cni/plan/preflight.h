/* Matches a plan to the host, and notes how things are before they change. It changes nothing. */
#pragma once

#include "pkg/cni/ipam/lease.h"
#include "pkg/cni/plan/plan.h"
#include "pkg/kernel/netlink/link.h"

/* What applying needs to know of a link beyond its plan and its record. */
struct site {
	struct link link;  /* the netdev that moves, or a child's master; its index is 0 for none */
	bool made_in_pod;  /* the link was, when its RDMA device moved there */
	int inherited_mtu; /* for a network that names none, or 0 to leave it to the driver */
	int child_mode;
	bool name_taken_on_host;
	int pf_index;
	int vf_index;
	bool bridged;         /* Open vSwitch carries it, through our port or the site's own */
	struct ovs_port port; /* to add, if it has a name */
	int representor_index;
	struct vf_settings vf;   /* the new values of those that change */
	struct lease host_lease; /* with "fromHost" */
};

struct preflight {
	const struct plan *plan;
	const char *journal_dir;
	const char *ovs_socket;
	struct netns *host;
	struct netns *pod;
	bool rdma_plugin_is_ours; /* a chained "rdma" would accept that the device has moved */
	struct arena *arena;

	struct record *record; /* gets a link for each of the plan's */
	struct site *sites;
};

/*
 * Both steps refuse a plan that does not fit the host with -EINVAL or -ENODEV, a setting that the
 * link cannot have with -EOPNOTSUPP, and a device that is away with -EBUSY.
 */

/* Finds out which devices are meant, so that they can be claimed. */
int preflight_identify(struct preflight *preflight, struct error *err);

/* Reads their state. Call it with the claims held, when no other call can be changing them. */
int preflight_save_state(struct preflight *preflight, struct error *err);

/* Names a link in a message: "rail 2 (net1r2)", or "net1". */
int preflight_blame(const struct plan_link *link, struct error *err);
