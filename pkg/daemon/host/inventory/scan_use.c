/*
 * Which functions the host itself needs. The search starts from the few interfaces that are in
 * use and goes down, so that idle VFs cost nothing.
 */
#include "pkg/daemon/host/inventory/internal.h"

#include <errno.h>
#include <netlink/msg.h>
#include <netlink/route/route.h>
#include <string.h>

#include "pkg/daemon/host/inventory/network_manager.h"
#include "pkg/kernel/netlink/link.h"

enum { DUMP_ATTEMPTS = 3 };

/* The weightiest first. */
enum purpose { DEFAULT_ROUTE, GLOBAL_ADDRESS, ENSLAVED };

struct use {
	const char *netdev;
	enum purpose purpose;
	int ifindex;
	int depth;       /* how far beneath the interface that is in use */
	const char *top; /* that interface */
	const char *master;
};

struct uses {
	struct scan *scan;
	struct use *items;
	size_t count;
};

static void add_use(struct uses *uses, struct use use)
{
	*arena_push(&uses->scan->scratch, uses->items, uses->count) = use;
}

static void add_index(struct uses *uses, int ifindex, enum purpose purpose)
{
	const struct use *last = uses->count ? &uses->items[uses->count - 1] : NULL;

	/* One interface can hold an address for every service of the cluster. */
	if (ifindex && !(last && last->ifindex == ifindex && last->purpose == purpose))
		add_use(uses, (struct use){ .purpose = purpose, .ifindex = ifindex });
}

static void add_next_hop(struct rtnl_nexthop *hop, void *uses)
{
	add_index(uses, rtnl_route_nh_get_ifindex(hop), DEFAULT_ROUTE);
}

/* Replies are not kept: a node can have many thousands of routes. */
static void read_reply(struct nlmsghdr *header, void *uses)
{
	const struct ifaddrmsg *address = nlmsg_data(header);
	const struct rtmsg *summary = nlmsg_data(header);
	struct rtnl_route *route = NULL;

	if (header->nlmsg_type == RTM_NEWADDR && nlmsg_valid_hdr(header, sizeof(*address)) &&
	    address->ifa_scope == RT_SCOPE_UNIVERSE)
		add_index(uses, (int)address->ifa_index, GLOBAL_ADDRESS);
	if (header->nlmsg_type == RTM_NEWROUTE && nlmsg_valid_hdr(header, sizeof(*summary)) &&
	    summary->rtm_dst_len == 0 && summary->rtm_type == RTN_UNICAST &&
	    rtnl_route_parse(header, &route) == 0) {
		rtnl_route_foreach_nexthop(route, add_next_hop, uses);
		rtnl_route_put(route);
	}
}

static int dump(struct netlink *route, int type, struct uses *uses, struct error *err)
{
	const struct rtgenmsg every_family = { AF_UNSPEC };
	int rc = -EINTR;

	/* Attempts add up, so on a host whose addresses never rest, their union stands. */
	for (int attempt = 0; rc == -EINTR && attempt < DUMP_ATTEMPTS; attempt++)
		rc = netlink_ask(
			route,
			netlink_message(type, NLM_F_DUMP, &every_family, sizeof(every_family)),
			read_reply, uses, err);
	return rc == -EINTR ? 0 : rc;
}

/* Drops the uses whose link has gone since the dump. */
static int name_links(struct netlink *route, struct uses *uses, struct error *err)
{
	size_t kept = 0;

	for_each(use, uses->items, uses->count) {
		struct link link = { 0 };
		const int rc = link_get_by_index(route, use->ifindex, &link, err);

		if (rc == -ENODEV)
			continue;
		if (rc < 0)
			return rc;
		use->netdev = use->top = arena_strdup(&uses->scan->scratch, link.name);
		uses->items[kept++] = *use;
	}
	uses->count = kept;
	return 0;
}

/* A VLAN in a bridge ties up the NIC beneath it, with or without an address. */
static void add_enslaved_uppers(struct uses *uses)
{
	struct arena *arena = &uses->scan->scratch;
	scoped(fd) int dir = sysfs_open(uses->scan->root, VIRTUAL_DEVICES "/net");
	struct strings names = sysfs_list(dir, ".", arena);

	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i];
		const char *master =
			sysfs_link_name(dir, arena_printf(arena, "%s/master", name), arena);

		if (master)
			add_use(uses,
				(struct use){ name, ENSLAVED, .top = name, .master = master });
	}
}

static void add_lowers(struct uses *uses)
{
	/* The list grows while it is walked. */
	for (size_t i = 0; i < uses->count; i++) {
		struct use below = uses->items[i];

		if (++below.depth > MAX_NETDEV_NESTING)
			continue;

		struct strings lowers = scan_lower_netdevs(uses->scan, below.netdev);

		for (size_t j = 0; j < lowers.count; j++) {
			below.netdev = lowers.items[j];
			add_use(uses, below);
		}
	}
}

static int compare_netdevs(const void *a, const void *b)
{
	return strcmp(((const struct use *)a)->netdev, ((const struct use *)b)->netdev);
}

static int compare_uses(const void *a, const void *b)
{
	const struct use *left = a, *right = b;
	int order = compare_netdevs(a, b);

	if (order == 0)
		order = (int)left->purpose - (int)right->purpose;
	if (order == 0)
		order = left->depth - right->depth;
	return order ? order : strcmp(left->top, right->top);
}

/* The weightiest, or NULL. */
static const struct use *find_use(const struct uses *uses, const struct netdev *netdev)
{
	const struct use key = { .netdev = netdev->name };
	const struct use *use =
		uses->count ? bsearch(&key, uses->items, uses->count, sizeof(key), compare_netdevs)
			    : NULL;

	while (use && use > uses->items && compare_netdevs(use - 1, use) == 0)
		use--;
	return use;
}

static const char *describe(const struct use *use, const struct netdev *netdev, struct arena *arena)
{
	if (netdev->master)
		return arena_printf(arena, "enslaved to %s", netdev->master);
	if (!use)
		return NULL;
	if (use->purpose == ENSLAVED)
		return arena_printf(arena, "enslaved to %s through %s", use->master, use->top);
	return arena_printf(arena, "%s on %s",
			    use->purpose == DEFAULT_ROUTE ? "default route" : "global address",
			    use->top);
}

int scan_host_use(struct scan *scan, struct netlink *route, struct error *err)
{
	struct inventory *inventory = scan->inventory;
	struct uses uses = { .scan = scan };

	if (dump(route, RTM_GETADDR, &uses, err) < 0 || dump(route, RTM_GETROUTE, &uses, err) < 0 ||
	    name_links(route, &uses, err) < 0)
		return error_wrap(err, "cannot list addresses and routes");
	add_enslaved_uppers(&uses);
	add_lowers(&uses);
	if (uses.count)
		qsort(uses.items, uses.count, sizeof(*uses.items), compare_uses);
	for (size_t i = 0; i < inventory->function_count; i++) {
		struct function *function = &inventory->functions[i];

		for_each(netdev, function->netdevs, function->netdev_count) {
			const struct use *use = find_use(&uses, netdev);

			function->has_default_route |= use && use->purpose == DEFAULT_ROUTE;
			if (!function->host_use)
				function->host_use = describe(use, netdev, scan->arena);
		}
		function->network_manager = function->host_use && function->kind == FUNCTION_VF &&
					    network_manager_manages(scan->root, function);
	}
	return 0;
}
