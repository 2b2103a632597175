#include "pkg/base/json.h"
#include "pkg/tools/inspect/inspect.h"

static json_t *new_list(json_t *object, const char *key)
{
	json_object_set_new(object, key, must(json_array()));
	return json_object_get(object, key);
}

static void add_port(json_t *out, const struct plane *plane, enum fault fault)
{
	const struct rdma_device *device = plane->pf ? function_main_device(plane->pf) : NULL;

	json_object_set_new(out, "pf", json_text(plane->pf_address));
	json_object_set_new(out, "rdmaDevice", json_text(device ? device->name : NULL));
	json_put_int(out, "port", plane->port);
	json_object_set_new(out, "healthy", json_boolean(fault == FAULT_NONE));
	json_put_text(out, "reason", fault == FAULT_NONE ? NULL : fault_name(fault));
	json_put_text(out, "problem", plane->problem);
}

static void add_planes(json_t *out, const struct offline_view *offline, const struct rail *rail)
{
	const struct view *view = offline->view;

	json_put_text(out, "multiplane", multiplane_name(rail->setup->multiplane));
	json_object_set_new(
		out, "degraded",
		json_boolean(rail_health(rail, &offline->health, view->inventory).degraded));
	for_each(plane, rail->planes, rail->plane_count) {
		json_t *entry = json_append_object(out, "planes");

		json_put_int(entry, "plane", plane->number);
		add_port(entry, plane, plane_fault(view, &offline->health, plane));
	}
}

static void add_rail(json_t *out, const struct offline_view *offline, const struct rail *rail)
{
	json_put_text(out, "name", rail->name);
	add_port(out, rail->planes, rail_fault(offline->view, &offline->health, rail));

	json_t *gpus = new_list(out, "gpus");

	for (size_t i = 0; i < rail->gpu_count; i++)
		json_array_append_new(gpus, json_text(rail->gpus[i]->pci_address));
	json_put_text(out, "tie", rail->tie);
	if (rail->guess_count)
		json_object_set_new(out, "guesses", must(json_object()));
	for_each(guess, rail->guesses, rail->guess_count)
		json_put_text(json_object_get(out, "guesses"), guess->gpu->pci_address,
			      guess->text);
	if (rail_has_planes(rail))
		add_planes(out, offline, rail);
}

static void add_rdma_device(json_t *out, const struct rdma_device *device)
{
	json_put_text(out, "name", device->name);
	json_object_set_new(out, "uverbs", json_text(device->uverbs));
	new_list(out, "ports");
	for_each(port, device->ports, device->port_count) {
		json_t *entry = json_append_object(out, "ports");

		json_put_int(entry, "number", port->number);
		json_put_text(entry, "linkType", link_type_name(port->link_type));
		json_put_text(entry, "state", port_state_name(port->state));
		json_put_int(entry, "rateMbps", port->rate_mbps);
		json_object_set_new(entry, "umad", json_text(port->umad));
		json_object_set_new(entry, "issm", json_text(port->issm));
	}
}

static void add_function(json_t *out, const struct view *view, const struct function *function)
{
	static const char *const kinds[] = {
		[FUNCTION_PF] = "pf", [FUNCTION_VF] = "vf", [FUNCTION_SF] = "sf"
	};
	const struct plane *plane = rails_plane_of(&view->rails, function);

	json_put_text(out, "id", function->id);
	json_put_text(out, "pciAddress", function->pci_address);
	json_put_text(out, "kind", kinds[function->kind]);
	json_object_set_new(out, "vendor", json_text(function->vendor));
	json_object_set_new(out, "device", json_text(function->device));
	json_object_set_new(out, "driver", json_text(function->driver));
	json_put_int(out, "numaNode", function->numa_node);
	json_put_text(out, "linkType", link_type_name(function->link_type));
	if (function->pf) {
		json_put_text(out, "pf", function->pf->id);
		json_put_int(out, "index", function->index);
	}
	json_put_text(out, "rail", plane ? plane->rail->name : NULL);
	if (plane && rail_has_planes(plane->rail))
		json_put_int(out, "plane", plane->number);
	json_put_text(out, "hostUse", function->host_use);
	json_put_flag(out, "inPod", function->netdev_recalled || function->rdma_recalled);

	json_t *netdevs = new_list(out, "netdevs");

	for (size_t i = 0; i < function->netdev_count; i++)
		json_array_append_new(netdevs, json_text(function->netdevs[i].name));
	new_list(out, "rdmaDevices");
	for (size_t i = 0; i < function->rdma_count; i++)
		add_rdma_device(json_append_object(out, "rdmaDevices"), &function->rdma[i]);
}

static void add_unit(json_t *out, const struct unit *unit)
{
	scoped(arena) struct arena arena = { 0 };

	json_put_text(out, "id", unit->id);
	json_object_set_new(out, "healthy", json_boolean(unit->fault == FAULT_NONE));
	json_put_text(out, "reason", unit_reason(unit, &arena));
	json_put_flag(out, "pinned", unit->pinned);
	if (unit->numa_node >= 0)
		json_put_int(out, "numaNode", unit->numa_node);

	json_t *members = new_list(out, "members");

	for (size_t i = 0; i < unit->member_count; i++)
		json_array_append_new(members, json_text(unit->members[i].id));
}

