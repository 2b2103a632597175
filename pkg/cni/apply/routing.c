#include "pkg/cni/apply/routing.h"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

enum {
	RULE_PRIORITY = 30000, /* before the main table's 32766, and after a VRF's 1000 */
	MAIN_METRIC = 1024,
};

static const struct ip link_local = { .family = AF_INET6, .prefix = 64, .bytes = { 0xfe, 0x80 } };

static bool is_on_link(const struct lease *lease, const struct ip *gateway)
{
	for (size_t i = 0; i < lease->address_count; i++) {
		if (ip_contains(&lease->addresses[i].ip, gateway))
			return true;
	}
	return ip_is_link_local(gateway);
}

/*
 * IPv6 refuses "onlink" for a gateway that the main table reaches through another link, as it does
 * one inside a supernet that the rails share. A route to the gateway itself comes first.
 */
static void add_route(struct routing *routing, const struct lease *lease, struct route route,
		      struct arena *arena)
{
	route.onlink = route.gateway.family && !is_on_link(lease, &route.gateway);
	if (route.onlink && route.gateway.family == AF_INET6) {
		struct route direct = { .destination = route.gateway };

		direct.destination.prefix = 128;
		*arena_push(arena, routing->routes, routing->route_count) = direct;
	}
	*arena_push(arena, routing->routes, routing->route_count) = route;
}

static struct route with_gateway(const struct lease *lease, struct route route)
{
	const struct ip *gateway = lease_gateway(lease, route.destination.family);

	if (!route.gateway.family && gateway && route.scope < RT_SCOPE_LINK)
		route.gateway = *gateway;
	return route;
}

static bool leads_to(const struct route *routes, size_t count, const struct ip *destination)
{
	for_each(route, routes, count) {
		if (!route->table && ip_same_network(&route->destination, destination))
			return true;
	}
	return false;
}

/* True if the lease has a route to there that names no table. */
static bool has_route(const struct lease *lease, const struct ip *destination)
{
	return leads_to(lease->routes, lease->route_count, destination) ||
	       leads_to(lease->host_routes.items, lease->host_routes.count, destination);
}

/* A socket bound to the link, and the kernel's own lookups for RoCE, may have no source yet. */
static void add_family(struct routing *routing, const struct lease *lease, int family,
		       struct rule rule, struct arena *arena)
{
	const struct ip *gateway = lease_gateway(lease, family);
	struct route route = { .table = rule.table };

	rule.family = family;
	*arena_push(arena, routing->rules.items, routing->rules.count) = rule;
	if (family == AF_INET6) {
		route.destination = link_local;
		add_route(routing, lease, route, arena);
	}
	route.destination = (struct ip){ .family = family };
	if (gateway && !has_route(lease, &route.destination)) {
		route.gateway = *gateway;
		add_route(routing, lease, route, arena);
	}
}

static void add_source_routing(struct routing *routing, const struct lease *lease,
			       const char *ifname, uint32_t table, struct arena *arena)
{
	static const int families[] = { AF_INET, AF_INET6 };
	const struct rule by_link = { .output_link = ifname,
				      .table = table,
				      .priority = RULE_PRIORITY + 1 };

	for (size_t i = 0; i < lease->address_count; i++) {
		const struct ip *ip = &lease->addresses[i].ip;

		add_route(routing, lease,
			  (struct route){ .destination = ip_network(ip), .table = table }, arena);
		*arena_push(arena, routing->rules.items, routing->rules.count) =
			(struct rule){ .family = ip->family,
				       .source = *ip,
				       .table = table,
				       .priority = RULE_PRIORITY };
	}
	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		if (lease_has_family(lease, families[i]))
			add_family(routing, lease, families[i], by_link, arena);
	}
}

static void add_lease_route(struct routing *routing, const struct lease *lease, struct route route,
			    int link_index, uint32_t table, struct arena *arena)
{
	if (table && !route.table) {
		struct route own = route;

		own.table = table;
		add_route(routing, lease, own, arena);
		if (!route.destination.prefix)
			return;

		/* With one metric, IPv6 would merge the rails' routes into a multipath. */
		if (!route.priority)
			route.priority = MAIN_METRIC + link_index;
	}
	add_route(routing, lease, route, arena);
}

/* The host's rules do not come along, so the link's table stands in for those they chose. */
static void add_host_route(struct routing *routing, const struct lease *lease, struct route route,
			   int link_index, uint32_t table, struct arena *arena)
{
	const bool has_default =
		!route.destination.prefix && lease_gateway(lease, route.destination.family);

	add_lease_route(routing, lease, route, link_index, table, arena);
	if (table && route.table && !has_default && !has_route(lease, &route.destination)) {
		route.table = table;
		add_route(routing, lease, route, arena);
	}
}

struct routing routing_of(const struct lease *lease, const char *ifname, int link_index,
			  uint32_t table, struct arena *arena)
{
	struct routing routing = { 0 };

	if (table)
		add_source_routing(&routing, lease, ifname, table, arena);
	for_each(route, lease->routes, lease->route_count)
		add_lease_route(&routing, lease, with_gateway(lease, *route), link_index, table,
				arena);
	for_each(route, lease->host_routes.items, lease->host_routes.count)
		add_host_route(&routing, lease, *route, link_index, table, arena);
	return routing;
}
