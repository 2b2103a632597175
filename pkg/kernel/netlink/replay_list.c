/* Finds what a link would lose by leaving its namespace. */
#include <errno.h>
#include <linux/nexthop.h>
#include <netlink/msg.h>

#include "pkg/base/clock.h"
#include "pkg/kernel/netlink/replay.h"
#include "pkg/kernel/netlink/route.h"

struct listing {
	struct netlink *route;
	const struct link *link;
	struct arena *arena;
	struct replays *out;
	struct ip *sources; /* the link's addresses, which a route of any link may prefer */
	size_t source_count;
	uint32_t *hop_ids; /* its next hops, and the groups that have one of them */
	size_t hop_id_count;
};

static struct replay *add(struct listing *listing, struct nlmsghdr *message, int placement)
{
	struct replay *replay =
		arena_push(listing->arena, listing->out->items, listing->out->count);

	message->nlmsg_flags = (uint16_t)placement;
	*replay = (struct replay){ .message = message, .listed_ms = clock_ms() };
	return replay;
}

/* A link that has gone meanwhile gets a name that finds none. */
static void add_link(struct listing *listing, struct replay *replay, int index)
{
	struct link link = *listing->link;
	struct error ignored;

	if (index != link.index && link_get_by_index(listing->route, index, &link, &ignored) < 0)
		str_copy(link.name, sizeof(link.name), "/");
	strings_add(listing->arena, &replay->links, arena_strdup(listing->arena, link.name));
}

static void add_addresses(struct listing *listing, const struct netlink_replies *replies,
			  int family)
{
	/* IPv6 lists its newest address first, and IPv4 its oldest. */
	for (size_t i = 0; i < replies->count; i++) {
		struct nlmsghdr *reply =
			replies->items[family == AF_INET6 ? replies->count - 1 - i : i];
		const struct link_address address = address_read(reply);

		if (address.ip.family != family || address.automatic)
			continue;
		add_link(listing, add(listing, reply, 0), address.link_index);
		if (address.global)
			*arena_push(listing->arena, listing->sources, listing->source_count) =
				address.ip;
	}
}

static int list_addresses(struct listing *listing, struct error *err)
{
	struct netlink_replies replies;

	if (address_collect(listing->route, listing->link->index, listing->arena, &replies, err) <
	    0)
		return err->code;
	add_addresses(listing, &replies, AF_INET);
	add_addresses(listing, &replies, AF_INET6);
	return 0;
}

static bool is_static_neighbour(struct nlmsghdr *reply, const void *context)
{
	const struct listing *listing = context;
	const struct ndmsg *header = nlmsg_data(reply);

	return header->ndm_ifindex == listing->link->index &&
	       (header->ndm_state & NUD_PERMANENT || header->ndm_flags & NTF_PROXY);
}

static int list_neighbours(struct listing *listing, uint8_t flags, struct error *err)
{
	const struct ndmsg header = { .ndm_flags = flags };
	struct nl_msg *dump = netlink_message(RTM_GETNEIGH, NLM_F_DUMP, &header, sizeof(header));
	struct netlink_replies replies;

	/* The kernel sees NTF_PROXY on older releases only in a request without attributes. */
	if (!flags)
		nla_put_s32(dump, NDA_IFINDEX, listing->link->index);
	if (netlink_collect(listing->route, dump, is_static_neighbour, listing, listing->arena,
			    &replies, err) < 0)
		return error_wrap(err, "cannot list neighbours");
	for_each(reply, replies.items, replies.count)
		add_link(listing, add(listing, *reply, NLM_F_REPLACE), listing->link->index);
	return 0;
}

static uint32_t hop_number(struct nlmsghdr *hop, int type)
{
	return netlink_find_u32(hop, sizeof(struct nhmsg), type);
}

static int link_of_hop(const struct netlink_replies *hops, uint32_t id)
{
	for_each(hop, hops->items, hops->count) {
		if (hop_number(*hop, NHA_ID) == id)
			return (int)hop_number(*hop, NHA_OIF);
	}
	return 0;
}

static struct replay *add_hop(struct listing *listing, struct nlmsghdr *hop, int placement)
{
	*arena_push(listing->arena, listing->hop_ids, listing->hop_id_count) =
		hop_number(hop, NHA_ID);
	return add(listing, hop, placement);
}

static bool has_hop(const struct listing *listing, uint32_t id)
{
	for_each(own, listing->hop_ids, listing->hop_id_count) {
		if (*own == id)
			return true;
	}
	return false;
}

