#include "pkg/daemon/cluster/status.h"

#include "pkg/daemon/cluster/fields.h"
#include "pkg/daemon/model/allocations/holdings.h"
#include "pkg/daemon/model/pools/place.h"

const json_t *status_rail(const json_t *status, const char *name)
{
	const json_t *rail = NULL;
	size_t i = 0;

	json_array_foreach(json_object_get(status, "rails"), i, rail) {
		if (str_eq(json_text_at(rail, "name"), name))
			return rail;
	}
	return NULL;
}

/* A PF that has the VFs that it should needs no reason, whatever else it awaits. */
static const char *vfs_reason(const struct view *view, const struct plane *plane,
			      struct arena *arena)
{
	if (plane_awaits_vfs(view->inventory, plane) && !switching_allows_vfs(plane))
		return switching_culprit(plane)->switching.cause;
	return plane_vfs_obstacle(view->inventory, plane, arena);
}

static void describe_pf(const struct view *view, const struct plane *plane, struct arena *arena,
			json_t *entry)
{
	const struct netdev *netdev = function_netdev(plane->pf, plane->port);
	const struct rdma_device *device = function_main_device(plane->pf);
	const struct rdma_port *port = function_port(plane->pf, plane->port);

	json_put_text(entry, "netdev", netdev ? netdev->name : NULL);
	json_put_text(entry, "rdmaDevice", device ? device->name : NULL);
	if (port && port->rate_mbps)
		json_put_int(entry, "rateMbps", port->rate_mbps);
	json_put_int(entry, "vfs", plane->pf->num_vfs);
	json_put_brief(entry, "vfsReason", vfs_reason(view, plane, arena));
}

/* A rail whose driver is gone keeps the link type that it had. */
static const char *link_type_of(const struct status_inputs *in, const struct rail *rail)
{
	const struct plane *plane = rail_first_present(rail);
	const struct rdma_port *port = plane->pf ? function_port(plane->pf, plane->port) : NULL;
	const char *before = json_text_at(status_rail(in->previous, rail->name), "linkType");

	if (port && port->link_type != LINK_UNKNOWN)
		return link_type_name(port->link_type);
	if (plane->pf && plane->pf->link_type != LINK_UNKNOWN)
		return link_type_name(plane->pf->link_type);
	for (enum link_type type = LINK_ETHER; type <= LINK_INFINIBAND; type++) {
		if (str_eq(before, link_type_name(type)))
			return link_type_name(type);
	}
	return NULL;
}

static void put_health(json_t *entry, enum fault fault)
{
	json_object_set_new(entry, "healthy", json_boolean(fault == FAULT_NONE));
	json_put_text(entry, "reason", fault == FAULT_NONE ? NULL : fault_name(fault));
}

static void describe_plane(const struct status_inputs *in, const struct plane *plane,
			   struct arena *arena, json_t *entry)
{
	json_put_text(entry, "pf", plane->pf_address);
	put_health(entry, plane_fault(in->view, in->health, plane));
	if (plane->setup && plane->setup->num_vfs)
		json_put_int(entry, "vfsWanted", plane->setup->num_vfs);
	if (plane->pf)
		describe_pf(in->view, plane, arena, entry);
	leaves_describe(in->lldp, in->view, plane, entry);
}

static void describe_rail(const struct status_inputs *in, const struct rail *rail, json_t *entry)
{
	scoped(arena) struct arena arena = { 0 };
	const struct rail_health health = rail_health(rail, in->health, in->view->inventory);

	json_put_text(entry, "name", rail->name);
	json_put_text(entry, "linkType", link_type_of(in, rail));
	json_put_text(entry, "message",
		      rail_trouble(rail, in->health, in->view->inventory, &arena));
	if (!rail_has_planes(rail))
		return describe_plane(in, rail->planes, &arena, entry);
	put_health(entry, health.fault);
	json_object_set_new(entry, "degraded", json_boolean(health.degraded));
	json_put_text(entry, "multiplane",
		      rail->setup ? multiplane_name(rail->setup->multiplane) : NULL);
	for_each(plane, rail->planes, rail->plane_count) {
		json_t *own = json_append_object(entry, "planes");

		json_put_int(own, "plane", plane->number);
		describe_plane(in, plane, &arena, own);
	}
}

