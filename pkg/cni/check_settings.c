#include "pkg/cni/check_settings.h"

#include <errno.h>
#include <string.h>

/* A later plugin, such as vrf, may have moved it to another table. */
static bool has_route(const struct routes *present, const struct route *wanted)
{
	for_each(route, present->items, present->count) {
		if (ip_same_network(&route->destination, &wanted->destination) &&
		    (!wanted->gateway.family || ip_eq(&route->gateway, &wanted->gateway)))
			return true;
	}
	return false;
}

/* With source routing, a link that has a gateway has a default route in its table. */
static struct routes wanted_routes(const struct link_settings *settings, struct arena *arena)
{
	struct routes routes = settings_routes(settings, arena);

	for_each(gateway, settings->gateways, ARRAY_SIZE(settings->gateways)) {
		if (gateway->family && settings->source_routing)
			arena_push(arena, routes.items, routes.count)->destination.family =
				gateway->family;
	}
	return routes;
}

static int check_routes(struct netns *pod, const struct link *link,
			const struct link_settings *settings, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const struct routes wanted = wanted_routes(settings, &arena);
	struct routes present = { 0 };

	if (wanted.count && route_list(&pod->route, link->index, &arena, &present, err) < 0)
		return err->code;
	for_each(route, wanted.items, wanted.count) {
		if (!has_route(&present, route))
			return error_set(err, -EINVAL, "%s lacks the route to %s", link->name,
					 ip_cidr(&route->destination).text);
	}
	return 0;
}

/* The kernel rounds times to its ticks, and advertisements change them, so "neigh" is left out. */
static bool is_comparable(const struct sysctl *sysctl, long long *number)
{
	return (str_after(sysctl->name, "ipv4/conf/") || str_after(sysctl->name, "ipv6/conf/")) &&
	       !strstr(sysctl->name, "interval") &&
	       str_to_long(sysctl->value, 10, INT32_MIN, UINT32_MAX, number);
}

static int check_sysctls(struct netns *pod, const struct link *link,
			 const struct link_settings *settings, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(netns_visit) struct netns_visit visit = { 0 };
	const struct sysctls wanted = settings_sysctls(settings, &arena);
	char value[SYSCTL_VALUE_SIZE];
	long long number = 0;

	if (wanted.count && netns_enter(&visit, pod->fd, err) < 0)
		return err->code;
	for_each(sysctl, wanted.items, wanted.count) {
		if (!is_comparable(sysctl, &number))
			continue;
		if (sysctl_read(link->name, sysctl->name, value, err) < 0)
			return err->code;
		if (!str_eq(value, arena_printf(&arena, "%lld", number)))
			return error_set(err, -EINVAL, "%s has %s = %s, not %s", link->name,
					 addressing_sysctl_key(sysctl, &arena), value,
					 sysctl->value);
	}
	return 0;
}

int check_settings(struct netns *pod, const struct link *link, const struct link_settings *settings,
		   struct error *err)
{
	if (check_routes(pod, link, settings, err) < 0)
		return err->code;
	return check_sysctls(pod, link, settings, err);
}

static bool sets_gateway(const struct link_settings *settings, const struct ip *gateway)
{
	return ip_eq(&settings->gateways[0], gateway) || ip_eq(&settings->gateways[1], gateway);
}

static bool has_configured_gateway(const json_t *address, const struct network *network)
{
	struct ip gateway;

	if (!ip_parse(json_text_at(address, "gateway"), &gateway))
		return false;
	for_each(entry, network->rails, network->rail_count) {
		if (sets_gateway(&entry->settings, &gateway))
			return true;
	}
	return sets_gateway(&network->top, &gateway);
}

json_t *check_result_for_ipam(const json_t *prev_result, const struct network *network)
{
	json_t *result = json_deep_copy(prev_result);
	json_t *addresses = json_object_get(result, "ips");

	for (size_t i = json_array_size(addresses); i-- > 0;) {
		if (has_configured_gateway(json_array_get(addresses, i), network))
			json_array_remove(addresses, i);
	}
	return result;
}
