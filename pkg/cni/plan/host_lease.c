#include "pkg/cni/plan/host_lease.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

enum { IPV6_DEFAULT_METRIC = 1024 };

static bool has_route(const struct routes *routes, const struct route *wanted)
{
	for_each(route, routes->items, routes->count) {
		if (ip_same_network(&route->destination, &wanted->destination) &&
		    ip_eq(&route->gateway, &wanted->gateway) && route->table == wanted->table)
			return true;
	}
	return false;
}

/* While another of its links moves, a multipath route is only in the journal. */
static void add_shared_routes(const struct saved_netdev *saved, struct arena *arena,
			      struct routes *routes)
{
	for_each(replay, saved->replays.items, saved->replays.count) {
		if (replay->links.count < 2 || !route_is_plain(replay->message))
			continue;

		const struct routes hops = route_read_hops(replay->message, arena);

		for (size_t i = 0; i < hops.count && i < replay->links.count; i++) {
			if (str_eq(replay->links.items[i], saved->name) &&
			    !has_route(routes, &hops.items[i]))
				*arena_push(arena, routes->items, routes->count) = hops.items[i];
		}
	}
}

static bool comes_with_addresses(const struct lease *lease, const struct route *route)
{
	if (route->gateway.family || route->table != RT_TABLE_MAIN)
		return false;
	for_each(address, lease->addresses, lease->address_count) {
		if (ip_same_network(&address->ip, &route->destination))
			return true;
	}
	return ip_is_link_local(&route->destination);
}

static void add_route(struct lease *lease, struct route route, struct arena *arena)
{
	const int family = route.destination.family;

	if (!lease_has_family(lease, family) || comes_with_addresses(lease, &route))
		return;
	route.protocol = 0;
	if (route.table == RT_TABLE_MAIN)
		route.table = 0;
	if (family == AF_INET6 && route.priority == IPV6_DEFAULT_METRIC)
		route.priority = 0;
	if (!route.gateway.family)
		route.scope = RT_SCOPE_LINK;
	if (!lease_has_address(lease, &route.source))
		route.source = (struct ip){ 0 };
	if (route.table || (route.gateway.family && route.gateway.family != family))
		*arena_push(arena, lease->host_routes.items, lease->host_routes.count) = route;
	else
		*arena_push(arena, lease->routes, lease->route_count) = route;
}

/* That of the main table's best default route, or else of another table's. */
static struct ip default_gateway(const struct routes *routes, int family)
{
	const struct route *best = NULL;

	for_each(route, routes->items, routes->count) {
		if (route->destination.family != family || route->destination.prefix ||
		    route->gateway.family != family)
			continue;
		if (!best || (route->table == RT_TABLE_MAIN && best->table != RT_TABLE_MAIN))
			best = route; /* each table lists its lowest metric first */
	}
	return best ? best->gateway : (struct ip){ 0 };
}

int host_lease_read(const struct subject *subject, struct error *err)
{
	struct netlink *host = &subject->preflight->host->route;
	struct arena *arena = subject->preflight->arena;
	const struct link *link = &subject->site->link;
	struct lease *lease = &subject->site->host_lease;
	struct link_addresses addresses;
	struct routes routes;

	if (plan_link_is_child(subject->link))
		return error_set(err, -EINVAL,
				 "%s stays on the host, so a child cannot have its addresses; lend "
				 "it as \"device\", or from a pool of mode \"hostdev\"",
				 link->name);
	if (!link->index)
		return error_set(err, -EINVAL, "%s has no netdev", subject->saved->function_id);
	if (address_list(host, link->index, arena, &addresses, err) < 0 ||
	    route_list(host, link->index, arena, &routes, err) < 0)
		return err->code;
	add_shared_routes(&subject->saved->netdev, arena, &routes);
	for_each(address, addresses.items, addresses.count) {
		if (address->global && !address->automatic)
			lease_add_address(lease, &address->ip,
					  default_gateway(&routes, address->ip.family), arena);
	}
	if (!lease->address_count)
		return error_set(err, -EINVAL, "%s has no global address on the host", link->name);
	for_each(route, routes.items, routes.count)
		add_route(lease, *route, arena);
	return 0;
}