/* losses are those of rails that still serve pods. */
static void judge_readiness(const struct view *view, const struct text *faults,
			    const struct text *losses, json_t *status)
{
	const char *reason = "RailsHealthy", *message = "every rail is healthy";
	const bool ready = view->rails.count && !faults->len && !view->cannot_record;

	if (faults->len) {
		reason = "RailDown";
		message = text_str(faults);
	} else if (!view->rails.count) {
		reason = "NoRails";
		message = "the node has no rail";
	} else if (view->cannot_record) {
		reason = "StateUnwritable";
		message = "all devices are withdrawn, because no allocation can be recorded";
	} else if (losses->len) {
		reason = "RailDegraded";
		message = text_str(losses);
	}
	json_object_set_new(status, "ready", json_boolean(ready));
	json_put_text(status, "reason", reason);
	json_put_brief(status, "message", message);
}

static void describe_rails(const struct status_inputs *in, json_t *status)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(text) struct text faults = { 0 };
	scoped(text) struct text losses = { 0 };
	const struct rails *rails = &in->view->rails;
	const char *link_type = NULL;
	size_t healthy = 0;

	for_each(rail, rails->items, rails->count) {
		json_t *entry = json_append_object(status, "rails");

		describe_rail(in, rail, entry);

		const char *type = json_text_at(entry, "linkType");

		healthy += json_flag_at(entry, "healthy");
		if (json_text_at(entry, "message"))
			text_join(json_flag_at(entry, "healthy") ? &losses : &faults, "; ",
				  json_text_at(entry, "message"));
		if (type)
			link_type = !link_type || str_eq(link_type, type) ? type : "mixed";
	}
	json_put_text(status, "healthyRails",
		      arena_printf(&arena, "%zu/%zu", healthy, rails->count));
	json_put_text(status, "linkType", link_type);
	json_put_text(status, "leafGroup", leaves_group(json_object_get(status, "rails"), &arena));
	judge_readiness(in->view, &faults, &losses, status);
}

struct tally {
	long long free;
	long long held;
};

static struct tally tally_pool(const struct pool *pool, const struct allocations *table)
{
	scoped(mem) bool *held = pool_held_units(pool, table);
	struct tally tally = { 0 };

	for (size_t i = 0; i < pool->unit_count; i++) {
		tally.held += held[i];
		tally.free += !held[i] && pool->units[i].fault == FAULT_NONE;
	}
	return tally;
}

static void describe_pool(const struct pool *pool, struct tally tally, json_t *entry)
{
	scoped(arena) struct arena arena = { 0 };
	const char *reason = pool->vacancy.cause;

	for (size_t i = 0; !reason && i < pool->unit_count; i++)
		reason = unit_reason(&pool->units[i], &arena);
	json_put_text(entry, "resource", pool->config->resource_name);
	json_put_text(entry, "mode", pool_mode_name(pool->config->mode));
	if (pool->config->api == POOL_API_DRA)
		json_put_text(entry, "api", pool_api_name(POOL_API_DRA));
	json_put_int(entry, "devices", (long long)pool->unit_count);
	json_put_int(entry, "healthy", (long long)pool_count_faults(pool, FAULT_NONE));
	json_put_int(entry, "free", tally.free);
	json_put_int(entry, "held", tally.held);
	json_put_brief(entry, "reason", reason);
}

/* A shared pool's many slots would hide how many VFs are left, so they count only on their own. */
static void describe_pools(const struct status_inputs *in, json_t *status)
{
	struct tally exclusive = { 0 }, shared = { 0 };
	const struct tally *shown = &shared;

	for_each(pool, in->view->pools.items, in->view->pools.count) {
		if (pool->foreign)
			continue;

		const struct tally tally = tally_pool(pool, in->table);
		struct tally *sum = pool_is_exclusive(pool) ? &exclusive : &shared;

		describe_pool(pool, tally, json_append_object(status, "pools"));
		sum->free += tally.free;
		sum->held += tally.held;
		if (pool_is_exclusive(pool) && pool->unit_count)
			shown = &exclusive;
	}
	json_put_int(status, "freeDevices", shown->free);
	json_put_int(status, "heldDevices", shown->held);
}

