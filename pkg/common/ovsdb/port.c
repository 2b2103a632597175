#include "pkg/common/ovsdb/port.h"

#include "pkg/common/ovsdb/table.h"

static const char *const bridge_columns[] = { "name", NULL };
static const char *const interface_columns[] = { "_uuid",  "name",  "type", "mtu_request",
						 "ofport", "error", NULL };
static const char *const port_columns[] = { "_uuid",  "interfaces",   "tag",
					    "trunks", "external_ids", NULL };

const char *ovs_port_vlans(const struct ovs_port *port, struct arena *arena)
{
	scoped(text) struct text list = { 0 };

	if (port->access)
		return arena_printf(arena, "VLAN %d", port->tag);
	for (int vlan = 0; vlan <= OVS_MAX_VLAN; vlan++) {
		const int first = vlan;

		if (!ovs_trunks_have(&port->trunks, vlan))
			continue;
		while (vlan < OVS_MAX_VLAN && ovs_trunks_have(&port->trunks, vlan + 1))
			vlan++;
		text_printf(&list, "%s%d", list.len ? "," : "trunk ", first);
		if (vlan > first)
			text_printf(&list, "-%d", vlan);
	}
	return arena_strdup(arena, str_or(text_str(&list), "all VLANs"));
}

static const char *uuid_of(const json_t *row)
{
	return uuid_text(json_object_get(row, "_uuid"));
}

static struct ovs_port read_port(const char *bridge, const json_t *port, const json_t *interface,
				 struct arena *arena)
{
	const char *type = column_text(interface, "type");
	struct ovs_port out = {
		.name = arena_strdup(arena, str_or(column_text(interface, "name"), "")),
		.bridge = arena_strdup(arena, bridge),
		.type = str_eq(type, "system") ? NULL : arena_strdup(arena, type),
		.mtu = (int)column_int(interface, "mtu_request", 0),
		.access = column_count(port, "tag"),
		.tag = (int)column_int(port, "tag", 0),
		.owner = arena_strdup(arena, column_map_text(port, "external_ids", OWNER_KEY)),
		.holder = arena_strdup(arena, column_map_text(port, "external_ids", HOLDER_KEY)),
		.taken = column_int(interface, "ofport", 0) > 0,
		.error = arena_strdup(arena, column_text(interface, "error")),
	};

	for (size_t i = 0; i < column_count(port, "trunks"); i++) {
		const long long vlan = json_integer_value(column_at(port, "trunks", i));

		if (vlan >= 0 && vlan <= OVS_MAX_VLAN)
			ovs_trunks_add(&out.trunks, (int)vlan);
	}
	return out;
}

/* The row whose column refers to another. *out stays NULL if there is none. */
static int find_parent(struct ovsdb *db, const json_t *child, const char *table, const char *column,
		       const char *const *columns, json_t **out, struct error *err)
{
	if (!child)
		return 0;
	return table_find(db, table, where_one(column, "includes", uuid_value(uuid_of(child))),
			  columns, out, err);
}

int ovs_find_port(struct ovsdb *db, const char *netdev, struct arena *arena, struct ovs_port *out,
		  struct error *err)
{
	scoped(json) json_t *interface = NULL;
	scoped(json) json_t *port = NULL;
	scoped(json) json_t *bridge = NULL;

	if (table_find(db, "Interface", where_named(netdev), interface_columns, &interface, err) ||
	    find_parent(db, interface, "Port", "interfaces", port_columns, &port, err) < 0 ||
	    find_parent(db, port, "Bridge", "ports", bridge_columns, &bridge, err) < 0)
		return err->code;
	if (!column_text(bridge, "name"))
		return 0;
	*out = read_port(column_text(bridge, "name"), port, interface, arena);
	return 1;
}

int ovs_has_bridge(struct ovsdb *db, const char *name, struct error *err)
{
	scoped(json) json_t *row = NULL;

	if (table_find(db, "Bridge", where_named(name), bridge_columns, &row, err) < 0)
		return err->code;
	return row != NULL;
}
