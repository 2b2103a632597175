#include "pkg/daemon/host/bridges/bridges.h"

#include <fcntl.h>

#include "pkg/base/clock.h"
#include "pkg/base/file.h"
#include "pkg/base/hash.h"
#include "pkg/common/ovsdb/table.h"

struct tables {
	struct arena *arena;
	json_t *ports; /* these two by UUID */
	json_t *interfaces;
};

static json_t *rows_by_uuid(const json_t *rows)
{
	json_t *index = must(json_object()), *row = NULL;
	size_t i = 0;

	json_array_foreach(rows, i, row)
		json_object_set(index, str_or(uuid_text(json_object_get(row, "_uuid")), ""), row);
	return index;
}

static const char *uuid_at(const json_t *row, const char *column, size_t index)
{
	return str_or(uuid_text(column_at(row, column, index)), "");
}

static const char *text_in(const struct tables *tables, const json_t *row, const char *column,
			   const char *fallback)
{
	return arena_strdup(tables->arena, str_or(column_text(row, column), fallback));
}

/* The second key is ovs-cni's. */
static bool is_of_a_pod(const json_t *port)
{
	return column_map_text(port, "external_ids", HOLDER_KEY) ||
	       column_map_text(port, "external_ids", "contNetns");
}

static void add_port(const struct tables *tables, const char *bridge, const char *uuid,
		     struct bridges *out)
{
	const json_t *port = json_object_get(tables->ports, uuid);
	struct arena *arena = tables->arena;

	for (size_t i = 0; !is_of_a_pod(port) && i < column_count(port, "interfaces"); i++) {
		const json_t *row =
			json_object_get(tables->interfaces, uuid_at(port, "interfaces", i));

		*arena_push(arena, out->links, out->link_count) = (struct bridge_link){
			.name = text_in(tables, row, "name", ""),
			.bridge = bridge,
			.type = text_in(tables, row, "type", "system"),
			.port_uuid = arena_strdup(arena, uuid),
			.uplink_of = arena_strdup(
				arena, column_map_text(port, "external_ids", UPLINK_KEY)),
			.error = text_in(tables, row, "error", NULL),
			.mtu_request = (int)column_int(row, "mtu_request", 0),
			.taken = column_int(row, "ofport", 0) > 0,
			.ours = str_eq(column_map_text(port, "external_ids", OWNER_KEY),
				       BRIDGE_OWNER),
		};
	}
}

/* A sum, since the server lists rows in no fixed order. */
static uint64_t digest_of(const struct bridges *bridges)
{
	scoped(arena) struct arena arena = { 0 };
	uint64_t sum = hash_text(HASH_START, str_or(bridges->error, ""));

	sum += bridges->offloads + 2U * bridges->has_doca;
	for_each(bridge, bridges->items, bridges->count)
		sum += hash_text(hash_text(HASH_START, bridge->name), bridge->datapath_type);
	for_each(link, bridges->links, bridges->link_count)
		sum += hash_text(HASH_START,
				 arena_printf(&arena, "%s %s %s %s %s %d %d %d", link->name,
					      link->bridge, link->type, str_or(link->uplink_of, ""),
					      str_or(link->error, ""), link->mtu_request,
					      link->taken, link->ours));
	return sum;
}

