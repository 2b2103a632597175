#include <errno.h>

#include "pkg/cni/apply/apply.h"
#include "pkg/common/ovsdb/change.h"

/* A representor passes no frame above its own MTU. A VF without a netdev has only the network's. */
static int mtu_at(const struct apply *apply, size_t position)
{
	const struct link *link = &apply->in_pod[position];

	return link->index ? link->mtu : apply->preflight->plan->links[position].settings.mtu;
}

static int add_ports(const struct apply *apply, struct error *err)
{
	const struct preflight *preflight = apply->preflight;
	scoped(ovsdb) struct ovsdb db = { 0 };
	struct ovs_ports ports = { 0 };

	for (size_t i = 0; i < preflight->plan->link_count; i++) {
		struct ovs_port port = preflight->sites[i].port;

		port.mtu = mtu_at(apply, i);
		if (port.name)
			*arena_push(preflight->arena, ports.items, ports.count) = port;
	}
	if (!ports.count || (ovsdb_open(&db, preflight->ovs_socket, OVSDB_WAIT_MS, err) == 0 &&
			     ovs_add_ports(&db, &ports, err) == 0))
		return 0;
	return ovsdb_is_away(err->code) ? error_set(err, -EAGAIN, "%s", err->text) : err->code;
}

/* The representors come up last, because ovs-vswitchd may write their flags until it has them. */
int apply_ports(const struct apply *apply, struct error *err)
{
	const struct preflight *preflight = apply->preflight;

	if (add_ports(apply, err) < 0)
		return err->code;
	for (size_t i = 0; i < preflight->plan->link_count; i++) {
		const struct site *site = &preflight->sites[i];
		const struct link_change raise = { .mtu = mtu_at(apply, i), .up = true };

		if (site->port.name &&
		    netlink_send(&preflight->host->route,
				 link_change_message(site->representor_index, &raise), err) < 0) {
			error_wrap(err, "cannot set the representor %s up", site->port.name);
			return preflight_blame(&preflight->plan->links[i], err);
		}
	}
	return 0;
}
