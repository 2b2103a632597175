#include "pkg/cni/undo/representor.h"

#include <errno.h>

#include "pkg/base/log.h"
#include "pkg/common/ovsdb/change.h"

static int remove_through(struct ovsdb *db, const struct restore *restore, struct error *err)
{
	const struct record *record = restore->record;

	if (!restore->partial)
		return ovs_remove_ports(db, RECORD_PORT_OWNER, record->key, NULL, err);
	for_each(link, record->links, record->link_count) {
		if (link->port.name &&
		    ovs_remove_ports(db, RECORD_PORT_OWNER, record->key, link->port.name, err) < 0)
			return err->code;
	}
	return 0;
}

/* A stopped Open vSwitch keeps its ports in its database, so it must answer. */
int remove_ports(const struct restore *restore, struct error *err)
{
	const char *socket = restore->record->ovs_socket;
	scoped(ovsdb) struct ovsdb db = { 0 };

	if (!socket)
		return 0;
	if (restore->undo->keeps_ports)
		return error_set(err, -ETIME, "Open vSwitch at %s does not answer", socket);
	if (ovsdb_open(&db, socket, OVSDB_SHORT_WAIT_MS, err) == 0 &&
	    remove_through(&db, restore, err) == 0)
		return 0;

	/* Callers take -ETIMEDOUT for IPAM's, and stop releasing addresses. */
	return error_set(err, err->code == -ETIMEDOUT ? -ETIME : -EIO,
			 "its ports are not removed: %s", err->text);
}

/* ADD sets both again, so a refusal need not keep the function from its next pod. */
void restore_representor(const struct restore *restore, size_t position)
{
	const struct saved_port *saved = &restore->record->links[position].port;
	const struct link_change change = { .mtu = saved->mtu, .down = !saved->up };
	struct netlink *route = &restore->undo->host->route;
	struct link link;
	struct error err;

	if (!saved->name)
		return;
	if ((link_get(route, saved->name, &link, &err) < 0 ||
	     netlink_send(route, link_change_message(link.index, &change), &err) < 0) &&
	    err.code != -ENODEV)
		log_warning("the representor %s is not restored in full: %s", saved->name,
			    err.text);
}
