/*
 * host-local knows only its own node, so one config on many nodes gives out each address many
 * times. With the key "nodeNetwork", the CIDR that holds the nodes' own addresses, each subnet is
 * cut into one block for each address of that CIDR, and a node uses the block of its address.
 */
#pragma once

#include "pkg/base/json.h"
#include "pkg/kernel/netlink/route.h"

/* Narrows rangeStart and rangeEnd of each subnet to the block of the node with these addresses. */
int node_range_cut(json_t *ipam, const struct link_addresses *addresses, struct error *err);

/* The same for this host. Both leave a config without "nodeNetwork" alone. */
int node_range_apply(json_t *ipam, struct error *err);
