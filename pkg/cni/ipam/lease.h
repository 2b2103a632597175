/* The addresses, routes and DNS settings in a CNI result of any version. */
#pragma once

#include "pkg/base/json.h"
#include "pkg/kernel/netlink/route.h"

struct lease_address {
	struct ip ip;
	struct ip gateway; /* or absent */
	int interface;     /* its index in the result's "interfaces", or -1 */
};

/* A zeroed lease is empty. */
struct lease {
	struct lease_address *addresses;
	size_t address_count;
	struct route *routes;
	size_t route_count;

	/* With "fromHost", routes that no result shows: other tables', and IPv4's through IPv6. */
	struct routes host_routes;
	const json_t *dns; /* borrowed from the result, or NULL */
};

int lease_read(const json_t *result, struct arena *arena, struct lease *out, struct error *err);

void lease_add_address(struct lease *lease, const struct ip *ip, struct ip gateway,
		       struct arena *arena);

/* The first gateway of a family, or NULL. */
const struct ip *lease_gateway(const struct lease *lease, int family);
bool lease_has_address(const struct lease *lease, const struct ip *ip);
bool lease_has_family(const struct lease *lease, int family);
