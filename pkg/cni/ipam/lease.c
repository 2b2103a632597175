#include "pkg/cni/ipam/lease.h"

#include <limits.h>

#include "pkg/base/document.h"
#include "pkg/cni/netconf/addressing.h"

static int read_address(const json_t *object, const char *key, struct arena *arena,
			struct lease *lease, struct error *err)
{
	struct lease_address *address = arena_push(arena, lease->addresses, lease->address_count);

	address->interface = -1;
	if (addressing_read_ip(object, key, true, &address->ip, err) < 0 ||
	    addressing_read_ip(object, "gateway", false, &address->gateway, err) < 0 ||
	    document_int(object, "interface", -1, INT_MAX, &address->interface, err) < 0)
		return err->code;
	return addressing_check_gateway(&address->ip, &address->gateway, err);
}

static int read_routes(const json_t *object, struct arena *arena, struct lease *lease,
		       struct error *err)
{
	const json_t *item = NULL;
	size_t i = 0;

	json_array_foreach(document_get(object, "routes"), i, item) {
		struct route *route = arena_push(arena, lease->routes, lease->route_count);

		if (addressing_read_route(item, route, err) < 0)
			return error_wrap(err, "routes[%zu]", i);
	}
	return 0;
}

int lease_read(const json_t *result, struct arena *arena, struct lease *out, struct error *err)
{
	static const char *const legacy_keys[] = { "ip4", "ip6" };
	const json_t *dns = document_get(result, "dns");
	const json_t *item = NULL;
	size_t i = 0;

	*out = (struct lease){ .dns = json_object_size(dns) ? dns : NULL };
	json_array_foreach(document_get(result, "ips"), i, item) {
		if (read_address(item, "address", arena, out, err) < 0)
			return error_wrap(err, "ips[%zu]", i);
	}
	for (i = 0; i < ARRAY_SIZE(legacy_keys); i++) {
		item = document_get(result, legacy_keys[i]);
		if (item && (read_address(item, "ip", arena, out, err) < 0 ||
			     read_routes(item, arena, out, err) < 0))
			return error_wrap(err, "%s", legacy_keys[i]);
	}
	return read_routes(result, arena, out, err);
}

void lease_add_address(struct lease *lease, const struct ip *ip, struct ip gateway,
		       struct arena *arena)
{
	*arena_push(arena, lease->addresses, lease->address_count) =
		(struct lease_address){ .ip = *ip, .gateway = gateway, .interface = -1 };
}

const struct ip *lease_gateway(const struct lease *lease, int family)
{
	for (size_t i = 0; i < lease->address_count; i++) {
		if (lease->addresses[i].gateway.family == family)
			return &lease->addresses[i].gateway;
	}
	return NULL;
}

bool lease_has_family(const struct lease *lease, int family)
{
	for (size_t i = 0; i < lease->address_count; i++) {
		if (lease->addresses[i].ip.family == family)
			return true;
	}
	return false;
}

bool lease_has_address(const struct lease *lease, const struct ip *ip)
{
	for (size_t i = 0; i < lease->address_count; i++) {
		if (ip_eq(&lease->addresses[i].ip, ip))
			return true;
	}
	return false;
}
