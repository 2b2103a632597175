/* Reading the kernel's addresses and routes. */
#include <errno.h>
#include <netlink/msg.h>
#include <string.h>

#include "pkg/kernel/netlink/route.h"

struct ip ip_of_attribute(int family, const struct nlattr *attribute)
{
	struct ip ip = { .family = family };

	if (!attribute || (family != AF_INET && family != AF_INET6))
		return (struct ip){ 0 };
	ip.prefix = (int)ip_size(&ip) * 8;
	nla_memcpy(ip.bytes, attribute, (int)ip_size(&ip));
	return ip;
}

static bool is_automatic(struct nlmsghdr *reply)
{
	const struct ifaddrmsg *header = nlmsg_data(reply);
	const uint32_t flags =
		header->ifa_flags | netlink_find_u32(reply, sizeof(*header), IFA_FLAGS);
	uint8_t protocol = 0;

	nla_memcpy(&protocol, nlmsg_find_attr(reply, sizeof(*header), IFA_PROTO), sizeof(protocol));
	return header->ifa_family == AF_INET6 &&
	       (flags & (IFA_F_TEMPORARY | IFA_F_DADFAILED) ||
		(header->ifa_scope == RT_SCOPE_LINK &&
		 (protocol == IFAPROT_KERNEL_LL || flags & IFA_F_STABLE_PRIVACY)));
}

struct link_address address_read(struct nlmsghdr *reply)
{
	const struct ifaddrmsg *header = nlmsg_data(reply);
	const struct nlattr *local = nlmsg_find_attr(reply, sizeof(*header), IFA_LOCAL);
	const struct nlattr *far = nlmsg_find_attr(reply, sizeof(*header), IFA_ADDRESS);
	const struct ip peer = ip_of_attribute(header->ifa_family, far);
	struct link_address address = {
		.link_index = (int)header->ifa_index,
		.ip = local ? ip_of_attribute(header->ifa_family, local) : peer,
		.global = header->ifa_scope == RT_SCOPE_UNIVERSE,
		.tentative = header->ifa_flags & IFA_F_TENTATIVE,
		.automatic = is_automatic(reply),
	};

	address.configured = address.global && header->ifa_flags & IFA_F_PERMANENT;
	if (ip_eq(&address.ip, &peer)) /* otherwise the prefix is the peer's */
		address.ip.prefix = header->ifa_prefixlen;
	return address;
}

static bool is_address_of(struct nlmsghdr *reply, const void *context)
{
	const struct link_address address = address_read(reply);
	const int *link_index = context;

	return address.ip.family && (!*link_index || address.link_index == *link_index);
}

int address_collect(struct netlink *route, int link_index, struct arena *arena,
		    struct netlink_replies *out, struct error *err)
{
	const struct ifaddrmsg header = { 0 };
	struct nl_msg *dump = netlink_message(RTM_GETADDR, NLM_F_DUMP, &header, sizeof(header));

	if (netlink_collect(route, dump, is_address_of, &link_index, arena, out, err) < 0)
		return error_wrap(err, "cannot list addresses");
	return 0;
}

int address_list(struct netlink *route, int link_index, struct arena *arena,
		 struct link_addresses *out, struct error *err)
{
	struct netlink_replies replies;

	*out = (struct link_addresses){ 0 };
	if (address_collect(route, link_index, arena, &replies, err) < 0)
		return err->code;
	for_each(reply, replies.items, replies.count)
		*arena_push(arena, out->items, out->count) = address_read(*reply);
	return 0;
}

static struct nlattr *find(struct nlmsghdr *reply, int type)
{
	return nlmsg_find_attr(reply, sizeof(struct rtmsg), type);
}

static struct ip gateway_among(int family, const struct nlattr *attributes, int len)
{
	const struct nlattr *via = nla_find(attributes, len, RTA_VIA);
	struct {
		uint16_t family;
		uint8_t bytes[16];
	} other = { 0 };
	struct ip gateway = { .family = AF_INET6, .prefix = 128 };

	nla_memcpy(&other, via, sizeof(other));
	if (other.family != AF_INET6)
		return ip_of_attribute(family, nla_find(attributes, len, RTA_GATEWAY));
	memcpy(gateway.bytes, other.bytes, sizeof(gateway.bytes));
	return gateway;
}

struct route route_read(struct nlmsghdr *reply)
{
	const struct rtmsg *header = nlmsg_data(reply);
	struct route route = {
		.destination = ip_of_attribute(header->rtm_family, find(reply, RTA_DST)),
		.gateway = gateway_among(header->rtm_family, nlmsg_attrdata(reply, sizeof(*header)),
					 nlmsg_attrlen(reply, sizeof(*header))),
		.source = ip_of_attribute(header->rtm_family, find(reply, RTA_PREFSRC)),
		.onlink = header->rtm_flags & RTNH_F_ONLINK,
		.table = netlink_find_u32(reply, sizeof(*header), RTA_TABLE),
		.priority = (int)netlink_find_u32(reply, sizeof(*header), RTA_PRIORITY),
		.scope = header->rtm_scope,
		.metrics = find(reply, RTA_METRICS),
		.link_index = (int)netlink_find_u32(reply, sizeof(*header), RTA_OIF),
		.protocol = header->rtm_protocol,
	};

