/* Ports of Open vSwitch's bridges, as its database has them. */
#pragma once

#include "pkg/common/ovsdb/ovsdb.h"

enum { OVS_MAX_VLAN = 4095 };

struct ovs_trunks {
	uint8_t bits[(OVS_MAX_VLAN + 1) / 8];
};

static inline void ovs_trunks_add(struct ovs_trunks *trunks, int vlan)
{
	trunks->bits[vlan / 8] |= (uint8_t)(1U << (vlan % 8));
}

static inline bool ovs_trunks_have(const struct ovs_trunks *trunks, int vlan)
{
	return trunks->bits[vlan / 8] & (1U << (vlan % 8));
}

/* One interface, with the port that it is in. A string that is empty or absent is NULL. */
struct ovs_port {
	const char *name; /* the interface's, which is its netdev's */
	const char *bridge;
	const char *type; /* NULL for a plain netdev; else "internal", "patch", "doca" and so on */
	int mtu;          /* that Open vSwitch is asked to set, or 0 */
	bool access;      /* it carries only the VLAN tag, untagged */
	int tag;
	struct ovs_trunks trunks; /* otherwise it carries these, or all if there are none */
	const char *owner;        /* from the port's external_ids: the program that made it */
	const char *holder;       /* likewise: the attachment that it was made for */

	/* These are only read. */
	bool taken;        /* ovs-vswitchd has given it a port number */
	const char *error; /* why ovs-vswitchd has not */
};

struct ovs_ports {
	struct ovs_port *items;
	size_t count;
};

/* "VLAN 7", "trunk 5,10-19" or "all VLANs". Ports that carry the same have the same text. */
const char *ovs_port_vlans(const struct ovs_port *port, struct arena *arena);

/* Returns 1, or 0 if no bridge has that netdev, by itself or in one of its own bonds. */
int ovs_find_port(struct ovsdb *db, const char *netdev, struct arena *arena, struct ovs_port *out,
		  struct error *err);

/* Returns 1 or 0. */
int ovs_has_bridge(struct ovsdb *db, const char *name, struct error *err);
