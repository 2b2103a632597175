#include "pkg/daemon/model/view/view.h"

#include "pkg/daemon/model/pools/place.h"

struct shared {
	int refcount;
	struct inventory *inventory;
	struct config *config;
	const struct topology *topology; /* in the config's arena */
};

struct shared *share_inventory(struct inventory *inventory)
{
	struct shared *shared = xcalloc(1, sizeof(*shared));

	*shared = (struct shared){ .refcount = 1, .inventory = inventory };
	return shared;
}

int share_config(struct config *config, struct shared **out, struct error *err)
{
	scoped(shared) struct shared *shared = share_inventory(NULL);

	shared->config = config;
	if (config->topology_file &&
	    topology_load(config->topology_file, &config->arena, &shared->topology, err) < 0)
		return error_wrap(err, "key \"topologyFile\"");
	*out = take(shared);
	return 0;
}

const struct inventory *shared_inventory(const struct shared *shared)
{
	return shared->inventory;
}

const struct config *shared_config(const struct shared *shared)
{
	return shared->config;
}

struct shared *shared_hold(struct shared *shared)
{
	shared->refcount++;
	return shared;
}

void drop_shared(struct shared **shared)
{
	struct shared *last = take(*shared);

	if (!last || --last->refcount)
		return;
	inventory_free(last->inventory);
	config_free(last->config);
	free(last);
}

static struct view *view_over(struct shared *inventory)
{
	struct view *view = xcalloc(1, sizeof(*view));

	view->refcount = 1;
	view->shared_inventory = inventory;
	view->inventory = inventory->inventory;
	return view;
}

struct view *view_new(struct inventory *inventory)
{
	return view_over(share_inventory(inventory ? inventory : xcalloc(1, sizeof(*inventory))));
}

struct view *view_hold(struct view *view)
{
	view->refcount++;
	return view;
}

void drop_view(struct view **view)
{
	struct view *last = take(*view);

	if (!last || --last->refcount)
		return;
	drop_pools(&last->pools);
	drop_arena(&last->arena);
	drop_shared(&last->shared_inventory);
	drop_shared(&last->shared_config);
	free(last);
}

static int compute_rails(const struct view_inputs *inputs, struct view *view, struct error *err)
{
	const struct rails *before = &inputs->previous->rails;
	scoped(mem) struct rail_memory *memory = xcalloc(before->plane_count, sizeof(*memory));
	struct rail_inputs rail_inputs = {
		.inventory = view->inventory,
		.config = view->config,
		.topology = inputs->config->topology,
		.memory = memory,
	};

	for_each(plane, before->planes, before->plane_count) {
		if (plane->pf_address)
			memory[rail_inputs.memory_count++] =
				(struct rail_memory){ plane->rail->name, plane->pf_address,
						      plane->port, plane->rate, plane->number };
	}
	return rails_compute(&rail_inputs, &view->arena, &view->rails, err);
}

int view_compute(const struct view_inputs *inputs, struct view **out, struct error *err)
{
	scoped(view) struct view *view = view_over(shared_hold(inputs->inventory));

	view->shared_config = shared_hold(inputs->config);
	view->config = inputs->config->config;
	view->cannot_record = inputs->cannot_record;
	if (compute_rails(inputs, view, err) < 0)
		return err->code;
	for_each(rail, view->rails.items, view->rails.count) {
		if (rail_health(rail, inputs->health, view->inventory).degraded)
			strings_add(
				&view->arena, &view->degradations,
				rail_trouble(rail, inputs->health, view->inventory, &view->arena));
	}

	const struct pool_inputs pool_inputs = {
		.inventory = view->inventory,
		.config = view->config,
		.rails = &view->rails,
		.health = inputs->health,
		.allocations = inputs->allocations,
		.previous = &inputs->previous->pools,
		.cannot_record = inputs->cannot_record,
		.explain = inputs->explain,
	};

	pools_compute(&pool_inputs, &view->pools);
	*out = take(view);
	return 0;
}

bool view_ignores(const struct view *view, const struct function *function)
{
	if (!function->no_fabric)
		return false;
	for_each(plane, view->rails.planes, view->rails.plane_count) {
		if (str_eq(plane->pf_address, function->pci_address))
			return false;
	}
	for_each(pool, view->pools.items, view->pools.count) {
		for_each(member, pool->members, pool->member_count) {
			if (str_eq(member->id, function->id) ||
			    (member->function->pf &&
			     str_eq(member->function->pf->id, function->id)))
				return false;
		}
	}
	return true;
}

const char *view_misalignment(const struct view *view, const struct held_function *held)
{
	const struct function *function = inventory_find(view->inventory, held->id);

	return function ? binding_misalignment(held, rails_of(&view->rails, function)) : held->note;
}

enum fault plane_fault(const struct view *view, const struct health *health,
		       const struct plane *plane)
{
	return plane_health(plane, health, view->inventory);
}

enum fault rail_fault(const struct view *view, const struct health *health, const struct rail *rail)
{
	return rail_health(rail, health, view->inventory).fault;
}
