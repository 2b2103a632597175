/* Addresses, routes and sysctls as JSON spells them, in a config or in an IPAM plugin's result. */
#pragma once

#include "pkg/base/json.h"
#include "pkg/kernel/netlink/route.h"
#include "pkg/kernel/netlink/sysctl.h"

enum { ADDRESSING_MAX_ENTRIES = 64, ADDRESSING_FAMILIES = 2 };

/* A member that is absent or empty leaves *out alone, unless it is required. */
int addressing_read_ip(const json_t *object, const char *key, bool required, struct ip *out,
		       struct error *err);

/* Refuses a gateway of another family. */
int addressing_check_gateway(const struct ip *ip, const struct ip *gateway, struct error *err);

/* One route of a result. Unknown keys are passed over. */
int addressing_read_route(const json_t *object, struct route *out, struct error *err);

/* The values of a config's "gateway", "routes" and "sysctl". NULL gives none. */
int addressing_read_gateways(const json_t *value, struct ip out[ADDRESSING_FAMILIES],
			     struct error *err);
int addressing_read_routes(const json_t *value, struct arena *arena, struct routes *out,
			   struct error *err);
int addressing_read_sysctls(const json_t *value, struct arena *arena, struct sysctls *out,
			    struct error *err);

/* As a config spells it: "net.ipv4.conf.IFNAME.rp_filter". */
const char *addressing_sysctl_key(const struct sysctl *sysctl, struct arena *arena);
