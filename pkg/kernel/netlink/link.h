/* Network links. The *_message functions only build requests; see pkg/kernel/netlink/socket.h. */
#pragma once

#include "pkg/kernel/netlink/address.h"
#include "pkg/kernel/netlink/socket.h"
#include "pkg/kernel/sysfs/pkey.h"

enum { LINK_NAME_SIZE = 16, LINK_ALIAS_SIZE = 256 };

struct link {
	int index;
	char name[LINK_NAME_SIZE];
	char kind[32];   /* "macvlan", "ipoib", ...; empty for an Ethernet adapter */
	char device[64]; /* its PCI address or subfunction; empty if virtual or before Linux 5.14 */
	char alias[LINK_ALIAS_SIZE];
	bool ethernet;
	bool infiniband;
	bool up;
	bool carrier;
	int mtu;
	uint32_t group;
	int parent_index; /* the link that it is a child of, or 0 */
	int master_index; /* the link that it is enslaved to, or 0 */
	char master_kind[32];
	struct hwaddr address;
	struct hwaddr broadcast;
	int pkey; /* these two are an IPoIB link's */
	int ipoib_mode;
};

struct links {
	struct link *items;
	size_t count;
};

/* True for a link that dies with its namespace, where an adapter's would return to the host. */
static inline bool link_is_virtual(const struct link *link)
{
	return *link->kind && !link->infiniband;
}

static inline bool link_is_ipoib_child(const struct link *link)
{
	return link->infiniband && link->parent_index && link->parent_index != link->index;
}

/* True for a name that the kernel takes as it is written. */
bool link_name_is_valid(const char *name);

/* A request about one link, with no attributes yet; and one that asks for all but its counters. */
struct nl_msg *link_message(int type, int flags, int index);
struct nl_msg *link_query_message(int flags, int index);

/* A missing link gives -ENODEV. An alternative name finds its link too. */
int link_get(struct netlink *route, const char *name, struct link *out, struct error *err);
int link_get_by_index(struct netlink *route, int index, struct link *out, struct error *err);
int link_list(struct netlink *route, struct arena *arena, struct links *out, struct error *err);

/* The links of the namespace that has this ID here. An unknown ID gives -EINVAL. */
int link_list_in(struct netlink *route, int netns_id, struct arena *arena, struct links *out,
		 struct error *err);

/* The entry with this name, or NULL. */
const struct link *links_find(const struct links *links, const char *name);

int link_set_up(struct netlink *route, int index, struct error *err);
int link_set_mtu(struct netlink *route, int index, int mtu, struct error *err);

/* What is zero stays as it is. The kernel moves the link first, and stops at a refusal. */
struct link_change {
	const int *netns_fd;
	const struct hwaddr *address;
	int mtu;
	const uint32_t *group;
	const char *name;
	const char *alias;
	int master_index;
	bool up;
	bool down;
};

struct nl_msg *link_change_message(int index, const struct link_change *change);

struct ipv4_setting {
	int id; /* IPV4_DEVCONF_* */
	uint32_t value;
};

struct nl_msg *link_ipv4_message(int index, const struct ipv4_setting *settings, size_t count);

struct link_child {
	const char *name;
	int parent_index;
	const int *netns_fd; /* where to create it; NULL for beside its parent */
	uint32_t group;
	int mtu;
	struct hwaddr address;
	int mode;            /* MACVLAN_MODE_*, IPVLAN_MODE_* or IPOIB_MODE_* */
	int pkey;            /* IPoIB */
	int broadcast_queue; /* macvlan; 0 for the default */
};

struct nl_msg *link_macvlan_message(const struct link_child *child);
struct nl_msg *link_ipvlan_message(const struct link_child *child);
struct nl_msg *link_ipoib_message(const struct link_child *child);

struct nl_msg *link_delete_message(int index);

/* Deletes all the links of a group in one grace period. An empty group gives -ENODEV. */
struct nl_msg *link_delete_group_message(uint32_t group);