int bridges_select(struct ovsdb *db, struct arena *arena, struct bridges *out, struct error *err)
{
	static const char *const bridge_columns[] = { "name", "datapath_type", "ports", NULL };
	static const char *const port_columns[] = { "_uuid", "interfaces", "external_ids", NULL };
	static const char *const link_columns[] = { "_uuid",  "name",  "type", "mtu_request",
						    "ofport", "error", NULL };
	static const char *const switch_columns[] = { "other_config", "cur_cfg", "next_cfg", NULL };
	json_t *operations = must(json_array());
	scoped(json) json_t *results = NULL;

	*out = (struct bridges){ .asked_ns = clock_ns() };
	operation_select(operations, "Bridge", where_all(), bridge_columns);
	operation_select(operations, "Port", where_all(), port_columns);
	operation_select(operations, "Interface", where_all(), link_columns);
	operation_select(operations, "Open_vSwitch", where_all(), switch_columns);
	if (ovsdb_transact(db, operations, &results, err) < 0)
		return err->code;

	scoped(json) json_t *ports = rows_by_uuid(result_rows(results, 1));
	scoped(json) json_t *interfaces = rows_by_uuid(result_rows(results, 2));
	const struct tables tables = { arena, ports, interfaces };
	const json_t *row = json_array_get(result_rows(results, 3), 0);
	size_t i = 0;

	out->offloads = str_eq_nocase(column_map_text(row, "other_config", "hw-offload"), "true");
	out->has_doca = str_eq_nocase(column_map_text(row, "other_config", "doca-init"), "true");
	out->applied = column_int(row, "cur_cfg", 0);
	out->is_behind = out->applied < column_int(row, "next_cfg", 0);
	json_array_foreach(result_rows(results, 0), i, row) {
		const struct bridge bridge = { text_in(&tables, row, "name", ""),
					       text_in(&tables, row, "datapath_type", "system") };

		*arena_push(arena, out->items, out->count) = bridge;
		for (size_t p = 0; p < column_count(row, "ports"); p++)
			add_port(&tables, bridge.name, uuid_at(row, "ports", p), out);
	}
	return 0;
}

static bool pid_file_is_locked(const char *socket_path, struct arena *arena)
{
	const char *path = arena_printf(arena, "%.*sovs-vswitchd.pid",
					(int)(path_base(socket_path) - socket_path), socket_path);
	scoped(fd) int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct flock lock = { .l_type = F_WRLCK };

	return file >= 0 && fcntl(file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

const struct bridges *bridges_read(const char *socket_path, struct arena *arena)
{
	struct bridges *out = arena_new(arena, struct bridges, 1);
	scoped(ovsdb) struct ovsdb db = { 0 };
	struct error err;

	out->asked_ns = clock_ns();
	if (ovsdb_open(&db, socket_path, OVSDB_SHORT_WAIT_MS, &err) < 0 ||
	    bridges_select(&db, arena, out, &err) < 0)
		out->error = arena_strdup(arena, err.text);
	out->has_pid_file = pid_file_is_locked(socket_path, arena);
	out->digest = digest_of(out);
	return out;
}

const struct bridges *bridges_without_vswitchd(const char *socket_path, int64_t asked_ns,
					       struct arena *arena)
{
	struct bridges *out = arena_new(arena, struct bridges, 1);

	out->asked_ns = asked_ns;
	out->error = arena_printf(arena, "Open vSwitch at %s: ovs-vswitchd has stopped, or hangs",
				  socket_path);
	out->digest = digest_of(out);
	return out;
}

const struct bridges *bridges_copy(const struct bridges *bridges, struct arena *arena)
{
	struct bridges *out = arena_new(arena, struct bridges, 1);

	*out = *bridges;
	out->error = arena_strdup(arena, bridges->error);
	out->items = NULL;
	out->links = NULL;
	out->count = out->link_count = 0;
	for_each(bridge, bridges->items, bridges->count)
		*arena_push(arena, out->items, out->count) =
			(struct bridge){ arena_strdup(arena, bridge->name),
					 arena_strdup(arena, bridge->datapath_type) };
	for_each(link, bridges->links, bridges->link_count) {
		struct bridge_link *copy = arena_push(arena, out->links, out->link_count);

		*copy = *link;
		copy->name = arena_strdup(arena, link->name);
		copy->bridge = arena_strdup(arena, link->bridge);
		copy->type = arena_strdup(arena, link->type);
		copy->port_uuid = arena_strdup(arena, link->port_uuid);
		copy->uplink_of = arena_strdup(arena, link->uplink_of);
		copy->error = arena_strdup(arena, link->error);
	}
	return out;
}

const struct bridge *bridges_find(const struct bridges *bridges, const char *name)
{
	for_each(bridge, bridges->items, bridges->count) {
		if (str_eq(bridge->name, name))
			return bridge;
	}
	return NULL;
}

const struct bridge_link *bridges_find_link(const struct bridges *bridges, const char *name)
{
	for_each(link, bridges->links, bridges->link_count) {
		if (str_eq(link->name, name))
			return link;
	}
	return NULL;
}
