#include "pkg/tools/inspect/inspect.h"
#include "pkg/tools/inspect/table.h"

#define HEADING(...) ((const char *const[]){ __VA_ARGS__, NULL })

enum { IDS_TO_SHOW = 4 };

/* "a, b, c and 12 more" */
static const char *abridge(const struct strings *list, struct arena *arena)
{
	const struct strings shown = { list->items,
				       list->count < IDS_TO_SHOW ? list->count : IDS_TO_SHOW };
	const char *text = strings_join(arena, &shown, ", ");

	return shown.count == list->count
		       ? text
		       : arena_printf(arena, "%s and %zu more", text, list->count - shown.count);
}

static const char *port_summary(const struct function *function, struct arena *arena)
{
	const struct rdma_device *device = function_main_device(function);
	struct strings states = { 0 };

	for (size_t i = 0; device && i < device->port_count; i++) {
		const struct rdma_port *port = &device->ports[i];

		if (port->rate_mbps)
			strings_add(arena, &states,
				    arena_printf(arena, "%s %g Gb/s", port_state_name(port->state),
						 port->rate_mbps / 1000.0));
		else if (port->state != PORT_UNKNOWN)
			strings_add(arena, &states, port_state_name(port->state));
	}
	return strings_join(arena, &states, ", ");
}

/* Its title under a heading that says "rail" already. */
static const char *place_of(const struct plane *plane)
{
	return plane ? str_after(plane->title, "rail ") : NULL;
}

static void function_row(struct table *table, const struct view *view,
			 const struct function *function)
{
	struct arena *arena = &table->arena;
	const char *kind = function->kind == FUNCTION_PF   ? "PF"
			   : function->kind == FUNCTION_VF ? "VF"
							   : "SF";
	struct strings netdevs = { 0 }, devices = { 0 };

	for (size_t i = 0; i < function->netdev_count; i++)
		strings_add(arena, &netdevs, function->netdevs[i].name);
	for (size_t i = 0; i < function->rdma_count; i++)
		strings_add(arena, &devices, function->rdma[i].name);
	table_row(table);
	table_cell(table, function->id);
	table_cell(table, function->pf ? arena_printf(arena, "%s %d of %s", kind, function->index,
						      function->pf->id)
				       : kind);
	table_cell(table, function->driver);
	table_cell(table, strings_join(arena, &devices, ","));
	table_cell(table, strings_join(arena, &netdevs, ","));
	table_cell(table, link_type_name(function->link_type));
	table_cell(table, port_summary(function, arena));
	table_cell(table,
		   function->numa_node < 0 ? NULL : arena_printf(arena, "%d", function->numa_node));
	table_cell(table, place_of(rails_plane_of(&view->rails, function)));
	table_cell(table, function->netdev_recalled ? "in a pod" : function->host_use);
}

static void show_functions(const struct view *view, struct text *out)
{
	scoped(table) struct table table = { 0 };

	text_printf(out, "Functions (RDMA namespace mode: %s)\n",
		    view->inventory->netns_exclusive ? "exclusive" : "shared");
	table_heading(&table, HEADING("ADDRESS", "KIND", "DRIVER", "RDMA", "NETDEV", "LINK", "PORT",
				      "NUMA", "RAIL", "USE"));
	for (size_t i = 0; i < view->inventory->function_count; i++)
		function_row(&table, view, &view->inventory->functions[i]);
	table_render(&table, out);
}

static void plane_row(struct table *table, const struct offline_view *offline,
		      const struct plane *plane)
{
	const struct rdma_device *device = plane->pf ? function_main_device(plane->pf) : NULL;
	const struct rail *rail = plane->rail;
	struct strings gpus = { 0 };

	for (size_t i = 0; i < rail->gpu_count; i++)
		strings_add(&table->arena, &gpus, rail->gpus[i]->pci_address);
	table_row(table);
	table_cell(table, place_of(plane));
	table_cell(table, plane->pf_address);
	table_cell(table,
		   device ? arena_printf(&table->arena, "%s:%d", device->name, plane->port) : NULL);
	table_cell(table, fault_text(plane_fault(offline->view, &offline->health, plane)));
	table_cell(table, strings_join(&table->arena, &gpus, ","));
}

