/* CHECK of a link's "gateway", "routes" and "sysctl". */
#pragma once

#include "pkg/cni/netconf/network.h"
#include "pkg/kernel/netlink/link.h"
#include "pkg/kernel/netlink/netns.h"

int check_settings(struct netns *pod, const struct link *link, const struct link_settings *settings,
		   struct error *err);

/*
 * A copy of prevResult (which may be NULL) for IPAM plugins, without the addresses whose gateway
 * the config has replaced: "static" takes such a one for a fault. The caller owns it.
 */
json_t *check_result_for_ipam(const json_t *prev_result, const struct network *network);
