#include "pkg/daemon/host/bridges/rewire.h"

#include <errno.h>

#include "pkg/base/log.h"
#include "pkg/common/ovsdb/change.h"
#include "pkg/common/ovsdb/table.h"

/* Several PFs may set out to make PLANES_BRIDGE at once, and only one of them can. */
enum { COMMIT_ATTEMPTS = 3 };

/* uplink_of may be NULL. */
static json_t *owned_port(const char *uplink_of)
{
	json_t *port = must(json_object());

	row_map_put(port, "external_ids", OWNER_KEY, BRIDGE_OWNER);
	row_map_put(port, "external_ids", UPLINK_KEY, uplink_of);
	return port;
}

static void add_bridge(json_t *operations, const struct wiring *wiring, const char *name)
{
	json_t *bridge = named_row(name), *interface = named_row(name);

	json_put_text(interface, "type", "internal");
	json_object_set_new(bridge, "ports",
			    change_insert_port(operations, owned_port(NULL), interface));
	json_put_text(bridge, "datapath_type", wiring->datapath_type);
	row_map_put(bridge, "external_ids", OWNER_KEY, BRIDGE_OWNER);
	row_map_put(bridge, "external_ids", "bridge-id", name);

	/* Without flows of its own, it would switch frames between all the uplinks. */
	if (str_eq(name, PLANES_BRIDGE))
		json_put_text(bridge, "fail_mode", "secure");
	operation_mutate(operations, "Open_vSwitch", where_all(), "bridges", "insert",
			 operation_insert(operations, "Bridge", bridge));
}

static void describe_uplink(json_t *interface, const struct wiring *wiring)
{
	json_put_text(interface, "type", wiring->interface_type);
	if (wiring->mtu)
		json_put_int(interface, "mtu_request", wiring->mtu);
}

/* NVIDIA's xplane service finds a rail's ports by these. */
static void label_for_xplane(json_t *interface, const struct wiring *wiring, bool is_uplink)
{
	scoped(mem) char *plane = xprintf("%d", wiring->plane);

	row_map_put(interface, "external_ids", "xplane-group-id", wiring->plane_group);
	if (!is_uplink)
		return row_map_put(interface, "external_ids", "xplane-downlink", "patch");
	row_map_put(interface, "external_ids", "xplane-uplink", "true");
	row_map_put(interface, "external_ids", "xplane-plane-id", plane);
	if (wiring->interface_type)
		row_map_put(interface, "options", "dpdk-lsc-interrupt", "true");
}

static void add_link(json_t *operations, const struct wiring *wiring,
		     const struct wanted_link *link)
{
	json_t *interface = named_row(link->name);

	if (link->peer) {
		json_put_text(interface, "type", "patch");
		row_map_put(interface, "options", "peer", link->peer);
	} else {
		describe_uplink(interface, wiring);
	}
	if (str_eq(link->bridge, PLANES_BRIDGE))
		label_for_xplane(interface, wiring, !link->peer);
	change_add_port(operations, link->bridge, owned_port(link->peer ? NULL : wiring->pf_id),
			interface);
}

static json_t *operations_for(const struct wiring *wiring, const struct rewiring *work)
{
	json_t *operations = must(json_array());

	if (work->stale)
		change_remove_port(operations, work->stale->port_uuid);
	if (work->retune) {
		json_t *columns = must(json_object());

		describe_uplink(columns, wiring);
		operation_update(operations, "Interface", where_named(work->retune->name), columns);
	}
	for_each(name, work->bridges.items, work->bridges.count)
		add_bridge(operations, wiring, *name);
	for_each(link, work->links, work->link_count)
		add_link(operations, wiring, link);
	return operations;
}

/* Another PF's ports may have joined it meanwhile, and then it stays. */
static int remove_empty_bridge(struct ovsdb *db, const struct bridge_link *own_port,
			       struct error *err)
{
	static const char *const columns[] = { "_uuid", NULL };
	scoped(json) json_t *alone = where_one("ports", "==", uuid_value(own_port->port_uuid));
	scoped(json) json_t *row = NULL;
	long long serial = 0;

	if (table_find(db, "Bridge", json_incref(alone), columns, &row, err) < 0)
		return err->code;
	if (!row)
		return 0;

	json_t *operations = must(json_array());

	operation_require(operations, "Bridge", json_incref(alone), 0);
	operation_mutate(operations, "Open_vSwitch", where_all(), "bridges", "delete",
			 json_incref(json_object_get(row, "_uuid")));
	return change_commit(db, operations, &serial, err);
}