static void show_rails(const struct offline_view *offline, struct text *out)
{
	const struct rails *rails = &offline->view->rails;
	scoped(table) struct table table = { 0 };

	if (!rails->count)
		return;
	text_printf(out, "\nRails (%s)\n",
		    offline->view->config->rails_listed ? "from the config" : "found");
	table_heading(&table, HEADING("NAME", "PF", "PORT", "STATE", "GPUS"));
	for_each(plane, rails->planes, rails->plane_count)
		plane_row(&table, offline, plane);
	table_render(&table, out);
	for (size_t i = 0; i < rails->count; i++) {
		if (rails->items[i].tie)
			text_printf(out, "  Rail %s was a tie: %s\n", rails->items[i].name,
				    rails->items[i].tie);
	}
}

static const char *pairing_mark(const struct rail *rail, const struct gpu *gpu)
{
	if (rail_guess(rail, gpu))
		return "?";
	return rail_serves(rail, gpu) ? "*" : "";
}

static void show_distances(const struct view *view, struct text *out)
{
	const struct inventory *inventory = view->inventory;
	scoped(table) struct table table = { 0 };

	if (!inventory->gpu_count)
		return;
	text_printf(out, "\nGPU distances (* marks the GPU's rails, and ? one that is a guess)\n");
	table_heading(&table, HEADING("GPU"));
	for_each(nic, inventory->functions, inventory->function_count) {
		if (is_adapter(nic))
			table_cell(&table, function_main_device(nic)->name);
	}
	for_each(gpu, inventory->gpus, inventory->gpu_count) {
		table_heading(&table, HEADING(gpu->pci_address));
		for_each(nic, inventory->functions, inventory->function_count) {
			if (is_adapter(nic))
				table_cell(&table,
					   arena_printf(
						   &table.arena, "%s%s",
						   distance_name(gpu_distance(view->rails.topology,
									      gpu, nic)),
						   pairing_mark(rails_of(&view->rails, nic), gpu)));
		}
	}
	table_render(&table, out);
	text_printf(out,
		    "  PIX: one switch; PXB: several; PHB: a host bridge; NODE: one NUMA node; "
		    "SYS: farther\n");
}

/* Exclusions that have the same reason share a line. */
static void show_exclusions(const struct pool *pool, struct table *table)
{
	struct strings reasons = { 0 };

	for (size_t i = 0; i < pool->exclusion_count; i++) {
		const char *reason = pool->exclusions[i].reason;
		struct strings ids = { 0 };

		if (strings_have(&reasons, reason))
			continue;
		strings_add(&table->arena, &reasons, reason);
		for (size_t j = i; j < pool->exclusion_count; j++) {
			if (str_eq(pool->exclusions[j].reason, reason))
				strings_add(&table->arena, &ids, pool->exclusions[j].id);
		}
		table_heading(table, HEADING("left out",
					     arena_printf(&table->arena, "%s: %s",
							  abridge(&ids, &table->arena), reason)));
	}
}

static void show_bundles(const struct pool *pool, struct table *table)
{
	for_each(unit, pool->units, pool->unit_count) {
		struct strings members = { 0 };

		if (unit->kind != UNIT_FIXED || !str_after(unit->id, BUNDLE_ID_PREFIX))
			continue;
		for_each(member, unit->members, unit->member_count)
			strings_add(&table->arena, &members,
				    member->rail ? arena_printf(&table->arena, "%s (%s)",
								member->id, member->plane->title)
						 : member->id);
		table_heading(table,
			      HEADING(unit->id, strings_join(&table->arena, &members, ", ")));
	}
}

/* A VF that no bundle has is a member all the same. */
static bool is_left_out(const struct pool *pool, const struct member *member)
{
	for_each(exclusion, pool->exclusions, pool->exclusion_count) {
		if (str_eq(exclusion->id, member->id))
			return true;
	}
	return false;
}

