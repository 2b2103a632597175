#include "pkg/common/ovsdb/change.h"

#include <errno.h>
#include <inttypes.h>

#include "pkg/base/hash.h"
#include "pkg/common/ovsdb/table.h"

enum { FOLLOW_WAIT_MS = 1000 };

static json_t *trunks_value(const struct ovs_trunks *trunks)
{
	json_t *vlans = must(json_array());

	for (int vlan = 0; vlan <= OVS_MAX_VLAN; vlan++) {
		if (ovs_trunks_have(trunks, vlan))
			json_array_append_new(vlans, json_integer(vlan));
	}
	return must(json_pack("[so]", "set", vlans));
}

json_t *change_insert_port(json_t *operations, json_t *port, json_t *interface)
{
	json_put_text(port, "name", json_text_at(interface, "name"));
	json_object_set_new(port, "interfaces",
			    operation_insert(operations, "Interface", interface));
	return operation_insert(operations, "Port", port);
}

/* The server drops a port that no bridge refers to, so without the bridge this would do nothing. */
void change_add_port(json_t *operations, const char *bridge, json_t *port, json_t *interface)
{
	operation_require(operations, "Bridge", where_named(bridge), 0);
	operation_mutate(operations, "Bridge", where_named(bridge), "ports", "insert",
			 change_insert_port(operations, port, interface));
}

static json_t *held_row(const char *owner, const char *holder)
{
	json_t *row = must(json_object());

	row_map_put(row, "external_ids", OWNER_KEY, owner);
	row_map_put(row, "external_ids", HOLDER_KEY, holder);
	return row;
}

static void add_port(json_t *operations, const struct ovs_port *port)
{
	json_t *interface = named_row(port->name), *row = held_row(port->owner, port->holder);

	json_put_text(interface, "type", port->type);
	if (port->mtu)
		json_put_int(interface, "mtu_request", port->mtu);
	if (port->access)
		json_put_int(row, "tag", port->tag);
	else
		json_object_set_new(row, "trunks", trunks_value(&port->trunks));
	change_add_port(operations, port->bridge, row, interface);
}

void change_remove_port(json_t *operations, const char *uuid)
{
	operation_mutate(operations, "Bridge", where_one("ports", "includes", uuid_value(uuid)),
			 "ports", "delete", uuid_value(uuid));
}

/* ovs-vswitchd copies next_cfg to cur_cfg when it has applied all that came before. */
int change_commit(struct ovsdb *db, json_t *operations, long long *serial, struct error *err)
{
	static const char *const columns[] = { "next_cfg", NULL };
	scoped(json) json_t *results = NULL;

	operation_mutate(operations, "Open_vSwitch", where_all(), "next_cfg",
			 "+=", json_integer(1));

	const size_t last = json_array_size(operations);

	operation_select(operations, "Open_vSwitch", where_all(), columns);

	const int rc = ovsdb_transact(db, operations, &results, err);

	if (rc < 0)
		return rc == -ESTALE ? ovsdb_fail(db, err, -ENODEV, "the bridge has gone") : rc;
	*serial = column_int(json_array_get(result_rows(results, last), 0), "next_cfg", -1);
	return *serial < 0 ? ovsdb_fail(db, err, -EAGAIN, "its database is not initialised yet")
			   : 0;
}

/* The server does the waiting, so the connection's own deadline moves by as much. */
static void require_applied(struct ovsdb *db, json_t *operations, long long serial, int wait_ms)
{
	operation_require(operations, "Open_vSwitch",
			  where_one("cur_cfg", ">=", json_integer(serial)), wait_ms);
	db->deadline_ms += wait_ms;
}

int change_await(struct ovsdb *db, long long serial, const struct ovs_ports *ports,
		 struct error *err)
{
	static const char *const columns[] = { "ofport", "error", NULL };
	json_t *operations = must(json_array());
	scoped(json) json_t *results = NULL;

	require_applied(db, operations, serial, db->wait_ms);
	for_each(port, ports->items, ports->count)
		operation_select(operations, "Interface", where_named(port->name), columns);

	const int rc = ovsdb_transact(db, operations, &results, err);

	if (rc == -ESTALE)
		return ovsdb_fail(
			db, err, -ETIMEDOUT,
			"ovs-vswitchd has not taken the change within %g s; is it running?",
			db->wait_ms / 1000.0);
	for (size_t i = 0; rc == 0 && i < ports->count; i++) {
		const json_t *row = json_array_get(result_rows(results, i + 1), 0);

		if (column_int(row, "ofport", 0) <= 0)
			return ovsdb_fail(db, err, -EINVAL,
					  "ovs-vswitchd has refused %s on bridge %s: %.300s",
					  ports->items[i].name, ports->items[i].bridge,
					  str_or(column_text(row, "error"), "its log says why"));
	}
	return rc;
}

/* A lock's name may have only letters, digits and '_'. */
static char *lock_of(const char *holder)
{
	return xprintf("rdma_%016" PRIx64, hash_text(HASH_START, holder));
}

/* The lock is granted before the transaction is sent, so a late grant has nothing behind it. */
int ovs_add_ports(struct ovsdb *db, const struct ovs_ports *ports, struct error *err)
{
	scoped(mem) char *lock = lock_of(ports->items[0].holder);
	long long serial = 0;

	if (ovsdb_steal(db, lock, err) < 0)
		return err->code;

	json_t *operations = must(json_pack("[{ssss}]", "op", "assert", "lock", lock));

	for_each(port, ports->items, ports->count)
		add_port(operations, port);
	if (change_commit(db, operations, &serial, err) < 0)
		return err->code;
	return change_await(db, serial, ports, err);
}

/*
 * In the userspace datapath, ovs-vswitchd writes a netdev's flags as it lets go of it, and so would
 * overwrite a change of state that the caller makes sooner. If it is stopped, that cannot happen.
 */
static void let_vswitchd_follow(struct ovsdb *db, long long serial)
{
	json_t *operations = must(json_array());
	struct error ignored;

	require_applied(db, operations, serial, FOLLOW_WAIT_MS);
	ovsdb_transact(db, operations, NULL, &ignored);
}

/* Ports go by UUID, so a removal that happens late cannot hit a successor of the same name. */
int ovs_remove_ports(struct ovsdb *db, const char *owner, const char *holder, const char *name,
		     struct error *err)
{
	static const char *const columns[] = { "_uuid", "name", NULL };
	scoped(mem) char *lock = lock_of(holder);
	scoped(json) json_t *held = held_row(owner, holder);
	scoped(json) json_t *search = must(json_array());
	scoped(json) json_t *removal = must(json_array());
	scoped(json) json_t *results = NULL;
	const json_t *row = NULL;
	long long serial = 0;
	size_t i = 0;

	operation_select(search, "Port",
			 where_one("external_ids", "includes",
				   json_incref(json_object_get(held, "external_ids"))),
			 columns);
	if (ovsdb_steal(db, lock, err) < 0 || ovsdb_transact(db, take(search), &results, err) < 0)
		return err->code;
	json_array_foreach(result_rows(results, 0), i, row) {
		if (!name || str_eq(column_text(row, "name"), name))
			change_remove_port(removal, uuid_text(json_object_get(row, "_uuid")));
	}

	/* The caller forgets the ports next, so a loss of power must not bring them back. */
	json_array_append_new(removal, json_pack("{sssb}", "op", "commit", "durable", true));
	if (change_commit(db, take(removal), &serial, err) < 0)
		return err->code;
	let_vswitchd_follow(db, serial);
	return 0;
}
