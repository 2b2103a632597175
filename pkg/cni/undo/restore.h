/* Gives a link that is back on the host its earlier settings. Each step can be repeated. */
#pragma once

#include "pkg/cni/nic/nic.h"
#include "pkg/cni/undo/undo.h"
#include "pkg/kernel/netlink/link.h"

struct restore {
	const struct undo *undo;
	const struct record *record;
	struct netns *pod; /* NULL if there is no way in */
	struct links in_pod;
	bool partial; /* the record is undo_part's */
	bool keeps_claims;
	int64_t deadline; /* until when a dying namespace's devices are awaited */
	struct arena *arena;
};

struct moved_link {
	const struct restore *restore;
	const struct record_link *saved;
	struct netlink *host;
	uint32_t mark;
	const struct nic *nic; /* NULL for a link that is no function's */
	const char *driver;    /* the present one */
};

/* Turns a refusal that no retry would change into a warning, so that the device is not held up. */
int unless_final(int rc, const struct moved_link *moved, struct error *err);

int restore_altnames(const struct moved_link *moved, struct netlink *route, const struct link *link,
		     const struct strings *names, struct error *err);
int restore_netdev(const struct moved_link *moved, const struct link *link, struct error *err);