static void show_pool(const struct pool *pool, struct text *out)
{
	scoped(table) struct table table = { 0 };
	struct arena *arena = &table.arena;
	struct strings members = { 0 }, pinned = { 0 }, reasons = { 0 };

	text_printf(out, "\nPool %s (%s, %s%s): %zu devices, %zu healthy\n",
		    pool->config->resource_name, pool_mode_name(pool->config->mode),
		    allocation_name(pool->config->allocation),
		    pool->config->api == POOL_API_DRA ? ", dra" : "", pool->unit_count,
		    pool_count_faults(pool, FAULT_NONE));
	for_each(member, pool->members, pool->member_count) {
		if (!is_left_out(pool, member))
			strings_add(arena, &members, member->id);
	}
	for (size_t i = 0; i < pool->unit_count; i++) {
		const char *reason = unit_reason(&pool->units[i], arena);

		if (reason && !strings_have(&reasons, reason))
			strings_add(arena, &reasons, reason);
		if (pool->units[i].pinned)
			strings_add(arena, &pinned, pool->units[i].id);
	}
	if (pool->problem)
		table_heading(&table, HEADING("problem", pool->problem));
	if (members.count)
		table_heading(&table, HEADING("made of", abridge(&members, arena)));
	show_bundles(pool, &table);
	if (pinned.count)
		table_heading(&table, HEADING("kept until released", abridge(&pinned, arena)));
	if (reasons.count)
		table_heading(&table, HEADING("unhealthy", abridge(&reasons, arena)));
	show_exclusions(pool, &table);
	table_render(&table, out);
}

static void show_bindings(const struct offline_view *offline, struct text *out)
{
	scoped(table) struct table table = { 0 };
	size_t count = 0;
	const struct binding *bindings = offline_view_bindings(offline, &table.arena, &count);

	if (!count)
		return;
	text_printf(out, "\nBindings\n");
	table_heading(&table, HEADING("RESOURCE", "SLOT", "FUNCTION", "POD", "CONTAINER", "GPU",
				      "ALIGNED"));
	for_each(b, bindings, count) {
		table_heading(&table, HEADING(b->row->resource, str_or(b->slot, "(detaching)"),
					      b->function->id));
		table_cell(&table, b->row->pod_name
					   ? arena_printf(&table.arena, "%s/%s",
							  b->row->pod_namespace, b->row->pod_name)
					   : NULL);
		table_cell(&table, b->row->pod_name ? b->row->container : NULL);
		table_cell(&table, b->function->gpu);
		table_cell(&table, b->note ? arena_printf(&table.arena, "no: %s", b->note) : "yes");
	}
	table_render(&table, out);
}

static void show_holdings(const struct offline_view *offline, struct text *out)
{
	scoped(table) struct table table = { 0 };
	struct arena *arena = &table.arena;
	const struct holdings holdings = offline_view_holdings(offline, arena);

	if (!holdings.count)
		return;
	text_printf(out, "\nAllocations\n");
	table_heading(&table, HEADING("POD", "CONTAINER", "RESOURCE", "DEVICE", "FUNCTION", "RAIL",
				      "INTERFACE", "ADDRESSES"));
	for_each(holding, holdings.items, holdings.count) {
		const struct strings addresses = holding_addresses(holding, arena);

		table_row(&table);
		table_cell(&table, str_or(holding_pod(holding, arena), holding->pod_uid));
		table_cell(&table, holding->container);
		table_cell(&table, holding->claim ? arena_printf(arena, "%s (claim %s)",
								 holding->resource, holding->claim)
						  : holding->resource);
		table_cell(&table, holding->released ? "(detaching)"
				   : holding->shared ? "(shared)"
						     : holding->unit);
		table_cell(&table, holding->function);
		table_cell(&table, holding->rail);
		table_cell(&table, holding->interface);
		table_cell(&table, strings_join(arena, &addresses, ","));
	}
	table_render(&table, out);
}

static void show_notices(const struct offline_view *offline, struct text *out)
{
	scoped(notices) struct notices notices = { 0 };
	scoped(table) struct table table = { 0 };

	inspect_notices(offline, &notices);
	for_each(n, notices.items, notices.count) {
		if (n->level <= LEVEL_WARNING)
			table_heading(&table, HEADING(n->level == LEVEL_ERROR ? "error" : "warning",
						      n->text));
	}
	if (table.row_count)
		text_printf(out, "\nProblems\n");
	table_render(&table, out);
}

void inspect_text(const struct offline_view *offline, struct text *out)
{
	const struct view *view = offline->view;

	show_functions(view, out);
	show_rails(offline, out);
	show_distances(view, out);
	for (size_t i = 0; i < view->pools.count; i++) {
		if (!view->pools.items[i].foreign)
			show_pool(&view->pools.items[i], out);
	}
	show_bindings(offline, out);
	show_holdings(offline, out);
	show_notices(offline, out);
}
