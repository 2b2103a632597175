/* What each link's IPAM plugin is given. */
#pragma once

#include "pkg/cni/plan/plan.h"

/*
 * The network's whole config with this link's "ipam", and without "rails". prevResult is left out
 * too, so that the lease can be stored. The link's "ipam" must name a plugin.
 */
int plan_lease(const struct request *request, const struct plan_link *link, struct arena *arena,
	       struct record_lease *out, struct error *err);

/* The leases that a config takes if each of its rails is attached: for when no record says. */
void plan_leases_of_config(const struct request *request, const struct network *network,
			   struct arena *arena, struct record *out);
