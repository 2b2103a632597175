/* Groups GPUs by their nearest NICs, and deals rails out within a group. */
#include "pkg/daemon/model/rails/discovery.h"

#include "pkg/base/pci.h"

static struct group nearest_of(struct discovery *discovery, const struct gpu *gpu,
			       const struct candidates *nics, nearness_fn *measure)
{
	struct group group = { .nearness = -1 };

	for (size_t i = 0; i < nics->count; i++) {
		int nearness = measure(discovery->inputs->topology, gpu, nics->items[i]->function);

		if (nearness > group.nearness)
			group = (struct group){ .nearness = nearness };
		if (nearness == group.nearness)
			nics_add(discovery, &group.nearest, nics->items[i]);
	}
	return group;
}

static bool same_group(const struct group *a, const struct group *b)
{
	if (a->nearness != b->nearness || a->nearest.count != b->nearest.count)
		return false;
	for (size_t i = 0; i < a->nearest.count; i++) {
		if (a->nearest.items[i] != b->nearest.items[i])
			return false;
	}
	return true;
}

static int compare_groups(const void *a, const void *b)
{
	const struct group *left = a, *right = b;

	if (left->nearness != right->nearness)
		return right->nearness - left->nearness;
	return pci_address_compare(left->gpus.items[0]->pci_address,
				   right->gpus.items[0]->pci_address);
}

struct groups groups_form(struct discovery *discovery, const struct gpus *gpus,
			  const struct candidates *nics, nearness_fn *nearness)
{
	struct groups groups = { .items = arena_new(&discovery->scratch, struct group,
						    gpus->count) };

	for (size_t i = 0; nics->count && i < gpus->count; i++) {
		struct group own = nearest_of(discovery, gpus->items[i], nics, nearness);
		size_t at = 0;

		while (at < groups.count && !same_group(&groups.items[at], &own))
			at++;
		if (at == groups.count)
			groups.items[groups.count++] = own;
		gpus_add(discovery, &groups.items[at].gpus, gpus->items[i]);
	}
	qsort(groups.items, groups.count, sizeof(*groups.items), compare_groups);
	return groups;
}

void rail_add_gpu(struct discovery *discovery, struct rail *rail, const struct gpu *gpu)
{
	const struct gpu **place = arena_push(discovery->arena, rail->gpus, rail->gpu_count);

	for (; place > rail->gpus && place[-1] > gpu; place--)
		place[0] = place[-1];
	*place = gpu;
}

void pair_in_order(struct discovery *discovery, const struct gpus *gpus,
		   const struct candidates *rails)
{
	size_t pairs = gpus->count > rails->count ? gpus->count : rails->count;

	for (size_t i = 0; gpus->count && rails->count && i < pairs; i++) {
		struct candidate *nic = rails->items[i * rails->count / pairs];
		const struct gpu *gpu = gpus->items[i * gpus->count / pairs];

		rail_add_gpu(discovery, &nic->rail, gpu);
	}
}

/* Those of the NICs that have no GPU, and are at least as near to the group as its nearest. */
static struct candidates open_to(struct discovery *discovery, const struct group *group,
				 const struct candidates *nics)
{
	struct candidates open = { 0 };

	for (size_t i = 0; i < nics->count; i++) {
		if (!nics->items[i]->rail.gpu_count &&
		    gpu_nearness(discovery->inputs->topology, group->gpus.items[0],
				 nics->items[i]->function) >= group->nearness)
			nics_add(discovery, &open, nics->items[i]);
	}
	return open;
}

struct gpus pair_by_nearness(struct discovery *discovery, const struct gpus *gpus,
			     const struct candidates *rails, const struct candidates *rivals)
{
	struct groups groups = groups_form(discovery, gpus, rails, gpu_nearness);
	struct gpus left_over = { 0 };

	for_each(group, groups.items, groups.count) {
		const struct candidates open = open_to(discovery, group, rails);
		const struct candidates open_rivals = open_to(discovery, group, rivals);

		for (size_t i = 0; !open.count && i < group->gpus.count; i++)
			gpus_add(discovery, &left_over, group->gpus.items[i]);
		pair_in_order(discovery, &group->gpus, &open);
		note_tie(discovery, &group->gpus, &open_rivals, &open);
	}
	return left_over;
}

