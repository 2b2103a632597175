/* Rails that the config lists: finds each one's PFs and its GPUs. */
#include "pkg/daemon/model/rails/discovery.h"

#include <errno.h>

static bool matches(const struct plane_config *setup, const struct function *function)
{
	return !function->pf && selectors_match(&setup->selectors, function, NULL);
}

/* Functions without RDMA count only if no other matches. *out is NULL if nothing does. */
static int match_pf(const struct inventory *inventory, const struct plane_config *setup,
		    const struct function **out, struct error *err)
{
	scoped(text) struct text addresses = { 0 };
	bool need_rdma = false;
	size_t count = 0;

	*out = NULL;
	for (size_t i = 0; i < inventory->function_count; i++) {
		const struct function *function = &inventory->functions[i];

		need_rdma |= function->rdma_count && matches(setup, function);
	}
	for (size_t i = 0; i < inventory->function_count; i++) {
		const struct function *function = &inventory->functions[i];

		if ((need_rdma && !function->rdma_count) || !matches(setup, function))
			continue;
		text_join(&addresses, ", ", function->pci_address);
		*out = function;
		count++;
	}
	if (count > 1)
		return error_set(err, -EINVAL, "its selectors match %zu: %s", count,
				 text_str(&addresses));
	return 0;
}

/* The port of the interface that the selectors name, or 0. */
static int named_port(const struct plane_config *setup, const struct function *pf)
{
	const struct selector *selector = selectors_match(&setup->selectors, pf, NULL);

	for (size_t i = 0; selector && i < pf->netdev_count; i++) {
		const struct netdev *netdev = &pf->netdevs[i];
		bool is_named = strings_have(&selector->if_names, netdev->name);

		for (size_t j = 0; j < selector->pf_names.count; j++)
			is_named |= str_eq_nocase(selector->pf_names.items[j].pf, netdev->name);
		if (is_named)
			return netdev->port;
	}
	return 0;
}

static const struct rail_memory *recall(const struct rail_inputs *inputs, const char *name,
					int plane)
{
	for (size_t i = 0; i < inputs->memory_count; i++) {
		if (inputs->memory[i].pf_address && inputs->memory[i].plane == plane &&
		    str_eq(inputs->memory[i].name, name))
			return &inputs->memory[i];
	}
	return NULL;
}

/* A missing plane keeps the function at its last address, only so that its GPUs are found. */
static struct candidate *unmatched_plane(struct discovery *discovery,
					 const struct rail_memory *memory)
{
	struct candidate *nic = arena_new(&discovery->scratch, struct candidate, 1);

	nic->plane = (struct plane){ .port = 1, .problem = "no PF matches its selectors" };
	if (!memory)
		return nic;
	nic->function = inventory_find(discovery->inputs->inventory, memory->pf_address);
	nic->plane = (struct plane){
		.pf_address = arena_strdup(discovery->arena, memory->pf_address),
		.port = memory->port,
		.rate = memory->rate,
		.problem = arena_printf(discovery->arena, "no PF matches its selectors; it was %s",
					memory->pf_address),
	};
	return nic;
}

static int refuse_second_use(const struct candidate *first, const struct rail_config *setup,
			     int number, struct error *err)
{
	const char *address = first->plane.pf_address;

	if (first->rail.setup->plane_count == 1 && setup->plane_count == 1)
		return error_set(err, -EINVAL, "rails \"%s\" and \"%s\" are both on PF %s",
				 first->rail.name, setup->name, address);
	return error_set(err, -EINVAL,
			 "PF %s is both plane %d of rail \"%s\" and plane %d of rail \"%s\"",
			 address, first->plane.number, first->rail.name, number, setup->name);
}

static int add_plane(struct discovery *discovery, const struct rail_config *setup, int number,
		     struct candidates *planes, struct error *err)
{
	const struct rail_memory *memory = recall(discovery->inputs, setup->name, number);
	const struct plane_config *own = &setup->planes[number];
	const struct function *pf = NULL;

	if (match_pf(discovery->inputs->inventory, own, &pf, err) < 0) {
		const struct error cause = *err;

		if (setup->plane_count == 1)
			return error_set(err, cause.code, "rail \"%s\": a rail is one PF, but %s",
					 setup->name, cause.text);
		return error_set(err, cause.code, "rail \"%s\": plane %d is one PF, but %s",
				 setup->name, number, cause.text);
	}
	for (size_t i = 0; pf && i < planes->count; i++) {
		if (planes->items[i]->plane.pf == pf)
			return refuse_second_use(planes->items[i], setup, number, err);
	}
	if (pf && memory && !str_eq(memory->pf_address, pf->pci_address))
		memory = NULL;