static void restore_link(json_t *operations, const struct bridge_link *before)
{
	json_t *mtu =
		before->mtu_request ? json_integer(before->mtu_request) : json_pack("[s[]]", "set");

	operation_update(operations, "Interface", where_named(before->name),
			 must(json_pack("{ssso}", "type", before->type, "mtu_request", mtu)));
}

/* PLANES_BRIDGE goes with the last PF that fails, whichever has made it. */
static int take_back(const char *socket_path, const struct rewiring *work, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(ovsdb) struct ovsdb db = { 0 };
	scoped(json) json_t *operations = must(json_array());
	struct strings emptied = strings_copy(&arena, &work->bridges);
	struct bridges now;
	long long serial = 0;

	if (ovsdb_open(&db, socket_path, OVSDB_WAIT_MS, err) < 0 ||
	    bridges_select(&db, &arena, &now, err) < 0)
		return err->code;
	if (work->retune)
		restore_link(operations, work->retune);
	for_each(wanted, work->links, work->link_count) {
		const struct bridge_link *link = bridges_find_link(&now, wanted->name);

		if (link && link->ours)
			change_remove_port(operations, link->port_uuid);
		if (str_eq(wanted->bridge, PLANES_BRIDGE) && !strings_have(&emptied, PLANES_BRIDGE))
			strings_add(&arena, &emptied, PLANES_BRIDGE);
	}
	if (change_commit(&db, take(operations), &serial, err) < 0)
		return err->code;
	for_each(name, emptied.items, emptied.count) {
		const struct bridge_link *own_port = bridges_find_link(&now, *name);

		if (own_port && own_port->ours && remove_empty_bridge(&db, own_port, err) < 0)
			return err->code;
	}
	return 0;
}

static int await_links(struct ovsdb *db, long long serial, const struct rewiring *work,
		       struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct ovs_ports ports = { 0 };

	/* A bridge's own port is refused if the host has a link of that name. */
	for_each(name, work->bridges.items, work->bridges.count)
		*arena_push(&arena, ports.items, ports.count) =
			(struct ovs_port){ .name = *name, .bridge = *name };
	for_each(link, work->links, work->link_count)
		*arena_push(&arena, ports.items, ports.count) =
			(struct ovs_port){ .name = link->name, .bridge = link->bridge };
	if (work->retune)
		*arena_push(&arena, ports.items, ports.count) =
			(struct ovs_port){ .name = work->retune->name,
					   .bridge = work->retune->bridge };
	return change_await(db, serial, &ports, err);
}

int rewire(const char *socket_path, const struct wiring *wiring, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(ovsdb) struct ovsdb db = { 0 };
	struct rewiring work = { 0 };
	struct bridges now;
	struct error leftover;
	long long serial = 0;
	int rc = -EINVAL;

	if (ovsdb_open(&db, socket_path, OVSDB_WAIT_MS, err) < 0)
		return err->code;
	for (int attempt = 0; rc == -EINVAL && attempt < COMMIT_ATTEMPTS; attempt++) {
		if (bridges_select(&db, &arena, &now, err) < 0 ||
		    wiring_compare(wiring, &now, &arena, &work, err) < 0)
			return err->code;
		if (rewiring_is_empty(&work))
			return 0;
		rc = change_commit(&db, operations_for(wiring, &work), &serial, err);
	}
	if (rc == -EINVAL || rc == -ENODEV || rc == -EAGAIN) /* nothing has been changed */
		return rc;
	if (rc == 0 && await_links(&db, serial, &work, err) == 0)
		return 1;
	if (take_back(socket_path, &work, &leftover) < 0)
		log_warning("%s: cannot take a failed change back: %s", wiring->pf_id,
			    leftover.text);
	return err->code;
}

int unwire(const char *socket_path, const char *pf_id, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(ovsdb) struct ovsdb db = { 0 };
	scoped(json) json_t *operations = must(json_array());
	const int rc = ovsdb_open(&db, socket_path, OVSDB_SHORT_WAIT_MS, err);
	struct bridges now;
	long long serial = 0;

	if (rc == -ENOENT || rc == -ECONNREFUSED)
		return 0;
	if (rc < 0 || bridges_select(&db, &arena, &now, err) < 0)
		return err->code;
	for_each(link, now.links, now.link_count) {
		if (link->ours && str_eq(link->uplink_of, pf_id))
			change_remove_port(operations, link->port_uuid);
	}
	if (!json_array_size(operations))
		return 0;
	if (change_commit(&db, take(operations), &serial, err) < 0 ||
	    change_await(&db, serial, &(struct ovs_ports){ 0 }, err) < 0)
		return err->code;
	return 1;
}
