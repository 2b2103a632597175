/* What one ADD is about to change, and how things were before. All that undoing it needs. */
#pragma once

#include "pkg/base/json.h"
#include "pkg/kernel/netlink/netns.h"
#include "pkg/kernel/netlink/replay.h"
#include "pkg/kernel/netlink/sysctl.h"
#include "pkg/kernel/netlink/tunable.h"
#include "pkg/kernel/netlink/vf.h"

enum {
	RECORD_VERSION = 1,
	RECORD_MAX_LINKS = 32,
	RECORD_MAX_LEASES = 256, /* a record that was pieced together guesses at names */
	RECORD_MAX_BYTES = 4 * 1024 * 1024,
};

/* A port on a bridge has this owner, and its record's key as its holder. */
#define RECORD_PORT_OWNER "rdma-cni"

/* In the order of a record's life. */
enum record_state {
	RECORD_ADDING,
	RECORD_ATTACHED,
	RECORD_DELETING,
	RECORD_RELEASING, /* its links are undone, and only addresses are left */
};

enum link_role {
	ROLE_MOVED, /* a function or a host link, lent to the pod */
	ROLE_MACVLAN,
	ROLE_IPOIB,
	ROLE_RDMA, /* only the function's RDMA device; another plugin has its netdev */
	ROLE_IPVLAN,
};

/* In all of these structs, a string that does not apply is NULL. */
struct saved_netdev {
	const char *name; /* NULL if there is none to move, as under vfio-pci */
	const char *alias;
	struct strings *altnames; /* NULL if they are not known */
	struct hwaddr address;
	struct hwaddr broadcast;  /* empty if it is not known */
	struct tunables tunables; /* likewise */
	int mtu;
	uint32_t group;
	bool up;
	bool is_virtual;    /* it dies with a namespace, where an adapter's would return */
	const char *master; /* the bond, bridge or VRF that it was in */
	struct sysctls sysctls;
	struct replays replays;
	struct ip *ips; /* its static addresses, for a record or a release that has no replays */
	size_t ip_count;
};

struct saved_rdma {
	const char *name;
	int port;
	bool moves;
	bool sets_class; /* the driver's tc/<port>/traffic_class */
	int traffic_class;
	bool sets_tos; /* rdma_cm's default_roce_tos */
	int tos;
};

/* A switchdev function's representor, which ADD puts on a bridge. */
struct saved_port {
	const char *name; /* NULL if it adds none */
	const char *bridge;
	const char *vlans; /* as ovs_port_vlans words them */
	int mtu;           /* these two are the representor's earlier ones */
	bool up;
};

struct record_link {
	enum link_role role;
	const char *ifname;
	const char *function_id; /* for a child, its parent's */
	const char *driver;
	const char *master;
	const char *rail;
	int plane;            /* 0 on a rail that has none */
	int traffic_class;    /* -1 for none */
	bool unmarked;        /* another plugin attached it */
	bool rebinds_for_mac; /* a RoCE VF with no node GUID derives one from its admin MAC */
	bool needs_fabric;    /* an InfiniBand link that cannot work fails CHECK, as it would ADD */
	bool slaac;           /* routers give it its addresses */
	bool spare;           /* another attachment of the sandbox may take its function over */
	struct saved_netdev netdev;
	struct vf_settings vf; /* the earlier values of those that change */
	struct saved_rdma rdma;
	struct saved_port port;
	struct ip *addresses; /* those that ADD gave it in the pod; stored with RECORD_ATTACHED */
	size_t address_count;
	bool unrouted;                /* it reaches only its own subnets; stored likewise */
	struct hwaddr address_in_pod; /* stored likewise */
};

struct record_lease {
	const char *ifname;
	const char *config; /* the IPAM plugin's input */
	const char *cni_args;
	bool doubtful; /* not stored: it was probably never taken, so its DEL may fail */
};

struct record {
	enum record_state state;
	const char *key; /* see record_key */
	const char *container_id;
	const char *ifname;
	const char *network;
	const char *cni_path;
	const char *pod_namespace;
	const char *pod_name;
	const char *pod_uid;
	struct strings resource_names;
	const char *device_info_file;
	const char *ovs_socket; /* set if it may have ports on bridges */

	const char *boot_id;
	const char *netns;
	struct netns_identity netns_identity; /* zero if it is not known */
	int netns_id;                         /* as the host knows it, or -1 */
	uint64_t host_inode;                  /* of the namespace that ADD ran in */

	struct record_link *links;
	size_t link_count;
	struct record_lease *leases;
	size_t lease_count;
	bool unclaimed; /* not stored: it was pieced together, and holds no claims */
};

/* Such a child is made inside the pod, has its master's carrier, and dies with the namespace. */
static inline bool record_link_is_ethernet_child(const struct record_link *link)
{
	return link->role == ROLE_MACVLAN || link->role == ROLE_IPVLAN;
}

static inline bool record_link_sets_guid(const struct record_link *link)
{
	return link->vf.has[VF_NODE_GUID] || link->vf.has[VF_PORT_GUID];
}

/* A VF reads its identity only when its driver is bound. */
static inline bool record_link_rebinds(const struct record_link *link)
{
	return record_link_sets_guid(link) || link->rebinds_for_mac;
}

/* An attachment's name in the journal. A chained RDMA plugin has a record of its own. */
const char *record_key(struct arena *arena, const char *container_id, const char *ifname,
		       bool rdma_only);

/*
 * Marks are numbers derived from the key. As link groups and routing tables they show what
 * belongs to an attachment, under any name, in any namespace, and even without its record.
 * All children carry record_child_mark; each other link, and each table, record_link_mark.
 */
uint32_t record_child_mark(const char *key);
uint32_t record_link_mark(const char *key, size_t position);
bool record_owns_mark(const char *key, uint32_t mark);
bool record_is_mark(uint32_t number); /* of any attachment */
uint64_t record_key_hash(const char *key);

/* What must be claimed before a link's netdev and VF, or its RDMA device, is touched; or NULL. */
const char *record_netdev_claim(struct arena *arena, const struct record_link *link);
const char *record_rdma_claim(struct arena *arena, const struct record_link *link);
struct strings record_claims(struct arena *arena, const struct record *record); /* sorted */
const char *record_claimed_function(const char *claim); /* NULL for a host link's */

/* The stored form is one line of JSON, and then a line for each change of state. */
void record_encode(const struct record *record, struct text *out);
void record_encode_state(const struct record *record, struct text *out);

/* Damage gives -EINVAL, and another version -EPROTO. The caller sets out->key. */
int record_decode(const char *bytes, size_t len, struct arena *arena, struct record *out,
		  struct error *err);
