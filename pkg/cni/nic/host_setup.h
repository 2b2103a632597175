/*
 * What the host has put on a link, and the kernel drops when the link moves: addresses, routes,
 * neighbours, next hops and sysctls.
 */
#pragma once

#include "pkg/common/journal/record.h"

/*
 * It also looks in the journal for routes that the link shares with lent ones. A VF that the host
 * does not use is spared that, and most of its sysctls, which take hundreds of system calls.
 */
int host_setup_save(struct netlink *route, const char *journal_dir, const struct link *link,
		    bool is_vf, struct arena *arena, struct saved_netdev *saved, struct error *err);

/* Once the link has left: gives the host's multipath routes back to its other links. Only logs. */
void host_setup_keep_shared(struct netlink *route, const char *journal_dir,
			    const struct saved_netdev *saved);

/* Both can be repeated. What no retry would mend is a warning. Sysctls go before the link is up. */
int host_setup_restore_sysctls(const struct saved_netdev *saved, const char *ifname,
			       struct error *err);
int host_setup_restore(struct netlink *route, const char *journal_dir,
		       const struct saved_netdev *saved, int link_index, struct error *err);
