/* Checks on all the "ipam" objects of a network together, so that no address has two nodes. */
#pragma once

#include "pkg/common/ipam_config.h"

enum { NETWORK_MAX_RAIL_ENTRIES = 64 }; /* in a network's "rails", those for planes included */

/*
 * Checks the "ipam" of a network and of each of its "rails", as far as that needs no node.
 * It passes over what is not about addresses, or has the wrong type. Errors are -EINVAL.
 */
int ipam_network_check(const json_t *network, struct error *err);

/* The same for networks that are attached together. */
int ipam_networks_check(const json_t *const *networks, size_t count, struct error *err);
