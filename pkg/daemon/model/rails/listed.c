/* Rails that the config lists: finds each one's PF and its GPUs. */
#include "pkg/daemon/model/rails/discovery.h"

#include <errno.h>

static bool matches(const struct rail_config *setup, const struct function *function)
{
	return !function->pf && selectors_match(&setup->selectors, function, NULL);
}

/* Functions without RDMA count only if no other matches. *out is NULL if nothing does. */
static int match_pf(const struct inventory *inventory, const struct rail_config *setup,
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
		return error_set(err, -EINVAL,
				 "rail \"%s\": a rail is one PF, but its selectors match %zu: %s",
				 setup->name, count, text_str(&addresses));
	return 0;
}

/* The port of the interface that the selectors name, or 0. */
static int named_port(const struct rail_config *setup, const struct function *pf)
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

static const struct rail_memory *recall(const struct rail_inputs *inputs, const char *name)
{
	for (size_t i = 0; i < inputs->memory_count; i++) {
		if (inputs->memory[i].pf_address && str_eq(inputs->memory[i].name, name))
			return &inputs->memory[i];
	}
	return NULL;
}

/* A missing rail keeps the function at its last address, only so that its GPUs are found. */
static struct candidate *unmatched_rail(struct discovery *discovery,
					const struct rail_memory *memory)
{
	struct candidate *nic = arena_new(&discovery->scratch, struct candidate, 1);

	nic->rail = (struct rail){ .port = 1, .problem = "no PF matches its selectors" };
	if (!memory)
		return nic;
	nic->function = inventory_find(discovery->inputs->inventory, memory->pf_address);
	nic->rail = (struct rail){
		.pf_address = arena_strdup(discovery->arena, memory->pf_address),
		.port = memory->port,
		.rate_mbps = memory->rate_mbps,
		.problem = arena_printf(discovery->arena, "no PF matches its selectors; it was %s",
					memory->pf_address),
	};
	return nic;
}

static int add_rail(struct discovery *discovery, const struct rail_config *setup,
		    struct candidates *rails, struct error *err)
{
	const struct rail_memory *memory = recall(discovery->inputs, setup->name);
	const struct function *pf = NULL;

	if (match_pf(discovery->inputs->inventory, setup, &pf, err) < 0)
		return err->code;
	for (size_t i = 0; pf && i < rails->count; i++) {
		if (rails->items[i]->rail.pf == pf)
			return error_set(err, -EINVAL, "rails \"%s\" and \"%s\" are both on PF %s",
					 rails->items[i]->rail.name, setup->name, pf->pci_address);
	}
	if (pf && memory && !str_eq(memory->pf_address, pf->pci_address))
		memory = NULL;

	struct candidate *nic = pf ? nic_new(discovery, pf, memory, named_port(setup, pf))
				   : unmatched_rail(discovery, memory);

	nic->rail.name = setup->name;
	nic->rail.setup = setup;
	nics_add(discovery, rails, nic);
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
	struct candidates rails = { 0 };

	for (size_t i = 0; i < config->rail_count; i++) {
		if (add_rail(discovery, &config->rails[i], &rails, err) < 0)
			return err->code;
	}

	struct gpus unnamed = pair_as_written(discovery, &rails);

	pair_by_distance(discovery, &unnamed, &rails);
	out->items = arena_new(discovery->arena, struct rail, rails.count);
	for (size_t i = 0; i < rails.count; i++)
		out->items[out->count++] = rails.items[i]->rail;
	return 0;
}
