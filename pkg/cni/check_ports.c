#include "pkg/cni/check_ports.h"

#include <errno.h>

#include "pkg/common/ovsdb/port.h"

/* Its link state is not compared: the daemon lowers it while the rail has no uplink. */
static int compare(const struct ovsdb *db, const char *key, const struct saved_port *saved,
		   const struct ovs_port *port, struct arena *arena, struct error *err)
{
	const char *vlans = ovs_port_vlans(port, arena);

	if (!str_eq(port->bridge, saved->bridge) || !str_eq(port->holder, key))
		return ovsdb_fail(db, err, -ENODEV, "the pod's port %s is missing from bridge %s",
				  saved->name, saved->bridge);
	if (!str_eq(vlans, saved->vlans))
		return ovsdb_fail(db, err, -EINVAL, "%s carries %.200s, not %.200s", saved->name,
				  vlans, saved->vlans);
	if (!port->taken)
		return ovsdb_fail(db, err, -ENODEV, "ovs-vswitchd does not have %s: %.300s",
				  saved->name, str_or(port->error, "its log says why"));
	return 0;
}

int check_ports(struct call *call, const struct record *record)
{
	scoped(ovsdb) struct ovsdb db = { 0 };
	struct error *err = &call->error;

	if (!record->ovs_socket)
		return 0;
	if (ovsdb_open(&db, record->ovs_socket, OVSDB_SHORT_WAIT_MS, err) < 0)
		return call_fail(call, CNI_TRY_AGAIN);
	for_each(link, record->links, record->link_count) {
		struct ovs_port port = { 0 };

		if (!link->port.name)
			continue;
		if (ovs_find_port(&db, link->port.name, &call->arena, &port, err) < 0)
			return call_fail(call, CNI_TRY_AGAIN);
		if (compare(&db, record->key, &link->port, &port, &call->arena, err) < 0) {
			error_wrap(err, "%s", link->ifname);
			return call_fail(call, CNI_CHECK_FAILED);
		}
	}
	return 0;
}
