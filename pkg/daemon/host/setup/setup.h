/* Changing one PF and its VFs: an ordered sequence of steps, which a worker runs. */
#pragma once

#include <stdint.h>

#include "pkg/daemon/host/bridges/wiring.h"
#include "pkg/daemon/host/inventory/inventory.h"

enum setup_step_kind {
	STEP_RESUME,      /* finish what a mark says was interrupted */
	STEP_UP,          /* raise a netdev */
	STEP_MTU,         /* set the PF's MTU */
	STEP_REMOVE_VFS,  /* remove idle VFs, so that another number can be created */
	STEP_CREATE_VFS,  /* create VFs, give them identities, and then bind their driver */
	STEP_PREPARE_VF,  /* give an existing VF its identity and its link */
	STEP_PARAM,       /* set a devlink parameter */
	STEP_ESWITCH,     /* set the eswitch mode of a PF that has no VFs */
	STEP_BRIDGE,      /* put the PF's uplink on its bridge, which is made if it is absent */
	STEP_REPRESENTOR, /* make a VF's link follow its uplink */
};

struct setup_step {
	enum setup_step_kind kind;
	const char *key;    /* the planner's name for it */
	const char *netdev; /* the one to change, or that keeps the VFs' settings; may be NULL */
	const char *vf_id;  /* NULL for a step on the PF itself */
	int number;         /* the MTU, the count of VFs, the VF's number, the mode, or 1 for up */
	bool needs_identity;
	const char *param;
	struct devlink_value value;
	const struct wiring *wiring;
	bool is_retry;

	bool ran;
	struct error *failure;
};

/* It owns all its strings, so that it can go to another thread. */
struct setup_sequence {
	struct arena arena;
	const char *pf_id;
	const char *pf_path;
	const char *pf_rdma; /* or NULL */
	enum link_type link_type;
	bool has_rdma; /* its VFs will have RDMA devices, which need identities */
	bool switchdev;
	struct strings own_resources; /* a VF that any other resource lists is left alone */
	struct setup_step *steps;
	size_t step_count;
};

struct setup_site {
	const char *host_root;
	const char *state_dir;
	const char *journal_dir;
	const char *ovs_socket;
};

/*
 * Runs the steps in order. A failed step on the PF ends the sequence, and one on a VF does only if
 * it leaves the VF unbound. It can block on firmware for minutes, and may run on any thread.
 */
void setup_run(struct setup_sequence *sequence, const struct setup_site *site);

/* The same on every boot and in every release, since subnet managers' partitions list GUIDs. */
uint64_t guid_for_vf(uint64_t pf_guid, int number);
