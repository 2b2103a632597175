#include "pkg/kernel/netlink/route.h"

#include <errno.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <netlink/msg.h>
#include <string.h>

struct collector {
	struct arena *arena;
	void *list;
};

static void put_ip(struct nl_msg *message, int type, const struct ip *ip)
{
	nla_put(message, type, (int)ip_size(ip), ip->bytes);
}

struct nl_msg *address_add_message(int link_index, const struct ip *address)
{
	const struct ifaddrmsg header = {
		.ifa_family = (uint8_t)address->family,
		.ifa_prefixlen = (uint8_t)address->prefix,
		.ifa_flags = address->family == AF_INET6 ? IFA_F_NODAD : 0,
		.ifa_index = (uint32_t)link_index,
	};
	struct nl_msg *message =
		netlink_message(RTM_NEWADDR, NLM_F_CREATE | NLM_F_EXCL, &header, sizeof(header));

	put_ip(message, IFA_LOCAL, address);
	put_ip(message, IFA_ADDRESS, address);
	if (address->family == AF_INET && address->prefix < 31) {
		struct ip broadcast = *address;

		for (int bit = address->prefix; bit < 32; bit++)
			broadcast.bytes[bit / 8] |= (uint8_t)(0x80U >> bit % 8);
		put_ip(message, IFA_BROADCAST, &broadcast);
	}
	return message;
}

static void put_metrics(struct nl_msg *message, const struct route *route)
{
	struct nlattr *metrics = nla_nest_start(message, RTA_METRICS);

	if (route->mtu)
		nla_put_s32(message, RTAX_MTU, route->mtu);
	if (route->advmss)
		nla_put_s32(message, RTAX_ADVMSS, route->advmss);
	nla_nest_end(message, metrics);
}

/* An IPv4 route can have an IPv6 gateway. */
static void put_gateway(struct nl_msg *message, const struct route *route)
{
	const struct ip *gateway = &route->gateway;
	struct {
		uint16_t family;
		uint8_t bytes[16];
	} via = { .family = AF_INET6 };

	memcpy(via.bytes, gateway->bytes, sizeof(via.bytes));
	if (gateway->family == route->destination.family)
		put_ip(message, RTA_GATEWAY, gateway);
	else
		nla_put(message, RTA_VIA, sizeof(via), &via);
}

static struct nl_msg *route_message(int type, int flags, int link_index, const struct route *route)
{
	const struct ip destination = ip_network(&route->destination);
	const int natural_scope = route->gateway.family ? RT_SCOPE_UNIVERSE : RT_SCOPE_LINK;
	const struct rtmsg header = {
		.rtm_family = (uint8_t)destination.family,
		.rtm_dst_len = (uint8_t)destination.prefix,
		.rtm_protocol = route->protocol ? route->protocol : RTPROT_BOOT,
		.rtm_scope = (uint8_t)(route->scope ? route->scope : natural_scope),
		.rtm_type = RTN_UNICAST,
		.rtm_flags = route->onlink ? RTNH_F_ONLINK : 0,
	};
	struct nl_msg *message = netlink_message(type, flags, &header, sizeof(header));

	put_ip(message, RTA_DST, &destination);
	nla_put_s32(message, RTA_OIF, link_index);
	nla_put_u32(message, RTA_TABLE, route->table ? route->table : RT_TABLE_MAIN);
	if (route->gateway.family)
		put_gateway(message, route);
	if (route->source.family)
		put_ip(message, RTA_PREFSRC, &route->source);
	if (route->priority)
		nla_put_s32(message, RTA_PRIORITY, route->priority);
	if (route->metrics)
		nla_put(message, RTA_METRICS, nla_len(route->metrics), nla_data(route->metrics));
	else if (route->mtu || route->advmss)
		put_metrics(message, route);
	return message;
}

struct nl_msg *route_add_message(int link_index, const struct route *route)
{
	return route_message(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_APPEND, link_index, route);
}

struct nl_msg *route_delete_message(const struct route *listed)
{
	return route_message(RTM_DELROUTE, 0, listed->link_index, listed);
}

static void note_default_link(struct nlmsghdr *reply, void *context)
{
	const struct rtmsg *header = nlmsg_data(reply);
	int *link_index = context;

	if (!*link_index && header->rtm_dst_len == 0 && header->rtm_table == RT_TABLE_MAIN &&
	    header->rtm_type == RTN_UNICAST)
		*link_index = (int)netlink_find_u32(reply, sizeof(*header), RTA_OIF);
}

int route_default_link(struct netlink *route, int *link_index, struct error *err)
{
	const struct rtmsg header = { 0 };
	struct nl_msg *message = netlink_message(RTM_GETROUTE, NLM_F_DUMP, &header, sizeof(header));

	*link_index = 0;

	int rc = netlink_ask(route, message, note_default_link, link_index, err);

	if (*link_index)
		return 0;
	return rc < 0 ? error_wrap(err, "cannot list routes")
		      : error_set(err, -ENODEV, "there is no default route");
}

static struct nl_msg *rule_message(int type, int flags, const struct rule *rule)
{
	const struct fib_rule_hdr header = {
		.family = (uint8_t)rule->family,
		.src_len = (uint8_t)(rule->source.family ? ip_size(&rule->source) * 8 : 0),
		.action = FR_ACT_TO_TBL,
	};
	struct nl_msg *message = netlink_message(type, flags, &header, sizeof(header));

	nla_put_u32(message, FRA_TABLE, rule->table);
	if (rule->priority)
		nla_put_u32(message, FRA_PRIORITY, rule->priority);
	if (rule->source.family)
		put_ip(message, FRA_SRC, &rule->source);
	if (rule->output_link)
		nla_put_string(message, FRA_OIFNAME, rule->output_link);
	return message;
}

struct nl_msg *rule_add_message(const struct rule *rule)
{
	return rule_message(RTM_NEWRULE, NLM_F_CREATE | NLM_F_EXCL, rule);
}

struct nl_msg *rule_delete_message(int family, uint32_t table)
{
	return rule_message(RTM_DELRULE, 0, &(struct rule){ .family = family, .table = table });
}

static void collect_rule(struct nlmsghdr *reply, void *context)
{
	const struct collector *collector = context;
	const struct fib_rule_hdr *header = nlmsg_data(reply);
	struct rules *list = collector->list;

	*arena_push(collector->arena, list->items, list->count) = (struct rule){
		.family = header->family,
		.table = netlink_find_u32(reply, sizeof(*header), FRA_TABLE),
	};
}

int rule_list(struct netlink *route, struct arena *arena, struct rules *out, struct error *err)
{
	const struct fib_rule_hdr header = { 0 };
	struct nl_msg *message = netlink_message(RTM_GETRULE, NLM_F_DUMP, &header, sizeof(header));
	struct collector collector = { arena, out };

	*out = (struct rules){ 0 };

	int rc = netlink_ask(route, message, collect_rule, &collector, err);

	/* A kernel without policy routing has no rules. */
	return rc < 0 && rc != -EOPNOTSUPP ? error_wrap(err, "cannot list rules") : 0;
}