static const char *use_key(const char *pod_uid, const char *function, struct arena *arena)
{
	return arena_printf(arena, "%s %s", str_or(pod_uid, ""), function);
}

/* A new object that says, by use_key, why a function is not beside its container's GPU. */
static json_t *misalignments(const struct view *view, const struct allocations *table,
			     struct arena *arena)
{
	json_t *notes = must(json_object());

	for_each(row, table->rows, table->count) {
		for_each(function, (*row)->functions, (*row)->function_count) {
			const char *note = view_misalignment(view, function);

			if (note && !str_eq(note, NOTE_NO_GPU))
				json_put_brief(notes, use_key((*row)->pod_uid, function->id, arena),
					       note);
		}
	}
	return notes;
}

static void describe_holding(const struct holding *holding, const json_t *notes,
			     struct arena *arena, json_t *entry)
{
	struct strings addresses = { 0 };

	if (holding->pod_namespace && holding->pod_name)
		json_put_text(
			entry, "pod",
			arena_printf(arena, "%s/%s", holding->pod_namespace, holding->pod_name));
	json_put_text(entry, "podUID", holding->pod_uid);
	json_put_text(entry, "container", holding->container);
	json_put_text(entry, "claim", holding->claim);
	json_put_text(entry, "resource", holding->resource);
	json_put_text(entry, "function", holding->function);
	json_put_text(entry, "rail", holding->rail);
	if (plane_is_told(holding->plane))
		json_put_int(entry, "plane", holding->plane->number);
	json_put_text(entry, "interface", holding->interface);
	for_each(address, holding->addresses, holding->address_count)
		strings_add(arena, &addresses, arena_strdup(arena, ip_cidr(address).text));
	if (addresses.count)
		json_object_set_new(entry, "addresses", json_text_list(&addresses));
	json_put_text(entry, "notAligned",
		      json_text_at(notes, use_key(holding->pod_uid, holding->function, arena)));
	json_put_flag(entry, "released", holding->released);
}

static void describe_allocations(const struct status_inputs *in, json_t *status)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(json) json_t *notes = misalignments(in->view, in->table, &arena);
	const struct holding_inputs inputs = { .table = in->table,
					       .journal = in->journal,
					       .inventory = in->view->inventory,
					       .rails = &in->view->rails };
	const struct holdings holdings = holdings_join(&inputs, &arena);

	for_each(holding, holdings.items, holdings.count)
		describe_holding(holding, notes, &arena, json_append_object(status, "allocations"));
}

json_t *status_build(const struct status_inputs *inputs)
{
	json_t *status = must(json_object());

	json_put_text(status, "version", RDMA_VERSION);
	if (inputs->number >= 0)
		json_put_int(status, "number", inputs->number);
	describe_rails(inputs, status);
	describe_pools(inputs, status);
	describe_allocations(inputs, status);
	json_object_update(status, inputs->verdicts);
	return status;
}

json_t *status_bounded(json_t *status)
{
	const json_t *all = json_object_get(status, "allocations");
	scoped(json) json_t *kept = must(json_array());
	json_t *entry = NULL;
	size_t i = 0, bytes = 0;

	json_array_foreach(all, i, entry) {
		bytes += json_dumpb(entry, NULL, 0, JSON_COMPACT) + 1;
		if (bytes > STATUS_MAX_ALLOCATION_BYTES)
			break;
		json_array_append(kept, entry);
	}
	if (i == json_array_size(all))
		return json_incref(status);

	json_t *copy = must(json_copy(status));

	json_object_set(copy, "allocations", kept);
	json_put_int(copy, "allocationsOmitted", (long long)(json_array_size(all) - i));
	return copy;
}
