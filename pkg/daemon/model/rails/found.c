/* Rails that no config lists: finds them, and names them so that a name outlasts any fault. */
#include "pkg/daemon/model/rails/discovery.h"

#include "pkg/base/pci.h"

static struct candidates absent_rails(struct discovery *discovery)
{
	const struct rail_inputs *inputs = discovery->inputs;
	struct candidates absent = { 0 };

	for (size_t i = 0; i < inputs->memory_count; i++) {
		const struct rail_memory *memory = &inputs->memory[i];

		if (!memory_is_found(memory) ||
		    inventory_find(inputs->inventory, memory->pf_address))
			continue;

		struct candidate *nic = arena_new(&discovery->scratch, struct candidate, 1);

		nic->rail.name = arena_strdup(discovery->arena, memory->name);
		nic->plane = (struct plane){
			.pf_address = arena_strdup(discovery->arena, memory->pf_address),
			.port = memory->port,
			.rate = memory->rate,
			.problem = arena_printf(discovery->arena, "%s is no longer on the PCI bus",
						memory->pf_address),
		};
		nics_add(discovery, &absent, nic);
	}
	return absent;
}

/* By their GPUs' addresses, then by their own. */
static int compare_places(const void *a, const void *b)
{
	const struct candidate *left = *(struct candidate *const *)a,
			       *right = *(struct candidate *const *)b;

	if (left->first_gpu == right->first_gpu)
		return pci_address_compare(left->plane.pf_address, right->plane.pf_address);
	if (!left->first_gpu || !right->first_gpu)
		return left->first_gpu ? -1 : 1;
	return pci_address_compare(left->first_gpu->pci_address, right->first_gpu->pci_address);
}

static int compare_names(const void *a, const void *b)
{
	return str_compare_natural(((const struct rail *)a)->name, ((const struct rail *)b)->name);
}

static struct candidate *named(const struct candidates *list, const char *name)
{
	for (size_t i = 0; i < list->count; i++) {
		if (str_eq(list->items[i]->rail.name, name))
			return list->items[i];
	}
	return NULL;
}

/* A new rail is named by its place if no present rail has that name, else by the first gap. */
static void name_rails(struct discovery *discovery, const struct candidates *present,
		       const struct candidates *absent)
{
	for (size_t i = 0; i < present->count; i++) {
		struct candidate *nic = present->items[i];

		if (nic->memory && !named(present, nic->memory->name))
			nic->rail.name = arena_strdup(discovery->arena, nic->memory->name);
	}
	for (size_t i = 0; i < present->count; i++) {
		const char *name = arena_printf(discovery->arena, "%zu", i + 1);

		if (!present->items[i]->rail.name && !named(present, name))
			present->items[i]->rail.name = name;
	}
	for (size_t i = 0, number = 1; i < present->count; i++) {
		while (!present->items[i]->rail.name) {
			const char *name = arena_printf(discovery->arena, "%zu", number++);

			if (!named(present, name) && !named(absent, name))
				present->items[i]->rail.name = name;
		}
	}
}

static struct rail with_plane(struct candidate *nic)
{
	nic->rail.planes = &nic->plane;
	nic->rail.plane_count = 1;
	return nic->rail;
}

void rails_discover(struct discovery *discovery, struct rails *out)
{
	struct candidates nics = nics_collect(discovery), absent = absent_rails(discovery);
	struct candidates present = { 0 }, still_absent = { 0 };
	bool has_gpus = discovery->inputs->inventory->gpu_count;
	struct gpus left_over = { 0 };

	if (has_gpus)
		left_over = choose_rails(discovery, &nics, &absent);
	for (size_t i = 0; i < nics.count; i++) {
		if (!has_gpus || nics.items[i]->chosen)
			nics_add(discovery, &present, nics.items[i]);
	}
	if (present.count)
		qsort(present.items, present.count, sizeof(*present.items), compare_places);
	name_rails(discovery, &present, &absent);

	/* A new rail that took an absent one's name is that card at a new address. */
	for (size_t i = 0; i < absent.count; i++) {
		const char *name = absent.items[i]->rail.name;

		if (!named(&present, name) && !named(&still_absent, name))
			nics_add(discovery, &still_absent, absent.items[i]);
	}
	if (still_absent.count)
		pair_in_order(discovery, &left_over, &still_absent);
	else
		pair_with_nearest(discovery, &left_over, &present);

	out->items = arena_new(discovery->arena, struct rail, present.count + still_absent.count);
	for (size_t i = 0; i < present.count; i++)
		out->items[out->count++] = with_plane(present.items[i]);
	for (size_t i = 0; i < still_absent.count; i++)
		out->items[out->count++] = with_plane(still_absent.items[i]);
	qsort(out->items, out->count, sizeof(*out->items), compare_names);
}