	struct candidate *nic = pf ? nic_new(discovery, pf, memory, named_port(own, pf))
				   : unmatched_plane(discovery, memory);

	nic->plane.number = number;
	nic->plane.setup = own;
	nic->rail.name = setup->name;
	nic->rail.setup = setup;
	nics_add(discovery, planes, nic);
	return 0;
}

/* The rail's GPUs are those of its first plane that is on the bus. */
static int add_rail(struct discovery *discovery, const struct rail_config *setup,
		    struct candidates *rails, struct candidates *planes, struct error *err)
{
	struct plane *own = arena_new(&discovery->scratch, struct plane, setup->plane_count);
	struct candidate *first = NULL;
	size_t i = 0;

	/* Every rail has a plane. */
	do {
		if (add_plane(discovery, setup, (int)i, planes, err) < 0)
			return err->code;
		own[i] = planes->items[planes->count - 1]->plane;
		if (!first || !first->function)
			first = planes->items[planes->count - 1];
	} while (++i < setup->plane_count);
	first->rail.planes = own;
	first->rail.plane_count = setup->plane_count;
	nics_add(discovery, rails, first);
	return 0;
}

/* Returns the GPUs that no "gpus" key names. */
static struct gpus pair_as_written(struct discovery *discovery, const struct candidates *rails)
{
	const struct inventory *inventory = discovery->inputs->inventory;
	struct gpus unnamed = { 0 };

	for (size_t i = 0; i < inventory->gpu_count; i++) {
		const struct gpu *gpu = &inventory->gpus[i];
		bool is_named = false;

		for (size_t j = 0; j < rails->count; j++) {
			struct rail *rail = &rails->items[j]->rail;

			if (!strings_have(&rail->setup->gpus, gpu->pci_address))
				continue;
			rail_add_gpu(discovery, rail, gpu);
			is_named = true;
		}
		if (!is_named)
			gpus_add(discovery, &unnamed, gpu);
	}
	return unnamed;
}

/* With two of eight rails listed, the other six GPUs must not pass for aligned with them. */
static bool has_better_nic(const struct discovery *discovery, const struct gpu *gpu,
			   const struct group *group, const struct candidates *all)
{
	for (size_t i = 0; i < all->count; i++) {
		const struct candidate *nic = all->items[i];

		if (gpu_nearness(discovery->inputs->topology, gpu, nic->function) <=
		    group->nearness)
			continue;
		for (size_t j = 0; j < group->nearest.count; j++) {
			if (str_eq(nic->function->device,
				   group->nearest.items[j]->function->device))
				return true;
		}
	}
	return false;
}

static void pair_by_distance(struct discovery *discovery, const struct gpus *gpus,
			     const struct candidates *rails)
{
	struct candidates open = { 0 }, all = nics_collect(discovery);

	for (size_t i = 0; i < rails->count; i++) {
		if (rails->items[i]->function && !rails->items[i]->rail.setup->gpus.count)
			nics_add(discovery, &open, rails->items[i]);
	}

	struct groups groups = groups_form(discovery, gpus, &open, gpu_nearness);
	struct gpus served = { 0 };

	for_each(group, groups.items, groups.count) {
		for (size_t i = 0; i < group->gpus.count; i++) {
			if (!has_better_nic(discovery, group->gpus.items[i], group, &all))
				gpus_add(discovery, &served, group->gpus.items[i]);
		}
	}

	const struct gpus left_over = pair_by_nearness(discovery, &served, &open, &open);

	pair_with_nearest(discovery, &left_over, &open);
}

int rails_from_list(struct discovery *discovery, struct rails *out, struct error *err)
{
	const struct config *config = discovery->inputs->config;
	struct candidates rails = { 0 }, planes = { 0 };

	for (size_t i = 0; i < config->rail_count; i++) {
		if (add_rail(discovery, &config->rails[i], &rails, &planes, err) < 0)
			return err->code;
	}

	struct gpus unnamed = pair_as_written(discovery, &rails);

	pair_by_distance(discovery, &unnamed, &rails);
	out->items = arena_new(discovery->arena, struct rail, rails.count);
	for (size_t i = 0; i < rails.count; i++)
		out->items[out->count++] = rails.items[i]->rail;
	return 0;
}
