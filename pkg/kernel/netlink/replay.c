/* Turns what the kernel listed into what it accepts. Pure. */
#include "pkg/kernel/netlink/replay.h"

#include <linux/nexthop.h>
#include <netlink/msg.h>
#include <string.h>
#include <unistd.h>

#include "pkg/kernel/netlink/route.h"

#define FOREVER UINT32_MAX

enum { SPARE_BYTES = 64 }; /* for the attributes that a request has and a listing lacks */

struct rewrite {
	struct nlmsghdr *from;
	struct nl_msg *to;
	const int *indexes;
	size_t index_count;
	uint32_t age; /* in seconds */
};

/* 0 for a type that cannot be replayed. */
static int header_size(const struct nlmsghdr *message)
{
	switch (message->nlmsg_type) {
	case RTM_NEWADDR:
		return sizeof(struct ifaddrmsg);
	case RTM_NEWNEIGH:
		return sizeof(struct ndmsg);
	case RTM_NEWNEXTHOP:
		return sizeof(struct nhmsg);
	case RTM_NEWROUTE:
		return sizeof(struct rtmsg);
	default:
		return 0;
	}
}

bool replay_is_valid(const struct nlmsghdr *message, size_t len)
{
	return len >= sizeof(*message) && message->nlmsg_len == len && len % NLMSG_ALIGNTO == 0 &&
	       header_size(message) && nlmsg_valid_hdr(message, header_size(message));
}

static struct nlattr *find(struct nlmsghdr *message, int type)
{
	return nlmsg_find_attr(message, header_size(message), type);
}

static uint32_t find_u32(struct nlmsghdr *message, int type)
{
	return netlink_find_u32(message, header_size(message), type);
}

enum replay_stage replay_stage(const struct replay *replay)
{
	struct nlmsghdr *message = replay->message;

	if (message->nlmsg_type == RTM_NEWADDR)
		return REPLAY_ADDRESS;
	if (message->nlmsg_type == RTM_NEWNEIGH)
		return REPLAY_NEIGHBOUR;
	if (message->nlmsg_type == RTM_NEWNEXTHOP)
		return find(message, NHA_GROUP) ? REPLAY_NEXT_HOP_GROUP : REPLAY_NEXT_HOP;
	if (find(message, RTA_GATEWAY) || find(message, RTA_VIA) || find(message, RTA_MULTIPATH) ||
	    find(message, RTA_NH_ID))
		return REPLAY_INDIRECT_ROUTE;
	return REPLAY_DIRECT_ROUTE;
}

const char *replay_describe(const struct replay *replay, struct arena *arena)
{
	struct nlmsghdr *message = replay->message;
	const struct ndmsg *neighbour = nlmsg_data(message);

	if (message->nlmsg_type == RTM_NEWADDR) {
		const struct link_address address = address_read(message);

		return arena_printf(arena, "the address %s", ip_cidr(&address.ip).text);
	}
	if (message->nlmsg_type == RTM_NEWNEIGH) {
		const struct ip ip = ip_of_attribute(neighbour->ndm_family, find(message, NDA_DST));

		return arena_printf(arena, "the neighbour %s", ip_text(&ip).text);
	}
	if (message->nlmsg_type == RTM_NEWNEXTHOP)
		return arena_printf(arena, "the next hop %u", find_u32(message, NHA_ID));

	const struct route route = route_read(message);

	return arena_printf(arena, "the route to %s in table %u", ip_cidr(&route.destination).text,
			    route.table);
}

static bool are_of_one_subject(struct nlmsghdr *a, struct nlmsghdr *b)
{
	if (a->nlmsg_type != b->nlmsg_type)
		return false;
	if (a->nlmsg_type == RTM_NEWNEXTHOP)
		return find_u32(a, NHA_ID) == find_u32(b, NHA_ID);
	return a->nlmsg_type == RTM_NEWROUTE && routes_compete(a, b);
}

void replays_merge(struct replays *replays, const struct replay *replay, struct arena *arena)
{
	for_each(known, replays->items, replays->count) {
		if (!are_of_one_subject(known->message, replay->message))
			continue;
		if (replay->links.count > known->links.count)
			*known = *replay;
		return;
	}
	*arena_push(arena, replays->items, replays->count) = *replay;
}