static void add_pool(json_t *out, const struct pool *pool)
{
	json_put_text(out, "resourceName", pool->config->resource_name);
	json_put_text(out, "mode", pool_mode_name(pool->config->mode));
	json_put_text(out, "allocation", allocation_name(pool->config->allocation));
	if (pool->config->api == POOL_API_DRA)
		json_put_text(out, "api", pool_api_name(POOL_API_DRA));
	json_put_text(out, "problem", pool->problem);
	json_put_flag(out, "retired", pool->retired);
	new_list(out, "devices");
	for (size_t i = 0; i < pool->unit_count; i++)
		add_unit(json_append_object(out, "devices"), &pool->units[i]);
	new_list(out, "excluded");
	for (size_t i = 0; i < pool->exclusion_count; i++) {
		json_t *entry = json_append_object(out, "excluded");

		json_put_text(entry, "id", pool->exclusions[i].id);
		json_put_text(entry, "reason", pool->exclusions[i].reason);
	}
}

static void add_gpu(json_t *out, const struct view *view, const struct gpu *gpu)
{
	const struct rail *rail = rails_of_gpu(&view->rails, gpu);
	json_t *distances = must(json_object());

	json_put_text(out, "pciAddress", gpu->pci_address);
	json_put_text(out, "uuid", gpu->uuid);
	json_put_int(out, "numaNode", gpu->numa_node);
	json_put_text(out, "rail", rail ? rail->name : NULL);

	json_t *rails = new_list(out, "rails");

	for_each(each, view->rails.items, view->rails.count) {
		if (rail_serves(each, gpu))
			json_array_append_new(rails, json_text(each->name));
	}
	json_object_set_new(out, "distances", distances);
	for (size_t i = 0; i < view->inventory->function_count; i++) {
		const struct function *function = &view->inventory->functions[i];

		if (is_adapter(function))
			json_put_text(
				distances, function->id,
				distance_name(gpu_distance(view->rails.topology, gpu, function)));
	}
}

static void add_binding(json_t *out, const struct binding *binding)
{
	scoped(mem) char *pod =
		binding->row->pod_name
			? xprintf("%s/%s", binding->row->pod_namespace, binding->row->pod_name)
			: NULL;

	json_put_text(out, "resourceName", binding->row->resource);
	json_object_set_new(out, "slot", json_text(binding->slot));
	json_put_text(out, "function", binding->function->id);
	json_object_set_new(out, "pod", json_text(pod));
	json_object_set_new(out, "container",
			    json_text(binding->row->pod_name ? binding->row->container : NULL));
	json_put_text(out, "gpu", binding->function->gpu);
	json_object_set_new(out, "aligned", json_boolean(!binding->note));
	json_put_text(out, "note", binding->note);
}

static void add_bindings(json_t *root, const struct offline_view *offline)
{
	scoped(arena) struct arena arena = { 0 };
	size_t count = 0;
	const struct binding *bindings = offline_view_bindings(offline, &arena, &count);

	for_each(binding, bindings, count)
		add_binding(json_append_object(root, "bindings"), binding);
}

static void add_holdings(json_t *root, const struct offline_view *offline)
{
	scoped(arena) struct arena arena = { 0 };
	const struct holdings holdings = offline_view_holdings(offline, &arena);

	new_list(root, "allocations");
	for_each(holding, holdings.items, holdings.count) {
		const struct strings addresses = holding_addresses(holding, &arena);
		json_t *out = json_append_object(root, "allocations");

		json_put_text(out, "pod", holding_pod(holding, &arena));
		json_put_text(out, "podUID", holding->pod_uid);
		json_put_text(out, "container", holding->container);
		json_put_text(out, "claim", holding->claim);
		json_put_text(out, "resourceName", holding->resource);
		json_put_text(out, "deviceID", holding->unit);
		json_put_text(out, "function", holding->function);
		json_put_text(out, "rail", holding->rail);
		if (plane_is_told(holding->plane))
			json_put_int(out, "plane", holding->plane->number);
		json_put_text(out, "interface", holding->interface);
		json_object_set_new(out, "addresses", json_text_list(&addresses));
		json_put_flag(out, "shared", holding->shared);
		json_put_flag(out, "released", holding->released);
	}
}

static void add_notices(json_t *root, const struct offline_view *offline)
{
	scoped(notices) struct notices notices = { 0 };

	inspect_notices(offline, &notices);
	for (size_t i = 0; i < notices.count; i++) {
		const char *key = notices.items[i].level == LEVEL_ERROR ? "errors" : "warnings";

		if (notices.items[i].level <= LEVEL_WARNING)
			json_array_append_new(json_object_get(root, key),
					      json_text(notices.items[i].text));
	}
}

void inspect_json(const struct offline_view *offline, struct text *out)
{
	const struct view *view = offline->view;
	const struct inventory *inventory = view->inventory;
	scoped(json) json_t *root =
		must(json_pack("{s:s, s:[], s:[], s:[], s:[], s:[], s:[], s:[]}", "netnsMode",
			       inventory->netns_exclusive ? "exclusive" : "shared", "rails",
			       "functions", "pools", "gpus", "bindings", "warnings", "errors"));

	for (size_t i = 0; i < view->rails.count; i++)
		add_rail(json_append_object(root, "rails"), offline, &view->rails.items[i]);
	for (size_t i = 0; i < inventory->function_count; i++)
		add_function(json_append_object(root, "functions"), view, &inventory->functions[i]);
	for (size_t i = 0; i < view->pools.count; i++) {
		if (!view->pools.items[i].foreign)
			add_pool(json_append_object(root, "pools"), &view->pools.items[i]);
	}
	for (size_t i = 0; i < inventory->gpu_count; i++)
		add_gpu(json_append_object(root, "gpus"), view, &inventory->gpus[i]);
	add_bindings(root, offline);
	add_holdings(root, offline);
	add_notices(root, offline);
	json_render(root, JSON_INDENT(2), out);
}
