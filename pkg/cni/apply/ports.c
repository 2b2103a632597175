#include <errno.h>

#include "pkg/cni/apply/apply.h"
#include "pkg/common/ovsdb/change.h"

/* A representor passes no frame above its own MTU, and its VF has carrier only while it is up. */
static int raise_representor(const struct preflight *preflight, const struct site *site, int mtu,
			     struct error *err)
{
	const struct link_change change = { .mtu = mtu, .up = true };

	if (netlink_send(&preflight->host->route,
			 link_change_message(site->representor_index, &change), err) < 0)
		return error_wrap(err, "cannot set the representor %s up", site->port.name);
	return 0;
}

int apply_ports(const struct apply *apply, struct error *err)
{
	const struct preflight *preflight = apply->preflight;
	scoped(ovsdb) struct ovsdb db = { 0 };
	struct ovs_ports ports = { 0 };

	for (size_t i = 0; i < preflight->plan->link_count; i++) {
		const struct plan_link *link = &preflight->plan->links[i];
		const struct site *site = &preflight->sites[i];

		if (!site->port.name)
			continue;

		struct ovs_port *port = arena_push(preflight->arena, ports.items, ports.count);

		*port = site->port;
		port->mtu = apply->in_pod[i].index ? apply->in_pod[i].mtu : link->settings.mtu;
		if (raise_representor(preflight, site, port->mtu, err) < 0)
			return preflight_blame(link, err);
	}
	if (!ports.count || (ovsdb_open(&db, preflight->ovs_socket, OVSDB_WAIT_MS, err) == 0 &&
			     ovs_add_ports(&db, &ports, err) == 0))
		return 0;
	return ovsdb_is_away(err->code) ? error_set(err, -EAGAIN, "%s", err->text) : err->code;
}
