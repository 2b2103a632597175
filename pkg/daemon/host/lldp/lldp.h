/* Listens for the switch at the other end of each of a rail's cables. It never transmits. */
#pragma once

#include "pkg/daemon/host/lldp/frame.h"
#include "pkg/daemon/loop/loop.h"

/* A plane has one cable, or in a bond one for each port. */
struct cable {
	const char *plane;  /* its title */
	size_t number;      /* from 0 */
	const char *netdev; /* NULL while the host has none, which counts as having no link */
	int num_vfs;
};

struct lldp;

/* Lives until the process ends. */
struct lldp *lldp_new(struct loop *loop);

/*
 * Says which cables there are now, and copies them. One that is left out keeps its switch for the
 * time to live, or for as long as the plane's first cable has no netdev.
 */
void lldp_follow(struct lldp *lldp, const struct cable *cables, size_t count);

/*
 * To be called once a second. Frames wait in the kernel until then, so they wake nothing. Returns
 * true if a cable's switch has changed since the last call.
 */
bool lldp_poll(struct lldp *lldp);

/* What the cable's switch last said, or NULL. Valid until the next turn of the loop. */
const struct lldp_frame *lldp_switch(const struct lldp *lldp, const char *plane, size_t number);

/* Gives a cable the switch that an earlier run of the daemon had heard. */
void lldp_recall(struct lldp *lldp, const char *plane, size_t number,
		 const struct lldp_frame *frame);
