/* Open vSwitch's bridges. */
#pragma once

#include "pkg/common/ovsdb/port.h"

struct ovs_bridge {
	const char *name;
	const char *datapath_type; /* NULL for the default, which is "system" */
};

/* Returns 1, or 0 if there is none of that name. */
int ovs_find_bridge(struct ovsdb *db, const char *name, struct arena *arena, struct ovs_bridge *out,
		    struct error *err);

/*
 * Makes the bridge if it is absent, and puts the uplink on it, in one transaction. Of the uplink it
 * reads name, type and mtu. Returns 1 if it changed something, else 0. It gives -EEXIST for an
 * uplink that another bridge has, and for a bridge that has not the datapath_type that is given.
 * It waits for ovs-vswitchd, and takes its change back if that refuses or does not answer.
 */
int ovs_ensure_bridge(struct ovsdb *db, const struct ovs_bridge *bridge,
		      const struct ovs_port *uplink, struct error *err);
