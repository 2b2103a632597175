/* IP addresses, routes and policy rules. */
#pragma once

#include "pkg/kernel/netlink/address.h"
#include "pkg/kernel/netlink/socket.h"

struct rtnexthop;

/* Absent for a NULL attribute, or for a family that is not IP's. */
struct ip ip_of_attribute(int family, const struct nlattr *attribute);

/* An IPv6 address skips duplicate address detection, so that it can be used at once. */
struct nl_msg *address_add_message(int link_index, const struct ip *address);

struct link_address {
	int link_index;
	struct ip ip;
	bool global;
	bool tentative;
	bool automatic;  /* the kernel's own link-local or temporary one, or a proven duplicate */
	bool configured; /* permanent and global: not one that the kernel or a DHCP client renews */
};

struct link_addresses {
	struct link_address *items;
	size_t count;
};

/* One link's, or with an index of 0 every link's. */
int address_list(struct netlink *route, int link_index, struct arena *arena,
		 struct link_addresses *out, struct error *err);

/* The same in the kernel's own words, and how to read those. */
int address_collect(struct netlink *route, int link_index, struct arena *arena,
		    struct netlink_replies *out, struct error *err);
struct link_address address_read(struct nlmsghdr *reply);

/* Members that are zero take the kernel's default. */
struct route {
	struct ip destination;
	struct ip gateway;
	struct ip source; /* the preferred one */
	bool onlink;      /* the gateway is outside the link's subnets */
	uint32_t table;
	int priority;
	int scope;
	int mtu;
	int advmss;

	/* Of a route that was listed: */
	const struct nlattr *metrics; /* in place of mtu and advmss; borrowed from the reply */
	int link_index;
	uint8_t protocol;
};

struct routes {
	struct route *items;
	size_t count;
};

/* It goes behind an existing route to the same destination. The same route again is -EEXIST. */
struct nl_msg *route_add_message(int link_index, const struct route *route);
struct nl_msg *route_delete_message(const struct route *listed);

/* A link's plain routes in every table. Of a multipath route, each hop on it counts as one. */
int route_list(struct netlink *route, int link_index, struct arena *arena, struct routes *out,
	       struct error *err);

/* IPv4 and IPv6 routes in the kernel's own words. From Linux 4.20, only link_index's unless 0. */
int route_collect(struct netlink *route, int link_index, netlink_filter *keep, const void *context,
		  struct arena *arena, struct netlink_replies *out, struct error *err);
struct route route_read(struct nlmsghdr *reply);
struct routes route_read_hops(struct nlmsghdr *reply, struct arena *arena);

/* True for a unicast route that is chosen by its destination alone, and leads into no tunnel. */
bool route_is_plain(struct nlmsghdr *reply);

/* True for two routes of one table that have the same destination and metric. */
bool routes_compete(struct nlmsghdr *a, struct nlmsghdr *b);

/* Walks RTA_MULTIPATH: the first hop for a last of NULL, and NULL after the last. */
const struct rtnexthop *route_next_hop(const struct nlattr *multipath,
				       const struct rtnexthop *last);

/* The link of the main table's first default route, IPv4 before IPv6. None gives -ENODEV. */
int route_default_link(struct netlink *route, int *link_index, struct error *err);

struct rule {
	int family;
	struct ip source;        /* or absent */
	const char *output_link; /* or NULL */
	uint32_t table;
	uint32_t priority;
};

struct rules {
	struct rule *items;
	size_t count;
};

struct nl_msg *rule_add_message(const struct rule *rule);

/* Deletes one rule of this family that points at this table. */
struct nl_msg *rule_delete_message(int family, uint32_t table);

/* Fills in each rule's family and table. */
int rule_list(struct netlink *route, struct arena *arena, struct rules *out, struct error *err);