static int index_at(const struct rewrite *rewrite, size_t position)
{
	return position < rewrite->index_count ? rewrite->indexes[position] : 0;
}

static void copy(const struct rewrite *rewrite, const struct nlattr *attribute)
{
	if (attribute)
		nla_put(rewrite->to, attribute->nla_type, nla_len(attribute), nla_data(attribute));
}

static uint32_t time_left(const struct rewrite *rewrite, uint32_t seconds)
{
	if (seconds == FOREVER)
		return seconds;
	return seconds > rewrite->age ? seconds - rewrite->age : 0;
}

/* An IPv6 address skips duplicate detection, during which no route could have it as its source. */
static bool rewrite_address(const struct rewrite *rewrite)
{
	struct ifaddrmsg *header = nlmsg_data(nlmsg_hdr(rewrite->to));
	struct ifa_cacheinfo times = { .ifa_prefered = FOREVER, .ifa_valid = FOREVER };
	uint32_t flags = header->ifa_flags | find_u32(rewrite->from, IFA_FLAGS);
	struct nlattr *attribute = NULL;
	int left = 0;

	header->ifa_index = (uint32_t)index_at(rewrite, 0);
	nlmsg_for_each_attr(attribute, rewrite->from, sizeof(*header), left) {
		if (nla_type(attribute) == IFA_CACHEINFO)
			nla_memcpy(&times, attribute, sizeof(times));
		else if (nla_type(attribute) != IFA_FLAGS)
			copy(rewrite, attribute);
	}
	if (header->ifa_family == AF_INET6)
		flags = (flags | IFA_F_NODAD) & ~(uint32_t)IFA_F_OPTIMISTIC;
	times.ifa_prefered = time_left(rewrite, times.ifa_prefered);
	times.ifa_valid = time_left(rewrite, times.ifa_valid);
	nla_put_u32(rewrite->to, IFA_FLAGS, flags);
	nla_put(rewrite->to, IFA_CACHEINFO, sizeof(times), &times);
	return header->ifa_index && times.ifa_valid;
}

static bool rewrite_neighbour(const struct rewrite *rewrite)
{
	struct ndmsg *header = nlmsg_data(nlmsg_hdr(rewrite->to));

	header->ndm_ifindex = index_at(rewrite, 0);
	header->ndm_flags &= NTF_PROXY | NTF_ROUTER;
	copy(rewrite, find(rewrite->from, NDA_DST));
	copy(rewrite, find(rewrite->from, NDA_LLADDR));
	copy(rewrite, find(rewrite->from, NDA_PROTOCOL));
	return header->ndm_ifindex;
}

static bool put_members(const struct rewrite *rewrite, const struct nlattr *group)
{
	const struct nexthop_grp *members = nla_data(group);
	scoped(text) struct text kept = { 0 };

	for (size_t i = 0; i < (size_t)nla_len(group) / sizeof(*members); i++) {
		if (index_at(rewrite, i))
			text_add(&kept, (const char *)&members[i], sizeof(*members));
	}
	return kept.len && nla_put(rewrite->to, NHA_GROUP, (int)kept.len, kept.bytes) == 0;
}

static bool rewrite_next_hop(const struct rewrite *rewrite)
{
	static const int kept[] = { NHA_ID, NHA_GROUP_TYPE, NHA_GATEWAY, NHA_ENCAP_TYPE,
				    NHA_ENCAP };
	struct nhmsg *header = nlmsg_data(nlmsg_hdr(rewrite->to));
	const struct nlattr *group = find(rewrite->from, NHA_GROUP);

	header->nh_scope = 0;
	header->nh_flags &= RTNH_F_ONLINK;
	for_each(type, kept, ARRAY_SIZE(kept))
		copy(rewrite, find(rewrite->from, *type));
	if (group)
		return put_members(rewrite, group);
	nla_put_s32(rewrite->to, NHA_OIF, index_at(rewrite, 0));
	return index_at(rewrite, 0);
}