static void pair_as_guests(struct discovery *discovery, const struct gpus *gpus,
			   const struct candidates *rails)
{
	for (size_t i = 0; rails->count && i < gpus->count; i++) {
		struct candidate *emptiest = rails->items[0];

		for (size_t j = 1; j < rails->count; j++) {
			if (rails->items[j]->rail.gpu_count < emptiest->rail.gpu_count)
				emptiest = rails->items[j];
		}

		const struct gpus guest = { &gpus->items[i], 1 };
		const struct candidates host = { &emptiest, 1 };

		rail_add_gpu(discovery, &emptiest->rail, gpus->items[i]);
		note_tie(discovery, &guest, rails, &host);
	}
}

void pair_with_nearest(struct discovery *discovery, const struct gpus *gpus,
		       const struct candidates *rails)
{
	struct groups groups = groups_form(discovery, gpus, rails, gpu_nearness);

	for (size_t i = 0; i < groups.count; i++)
		pair_as_guests(discovery, &groups.items[i].gpus, &groups.items[i].nearest);
}

void note_guesses(struct discovery *discovery, const struct gpus *gpus,
		  const struct candidates *rails, const char *reason)
{
	for (size_t i = 0; i < rails->count; i++) {
		const struct function *nic = rails->items[i]->function;
		struct rail *rail = &rails->items[i]->rail;

		for (size_t j = 0; j < gpus->count; j++) {
			const struct gpu *gpu = gpus->items[j];

			if (!rail_serves(rail, gpu) || rail_guess(rail, gpu) ||
			    gpu_distance(discovery->inputs->topology, gpu, nic) <= DISTANCE_PXB)
				continue;

			const char *text = arena_printf(
				discovery->arena, "the pairing of %s with GPU %s is a guess: %s",
				nic->pci_address, gpu->pci_address, reason);

			*arena_push(discovery->arena, rail->guesses, rail->guess_count) =
				(struct guess){ gpu, text };
		}
	}
}

/* No GPU can be nearer to one port of a card than to another. A guest's VFs show no real card. */
static bool are_one_card(const struct candidates *nics)
{
	for (size_t i = 0; i < nics->count; i++) {
		const struct function *nic = nics->items[i]->function;

		if (nic->kind != FUNCTION_PF ||
		    !pci_same_card(nic->pci_address, nics->items[0]->function->pci_address))
			return false;
	}
	return true;
}

void note_tie(struct discovery *discovery, const struct gpus *gpus, const struct candidates *rivals,
	      const struct candidates *rails)
{
	scoped(text) struct text gpu_names = { 0 };
	scoped(text) struct text nic_names = { 0 };

	if (rivals->count < 2)
		return;
	for (size_t i = 0; i < gpus->count; i++)
		text_join(&gpu_names, ", ", gpus->items[i]->pci_address);
	for (size_t i = 0; i < rivals->count; i++)
		text_join(&nic_names, ", ", rivals->items[i]->function->pci_address);

	const char *tie = arena_printf(
		discovery->arena, "%s are equally near to GPU%s %s; %s", text_str(&nic_names),
		gpus->count > 1 ? "s" : "", text_str(&gpu_names),
		rails->count < rivals->count ? "this one was chosen" : "they are paired in order");

	for (size_t i = 0; i < rails->count; i++) {
		if (!rails->items[i]->rail.tie)
			rails->items[i]->rail.tie = tie;
	}

	/* One GPU that gets all of them has left nothing to decide. */
	if ((gpus->count > 1 || rails->count < rivals->count) && !are_one_card(rivals))
		note_guesses(discovery, gpus, rails,
			     arena_printf(&discovery->scratch,
					  "%zu ports are equally near to the GPU", rivals->count));
}
