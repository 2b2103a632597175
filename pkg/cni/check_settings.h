/* CHECK of a link's "gateway", "routes" and "sysctl". */
#pragma once

#include "pkg/cni/netconf/settings.h"
#include "pkg/kernel/netlink/link.h"
#include "pkg/kernel/netlink/netns.h"

int check_settings(struct netns *pod, const struct link *link, const struct link_settings *settings,
		   struct error *err);