static bool put_hops(const struct rewrite *rewrite, const struct nlattr *multipath)
{
	scoped(text) struct text kept = { 0 };
	size_t position = 0;

	for (const struct rtnexthop *hop = route_next_hop(multipath, NULL); hop;
	     hop = route_next_hop(multipath, hop)) {
		struct rtnexthop head = *hop;

		head.rtnh_flags &= RTNH_F_ONLINK;
		head.rtnh_ifindex = index_at(rewrite, position++);
		if (!head.rtnh_ifindex)
			continue;
		text_add(&kept, (const char *)&head, sizeof(head));
		text_add(&kept, (const char *)(hop + 1), hop->rtnh_len - sizeof(head));
	}
	return kept.len && nla_put(rewrite->to, RTA_MULTIPATH, (int)kept.len, kept.bytes) == 0;
}

/* A route that has a next hop's ID is listed with that hop's attributes too. */
static bool describes_hop(int type)
{
	return type == RTA_OIF || type == RTA_MULTIPATH || type == RTA_GATEWAY || type == RTA_VIA ||
	       type == RTA_ENCAP || type == RTA_ENCAP_TYPE;
}

static bool put_expiry(const struct rewrite *rewrite, const struct nlattr *cache_info)
{
	struct rta_cacheinfo info = { 0 };

	nla_memcpy(&info, cache_info, sizeof(info));
	if (info.rta_expires <= 0)
		return info.rta_expires == 0;

	const uint32_t left =
		time_left(rewrite, (uint32_t)(info.rta_expires / sysconf(_SC_CLK_TCK)));

	nla_put_u32(rewrite->to, RTA_EXPIRES, left);
	return left;
}

static bool rewrite_route(const struct rewrite *rewrite)
{
	struct rtmsg *header = nlmsg_data(nlmsg_hdr(rewrite->to));
	const bool by_id = find(rewrite->from, RTA_NH_ID);
	struct nlattr *attribute = NULL;
	bool usable = true;
	int left = 0;

	header->rtm_flags &= by_id ? 0 : RTNH_F_ONLINK;
	nlmsg_for_each_attr(attribute, rewrite->from, sizeof(*header), left) {
		const int type = nla_type(attribute);

		if (by_id && describes_hop(type))
			continue;
		if (type == RTA_OIF)
			usable &= index_at(rewrite, 0) &&
				  nla_put_s32(rewrite->to, RTA_OIF, index_at(rewrite, 0)) == 0;
		else if (type == RTA_MULTIPATH)
			usable &= put_hops(rewrite, attribute);
		else if (type == RTA_CACHEINFO)
			usable &= put_expiry(rewrite, attribute);
		else
			copy(rewrite, attribute);
	}
	return usable;
}

static bool rewrite_attributes(const struct rewrite *rewrite)
{
	switch (rewrite->from->nlmsg_type) {
	case RTM_NEWADDR:
		return rewrite_address(rewrite);
	case RTM_NEWNEIGH:
		return rewrite_neighbour(rewrite);
	case RTM_NEWNEXTHOP:
		return rewrite_next_hop(rewrite);
	default:
		return rewrite_route(rewrite);
	}
}

struct nl_msg *replay_message(const struct replay *replay, const int *indexes, int64_t now_ms)
{
	struct nlmsghdr *from = replay->message;
	const int placement = from->nlmsg_flags & (NLM_F_APPEND | NLM_F_REPLACE);
	const struct rewrite rewrite = {
		.from = from,
		.to = must(nlmsg_alloc_size(from->nlmsg_len + SPARE_BYTES)),
		.indexes = indexes,
		.index_count = replay->links.count,
		.age = (uint32_t)(now_ms / 1000 - replay->listed_ms / 1000),
	};

	must(nlmsg_put(rewrite.to, NL_AUTO_PORT, NL_AUTO_SEQ, from->nlmsg_type, 0,
		       NLM_F_REQUEST | NLM_F_CREATE | placement));
	nlmsg_append(rewrite.to, nlmsg_data(from), (size_t)header_size(from), NLMSG_ALIGNTO);
	if (rewrite_attributes(&rewrite))
		return rewrite.to;
	nlmsg_free(rewrite.to);
	return NULL;
}
