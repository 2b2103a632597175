#include "pkg/cni/plan/addresses.h"

#include <errno.h>
#include <sys/socket.h>

#include "pkg/cni/plan/host_lease.h"

bool plan_routes_by_source(const struct plan_link *link)
{
	const struct link_settings *settings = &link->settings;
	const enum ipam_source source = plan_address_source(link);

	if (settings->source_routing != UNSET)
		return settings->source_routing;
	return link->source_routing || source == IPAM_FROM_HOST || source == IPAM_SLAAC ||
	       settings->gateways[0].family || settings->gateways[1].family;
}

static int refuse_family(const char *key, const char *value, int family, struct error *err)
{
	return error_set(err, -EINVAL,
			 "key \"%s\": %s needs an IPv%d address, and \"ipam\" gives none", key,
			 value, family == AF_INET ? 4 : 6);
}

static int check_fit(const struct link_settings *settings, const struct lease *lease,
		     struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const struct routes routes = settings_routes(settings, &arena);

	for_each(gateway, settings->gateways, ARRAY_SIZE(settings->gateways)) {
		if (gateway->family && !lease_has_family(lease, gateway->family))
			return refuse_family("gateway", ip_text(gateway).text, gateway->family,
					     err);
		if (gateway->family && lease_has_address(lease, gateway))
			return error_set(
				err, -EINVAL,
				"key \"gateway\": %s is the link's own address; keep it out "
				"of what \"ipam\" gives",
				ip_text(gateway).text);
	}
	for_each(route, routes.items, routes.count) {
		if (!lease_has_family(lease, route->destination.family))
			return refuse_family("routes", ip_cidr(&route->destination).text,
					     route->destination.family, err);
	}
	return 0;
}

static bool is_overridden(const struct route *route, const struct routes *own)
{
	for_each(other, own->items, own->count) {
		if (ip_same_network(&route->destination, &other->destination) &&
		    route->table == other->table)
			return true;
	}
	return false;
}

/* Routes that named the lease's own gateway follow it. */
static void replace_gateway(struct lease *lease, const struct ip *gateway)
{
	const struct ip *earlier = lease_gateway(lease, gateway->family);

	for_each(route, lease->routes, lease->route_count) {
		if (earlier && ip_eq(&route->gateway, earlier))
			route->gateway = *gateway;
	}
	for_each(address, lease->addresses, lease->address_count) {
		if (address->ip.family == gateway->family)
			address->gateway = *gateway;
	}
}

int plan_amend_lease(const struct link_settings *settings, struct arena *arena, struct lease *lease,
		     struct error *err)
{
	const struct routes own = settings_routes(settings, arena);
	struct routes all = { 0 };

	if (check_fit(settings, lease, err) < 0)
		return err->code;
	for_each(gateway, settings->gateways, ARRAY_SIZE(settings->gateways)) {
		if (gateway->family)
			replace_gateway(lease, gateway);
	}
	for_each(route, lease->routes, lease->route_count) {
		if (!is_overridden(route, &own))
			*arena_push(arena, all.items, all.count) = *route;
	}
	for_each(route, own.items, own.count)
		*arena_push(arena, all.items, all.count) = *route;
	lease->routes = all.items;
	lease->route_count = all.count;
	return 0;
}

/* Every link has the same settings, so the loopback link shows which of them this kernel has. */
static int check_sysctls(const struct subject *subject, struct error *err)
{
	struct arena *arena = subject->preflight->arena;
	const struct sysctls sysctls = settings_sysctls(subject->settings, arena);
	char value[SYSCTL_VALUE_SIZE];

	for_each(sysctl, sysctls.items, sysctls.count) {
		if (!subject->site->link.index)
			return error_set(err, -EOPNOTSUPP, "\"sysctl\" needs a netdev");
		if (sysctl_read("lo", sysctl->name, value, err) == -ENOENT)
			return error_set(err, -EINVAL, "sysctl: this kernel has no \"%s\"",
					 addressing_sysctl_key(sysctl, arena));
	}
	return 0;
}

static int inspect_slaac(const struct subject *subject, struct error *err)
{
	struct lease_address any = { .ip.family = AF_INET6 };

	if (!subject->site->link.index)
		return error_set(err, -EINVAL, "ipam: \"slaac\" needs a netdev");
	if (!file_exists(AT_FDCWD, "/proc/sys/net/ipv6"))
		return error_set(err, -EINVAL, "ipam: \"slaac\" needs a kernel with IPv6");
	subject->saved->slaac = true;
	return check_fit(subject->settings,
			 &(struct lease){ .addresses = &any, .address_count = 1 }, err);
}

int addresses_inspect(struct preflight *preflight, size_t position, struct error *err)
{
	const struct subject subject = subject_at(preflight, position);
	const enum ipam_source source = plan_address_source(subject.link);

	if (subject.link->attach == ATTACH_RDMA)
		return 0;
	if (check_sysctls(&subject, err) < 0)
		return err->code;
	if (source == IPAM_SLAAC)
		return inspect_slaac(&subject, err);
	if (source == IPAM_FROM_HOST && host_lease_read(&subject, err) < 0)
		return error_wrap(err, "ipam: \"fromHost\"");
	if (source == IPAM_FROM_HOST || source == IPAM_NONE)
		return check_fit(subject.settings, &subject.site->host_lease, err);
	return 0;
}
