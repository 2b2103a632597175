/* A link's addresses and routes where no IPAM gives them: the host's, and its config's own. */
#pragma once

#include "pkg/cni/plan/preflight.h"
#include "pkg/common/ipam_config.h"

static inline enum ipam_source plan_address_source(const struct plan_link *link)
{
	return ipam_source_of(link->settings.ipam);
}

/* Beyond rails, a link whose gateway comes from elsewhere must not take the default route. */
bool plan_routes_by_source(const struct plan_link *link);

/* Refuses keys that do not fit the link, and with "fromHost" fills in its site's lease. */
int addresses_inspect(struct preflight *preflight, size_t position, struct error *err);

/* Puts the config's "gateway" and "routes" over the lease's. Those that do not fit give -EINVAL. */
int plan_amend_lease(const struct link_settings *settings, struct arena *arena, struct lease *lease,
		     struct error *err);