static void add_if_own_group(struct listing *listing, const struct netlink_replies *hops,
			     struct nlmsghdr *hop)
{
	const struct nlattr *group = nlmsg_find_attr(hop, sizeof(struct nhmsg), NHA_GROUP);
	const struct nexthop_grp *members = group ? nla_data(group) : NULL;
	const size_t count = group ? (size_t)nla_len(group) / sizeof(*members) : 0;
	bool own = false;

	for_each(member, members, count)
		own |= has_hop(listing, member->id);
	if (!own)
		return;

	struct replay *replay = add_hop(listing, hop, NLM_F_REPLACE);

	for_each(member, members, count)
		add_link(listing, replay, link_of_hop(hops, member->id));
}

static int list_next_hops(struct listing *listing, struct error *err)
{
	const struct nhmsg header = { 0 };
	struct netlink_replies hops;
	int rc = netlink_collect(
		listing->route,
		netlink_message(RTM_GETNEXTHOP, NLM_F_DUMP, &header, sizeof(header)), NULL, NULL,
		listing->arena, &hops, err);

	if (rc < 0) /* there are none before Linux 5.3 */
		return rc == -EOPNOTSUPP ? 0 : error_wrap(err, "cannot list next hops");
	for_each(hop, hops.items, hops.count) {
		if ((int)hop_number(*hop, NHA_OIF) == listing->link->index)
			add_link(listing, add_hop(listing, *hop, 0), listing->link->index);
	}
	for_each(hop, hops.items, hops.count)
		add_if_own_group(listing, &hops, *hop);
	return 0;
}

static uint32_t hop_id_of_route(struct nlmsghdr *reply)
{
	return netlink_find_u32(reply, sizeof(struct rtmsg), RTA_NH_ID);
}

static bool leaves_by_link(const struct listing *listing, struct nlmsghdr *reply)
{
	scoped(arena) struct arena scratch = { 0 };
	const struct routes hops = route_read_hops(reply, &scratch);

	for_each(hop, hops.items, hops.count) {
		if (hop->link_index == listing->link->index)
			return true;
	}
	return has_hop(listing, hop_id_of_route(reply));
}

/*
 * A copy of an advertised route would keep the kernel from taking the next advertisement. A route
 * to a subnet counts even if it says "kernel", as those that NetworkManager adds do.
 */
static bool is_lost_route(struct nlmsghdr *reply, const void *context)
{
	const struct listing *listing = context;
	const struct rtmsg *header = nlmsg_data(reply);
	const struct route route = route_read(reply);

	if (route.protocol == RTPROT_RA ||
	    (route.protocol == RTPROT_KERNEL &&
	     (header->rtm_type != RTN_UNICAST || ip_is_link_local(&route.destination))))
		return false;
	for_each(source, listing->sources, listing->source_count) {
		if (ip_eq(source, &route.source))
			return true;
	}
	return leaves_by_link(listing, reply);
}

/* A route that outlives the link, with fewer hops or without its source, is replaced. */
static int list_routes(struct listing *listing, struct error *err)
{
	const int only_link = listing->source_count ? 0 : listing->link->index;
	struct netlink_replies replies;

	if (route_collect(listing->route, only_link, is_lost_route, listing, listing->arena,
			  &replies, err) < 0)
		return err->code;
	for_each(reply, replies.items, replies.count) {
		const struct routes hops = route_read_hops(*reply, listing->arena);
		const bool by_id = hop_id_of_route(*reply);
		const bool shared = !leaves_by_link(listing, *reply) || (hops.count > 1 && !by_id);
		struct replay *replay = add(listing, *reply, shared ? NLM_F_REPLACE : NLM_F_APPEND);

		for (size_t i = 0; !by_id && i < hops.count; i++)
			add_link(listing, replay, hops.items[i].link_index);
	}
	return 0;
}

int replays_of_link(struct netlink *route, const struct link *link, struct arena *arena,
		    struct replays *out, struct error *err)
{
	struct listing listing = { .route = route, .link = link, .arena = arena, .out = out };

	*out = (struct replays){ 0 };
	if (list_addresses(&listing, err) < 0)
		return err->code;
	if (!link->up && !listing.source_count)
		return 0;
	if (list_neighbours(&listing, 0, err) < 0 ||
	    list_neighbours(&listing, NTF_PROXY, err) < 0 || list_next_hops(&listing, err) < 0)
		return err->code;
	return list_routes(&listing, err);
}
