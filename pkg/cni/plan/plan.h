/* Which links a call attaches, with what settings. Nothing here looks at the host. */
#pragma once

#include "pkg/cni/netconf/network.h"
#include "pkg/common/cni_socket/answer.h"
#include "pkg/common/journal/record.h"

struct plan_link {
	const struct network *network;
	const char *claimed_name; /* the "interfaceName" of its DRA claim, or NULL */
	const char *network_name; /* as IPAM knows it */
	const char *ifname;
	enum attach attach; /* ATTACH_AUTO stands for a child of either kind */

	/* Its rail's, with the one selector that counts. device_id is a function's ID, or NULL. */
	struct link_settings settings;
	bool source_routing;
	bool takes_runtime_config; /* the addresses that the pod asked for are for this link */
	bool spare;                /* as in struct record_link */
	const struct unit_device *resolved; /* what the daemon said of it, or NULL */
};

struct plan {
	struct plan_link *links;
	size_t link_count;
	struct strings resource_names;
	bool whole_pod; /* "attach": "pod" */
};

static inline bool plan_link_is_child(const struct plan_link *link)
{
	return link->attach == ATTACH_AUTO || link->attach == ATTACH_MACVLAN ||
	       link->attach == ATTACH_IPVLAN || link->attach == ATTACH_IPOIB;
}

/* True if the attachment must fail when the RDMA device cannot move into the pod. */
static inline bool plan_link_demands_rdma_move(const struct plan_link *link)
{
	return link->attach == ATTACH_RDMA || link->settings.rdma_isolation;
}

/* True if a dead InfiniBand link is an error. The plugins that we replace never look. */
static inline bool plan_link_needs_fabric(const struct plan_link *link)
{
	return link->network->persona == PERSONA_OWN && link_settings_wait_seconds(&link->settings);
}

/* The top level's deviceID, or else its pciBusID; or NULL. */
const char *plan_device_id(const struct network *network);

/* True if the config itself names a device or a master. */
bool plan_has_selector(const struct network *network);

/* True if the config names one function of several that may be meant, which the daemon knows. */
bool plan_needs_other_units(const struct network *network);

/* True if the daemon has something to add to the config. */
bool plan_wants_daemon(const struct network *network);

/*
 * Plans from the config alone. pf_netdev is the PF's link if the top level's device is a VF, and
 * picks the rail that has it as master. A config that does not say enough gives -ENODATA.
 */
int plan_from_config(const struct request *request, const struct network *network,
		     const char *pf_netdev, struct arena *arena, struct plan *out,
		     struct error *err);

int plan_from_answer(const struct request *request, const struct network *network,
		     const struct answer *answer, struct arena *arena, struct plan *out,
		     struct error *err);

/* Plans each unit with its pool's own network. */
int plan_whole_pod(const struct answer *answer, struct arena *arena, struct plan *out,
		   struct error *err);

/* The name of a further rail's interface. plane may be UNSET. */
const char *plan_rail_ifname(const char *first_ifname, const char *rail, int plane,
			     struct arena *arena);