	route.destination.family = header->rtm_family;
	route.destination.prefix = header->rtm_dst_len;
	return route;
}

const struct rtnexthop *route_next_hop(const struct nlattr *multipath, const struct rtnexthop *last)
{
	const char *first = nla_data(multipath);
	const size_t at = last ? (size_t)((const char *)last - first) + last->rtnh_len : 0;
	const size_t left = (size_t)nla_len(multipath) - at;
	const struct rtnexthop *hop = (const void *)(first + at);

	return left >= sizeof(*hop) && hop->rtnh_len >= sizeof(*hop) && hop->rtnh_len <= left &&
			       hop->rtnh_len % RTNH_ALIGNTO == 0
		       ? hop
		       : NULL;
}

struct routes route_read_hops(struct nlmsghdr *reply, struct arena *arena)
{
	const struct nlattr *multipath = find(reply, RTA_MULTIPATH);
	struct route route = route_read(reply);
	struct routes hops = { 0 };

	if (route.link_index)
		*arena_push(arena, hops.items, hops.count) = route;
	for (const struct rtnexthop *hop = NULL;
	     multipath && (hop = route_next_hop(multipath, hop));) {
		route.link_index = hop->rtnh_ifindex;
		route.onlink = hop->rtnh_flags & RTNH_F_ONLINK;
		route.gateway = gateway_among(route.destination.family, (const void *)(hop + 1),
					      hop->rtnh_len - (int)sizeof(*hop));
		*arena_push(arena, hops.items, hops.count) = route;
	}
	return hops;
}

bool routes_compete(struct nlmsghdr *a, struct nlmsghdr *b)
{
	const struct rtmsg *left_header = nlmsg_data(a), *right_header = nlmsg_data(b);
	const struct route left = route_read(a), right = route_read(b);

	return ip_same_network(&left.destination, &right.destination) &&
	       left.table == right.table && left.priority == right.priority &&
	       left_header->rtm_tos == right_header->rtm_tos &&
	       left_header->rtm_src_len == right_header->rtm_src_len;
}

bool route_is_plain(struct nlmsghdr *reply)
{
	const struct rtmsg *header = nlmsg_data(reply);

	return reply->nlmsg_type == RTM_NEWROUTE && header->rtm_type == RTN_UNICAST &&
	       !header->rtm_tos && !header->rtm_src_len && !find(reply, RTA_ENCAP);
}

struct route_filter {
	int family;
	netlink_filter *keep;
	const void *context;
};

/* A kernel without IPv6 answers a request for it with the routes of every family. */
static bool is_wanted_route(struct nlmsghdr *reply, const void *context)
{
	const struct route_filter *filter = context;
	const struct rtmsg *header = nlmsg_data(reply);

	return header->rtm_family == filter->family && !(header->rtm_flags & RTM_F_CLONED) &&
	       (!filter->keep || filter->keep(reply, filter->context));
}

int route_collect(struct netlink *route, int link_index, netlink_filter *keep, const void *context,
		  struct arena *arena, struct netlink_replies *out, struct error *err)
{
	static const uint8_t families[] = { AF_INET, AF_INET6 };
	int rc = 0;

	*out = (struct netlink_replies){ 0 };
	netlink_filter_dumps(route, link_index);
	for (size_t i = 0; i < ARRAY_SIZE(families) && rc == 0; i++) {
		const struct rtmsg header = { .rtm_family = families[i] };
		const struct route_filter filter = { families[i], keep, context };
		struct nl_msg *dump =
			netlink_message(RTM_GETROUTE, NLM_F_DUMP, &header, sizeof(header));
		struct netlink_replies replies;

		if (link_index)
			nla_put_s32(dump, RTA_OIF, link_index);
		rc = netlink_collect(route, dump, is_wanted_route, &filter, arena, &replies, err);
		for_each(reply, replies.items, replies.count)
			*arena_push(arena, out->items, out->count) = *reply;
	}
	netlink_filter_dumps(route, false);
	return rc < 0 ? error_wrap(err, "cannot list routes") : 0;
}

int route_list(struct netlink *route, int link_index, struct arena *arena, struct routes *out,
	       struct error *err)
{
	struct netlink_replies replies;

	*out = (struct routes){ 0 };
	if (route_collect(route, link_index, NULL, NULL, arena, &replies, err) < 0)
		return err->code;
	for_each(reply, replies.items, replies.count) {
		const struct routes hops = route_read_hops(*reply, arena);

		for_each(hop, hops.items, hops.count) {
			if (hop->link_index == link_index && route_is_plain(*reply))
				*arena_push(arena, out->items, out->count) = *hop;
		}
	}
	return 0;
}
