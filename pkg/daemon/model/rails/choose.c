/*
 * Chooses the rails of a host with GPUs: the nearest NICs, of those the fastest, and of those no
 * more than the rest of the machine suggests. docs/reference/rails.md gives the rules in words.
 */
#include "pkg/daemon/model/rails/discovery.h"

#include "pkg/base/pci.h"

/* A NIC that the host uses, and that is this many times slower than another, is no rail. */
enum { MANAGEMENT_SLOWDOWN = 4 };

static bool has_model(const struct candidates *list, const struct candidate *model)
{
	for (size_t i = 0; i < list->count; i++) {
		if (nic_same_model(list->items[i], model))
			return true;
	}
	return false;
}

static bool has_proven_itself(const struct candidate *nic)
{
	return nic->memory && nic->memory->rate.mbps;
}

static bool serves_the_host(const struct candidate *nic, const struct candidates *all)
{
	for (size_t i = 0; nic->function->host_use && nic->expected_mbps && i < all->count; i++) {
		const struct candidate *other = all->items[i];

		if (other->expected_mbps / MANAGEMENT_SLOWDOWN >= nic->expected_mbps &&
		    !nic_same_model(nic, other))
			return true;
	}
	return false;
}

static bool could_replace(const struct candidate *nic, const struct candidates *absent)
{
	for (size_t i = 0; i < absent->count; i++) {
		if (nic->expected_mbps >= absent->items[i]->plane.rate.mbps)
			return true;
	}
	return false;
}

/* While a rail's NIC is off the bus, a storage NIC beside it must not become the rail. */
static bool is_mere_neighbour(const struct candidate *nic, const struct candidates *all,
			      const struct candidates *absent)
{
	bool some_known = false;

	if (nic->memory || !absent->count)
		return false;
	if (!could_replace(nic, absent))
		return true;
	for (size_t i = 0; i < all->count; i++) {
		if (!all->items[i]->memory)
			continue;
		if (nic_is_twin(nic, all->items[i]))
			return false;
		some_known = true;
	}
	return some_known;
}

static bool is_nearest_to_a_gpu(const struct candidate *nic, const struct groups *groups)
{
	for (size_t i = 0; i < groups->count; i++) {
		for (size_t j = 0; j < groups->items[i].nearest.count; j++) {
			if (groups->items[i].nearest.items[j] == nic)
				return true;
		}
	}
	return false;
}

static bool outruns_all(const struct candidate *nic, const struct candidates *others)
{
	for (size_t i = 0; i < others->count; i++) {
		int rate = others->items[i]->expected_mbps;

		if (!rate || rate >= nic->expected_mbps)
			return false;
	}
	return true;
}

/* In a cascade of switches, a faster NIC that no GPU has taken is worth one more hop. */
static void look_along_cascade(struct discovery *discovery, struct group *group,
			       const struct groups *groups, const struct candidates *nics)
{
	const struct candidates nearest = group->nearest;

	for (size_t i = 0; i < nics->count; i++) {
		struct candidate *nic = nics->items[i];
		enum distance distance = gpu_distance(discovery->inputs->topology,
						      group->gpus.items[0], nic->function);

		if (distance <= DISTANCE_PXB && outruns_all(nic, &nearest) &&
		    !is_nearest_to_a_gpu(nic, groups))
			nics_add(discovery, &group->nearest, nic);
	}
}

/* Where a card has a Data Direct function on a GPU's switch, no other model is that GPU's rail. */
static void prefer_data_direct(struct discovery *discovery, struct group *group)
{
	struct candidates direct = { 0 }, alike = { 0 };

	for (size_t i = 0; i < group->nearest.count; i++) {
		for (size_t j = 0; j < group->gpus.count; j++) {
			if (gpu_data_direct(group->gpus.items[j],
					    group->nearest.items[i]->function))
				nics_add(discovery, &direct, group->nearest.items[i]);
		}
	}
	for (size_t i = 0; i < group->nearest.count; i++) {
		if (has_model(&direct, group->nearest.items[i]))
			nics_add(discovery, &alike, group->nearest.items[i]);
	}
	if (alike.count)
		group->nearest = alike;
}

static void measure_reach(const struct candidates *nics, const struct groups *groups)
{
	for (size_t i = 0; i < nics->count; i++) {
		for (size_t j = 0; j < groups->count; j++) {
			if (has_model(&groups->items[j].nearest, nics->items[i]))
				nics->items[i]->reach += (int)groups->items[j].gpus.count;
		}
	}
}

static int pcie_per_port(const struct candidate *nic)
{
	return nic->function->pcie_mts / nic->card_functions;
}

/* Positive if a looks more like a rail than b, where rates cannot say. */
static int compare_looks(const struct candidate *a, const struct candidate *b)
{
	if (a->reach != b->reach)
		return a->reach - b->reach;
	if (has_proven_itself(a) != has_proven_itself(b))
		return has_proven_itself(a) - has_proven_itself(b);
	return pcie_per_port(a) - pcie_per_port(b);
}

static struct candidates fastest(struct discovery *discovery, struct group *group)
{
	const struct candidate *known = NULL, *unknown = NULL;
	struct candidates best = { 0 };

	for (size_t i = 0; i < group->nearest.count; i++) {
		const struct candidate *nic = group->nearest.items[i];

		if (!nic->expected_mbps && (!unknown || compare_looks(nic, unknown) > 0))
			unknown = nic;
		else if (nic->expected_mbps > (known ? known->expected_mbps : 0))
			known = nic;
	}
	if (known && unknown && compare_looks(unknown, known) > 0) {
		group->doubt = arena_printf(discovery->arena,
					    "it has never been up, so it may be no faster than %s",
					    known->function->pci_address);
		known = NULL;
	}
	for (size_t i = 0; i < group->nearest.count; i++) {
		struct candidate *nic = group->nearest.items[i];

		if (known ? nic->expected_mbps == known->expected_mbps
			  : unknown && !nic->expected_mbps && compare_looks(nic, unknown) == 0)
			nics_add(discovery, &best, nic);
	}
	return best;
}

static void claim_contenders(struct discovery *discovery, struct group *group)
{
	struct candidates best = fastest(discovery, group);

	for (size_t i = 0; i < best.count; i++) {
		if (!best.items[i]->claimed)
			nics_add(discovery, &group->contenders, best.items[i]);
	}
	for (size_t i = 0; i < group->nearest.count; i++)
		group->nearest.items[i]->claimed = true;
}

/* Positive if a has more contenders for each GPU than b. */
static long compare_shares(const struct group *a, const struct group *b)
{
	return (long)(a->contenders.count * b->gpus.count) -
	       (long)(b->contenders.count * a->gpus.count);
}

/* A typical group: it has the commonest number of NICs for each GPU, or the lower of two. */
static const struct group *typical_group(const struct groups *groups)
{
	const struct group *typical = NULL;
	size_t most = 0;

	for (size_t i = 0; i < groups->count; i++) {
		const struct group *group = &groups->items[i];
		size_t alike = 0;

		if (!group->contenders.count)
			continue;
		for (size_t j = 0; j < groups->count; j++)
			alike += compare_shares(group, &groups->items[j]) == 0;
		if (!typical || alike > most ||
		    (alike == most && compare_shares(group, typical) < 0)) {
			typical = group;
			most = alike;
		}
	}
	return typical;
}

static int compare_addresses(const void *a, const void *b)
{
	return pci_address_compare((*(struct candidate *const *)a)->function->pci_address,
				   (*(struct candidate *const *)b)->function->pci_address);
}

/* The likeliest rail first. */
static int compare_preference(const void *a, const void *b)
{
	const struct candidate *left = *(struct candidate *const *)a,
			       *right = *(struct candidate *const *)b;
	const int orders[] = {
		right->reach - left->reach,
		!left->memory - !right->memory,
		!right->function->host_use - !left->function->host_use,
		!left->seen_mbps - !right->seen_mbps,
		(int)right->function->link_type - (int)left->function->link_type,
		pcie_per_port(right) - pcie_per_port(left),
		left->card_functions - right->card_functions,
	};

	for (size_t i = 0; i < ARRAY_SIZE(orders); i++) {
		if (orders[i])
			return orders[i];
	}
	return compare_addresses(a, b);
}

/* ranked holds the group's contenders, the likeliest first. */
static size_t how_many_rails(const struct group *group, const struct candidates *ranked,
			     const struct group *typical)
{
	size_t gpus = group->gpus.count, alike = 0, proven = 0;
	size_t wanted =
		(typical->contenders.count * gpus + typical->gpus.count - 1) / typical->gpus.count;

	for (size_t i = 0; i < ranked->count; i++) {
		if (!nic_same_model(ranked->items[i], ranked->items[0]))
			continue;
		alike++;
		proven += has_proven_itself(ranked->items[i]);
	}
	if (wanted > alike)
		wanted = alike;
	if (wanted < proven)
		wanted = proven;
	if (wanted < gpus)
		wanted = gpus;
	return wanted < ranked->count ? wanted : ranked->count;
}

static struct candidates choose_for_group(struct discovery *discovery, const struct group *group,
					  const struct group *typical)
{
	struct candidates rails = { 0 };

	for (size_t i = 0; i < group->contenders.count; i++)
		nics_add(discovery, &rails, group->contenders.items[i]);
	if (!rails.count)
		return rails;
	qsort(rails.items, rails.count, sizeof(*rails.items), compare_preference);
	rails.count = how_many_rails(group, &rails, typical);
	qsort(rails.items, rails.count, sizeof(*rails.items), compare_addresses);
	for (size_t i = 0; i < rails.count; i++) {
		rails.items[i]->chosen = true;
		rails.items[i]->rail.tie = group->doubt;
		rails.items[i]->first_gpu = group->gpus.items[i * group->gpus.count / rails.count];
	}
	return rails;
}

/* Returns the group's GPUs that get none of the rails. */
static struct gpus pair_group(struct discovery *discovery, const struct group *group,
			      const struct candidates *rails)
{
	struct gpus unpaired = { 0 };

	if (!rails->count)
		return group->gpus;

	/* Below a switch there is no more to know, and a cascade's rails are not equally near. */
	if (group->nearness >= TREE_NEARNESS_SWITCH) {
		pair_in_order(discovery, &group->gpus, rails);
		note_tie(discovery, &group->gpus, &group->contenders, rails);
	} else {
		unpaired = pair_by_nearness(discovery, &group->gpus, rails, &group->contenders);
	}
	if (group->doubt)
		note_guesses(discovery, &group->gpus, rails, group->doubt);
	return unpaired;
}

/* A rail whose GPU has gone from the bus is still a rail. */
static void keep_known_rails(const struct candidates *nics)
{
	for (size_t i = 0; i < nics->count; i++) {
		struct candidate *nic = nics->items[i];

		for (size_t j = 0; has_proven_itself(nic) && !nic->claimed && j < nics->count; j++)
			nic->chosen |= nics->items[j]->chosen && nic_is_twin(nic, nics->items[j]);
	}
}

struct gpus choose_rails(struct discovery *discovery, const struct candidates *nics,
			 const struct candidates *absent)
{
	const struct inventory *inventory = discovery->inputs->inventory;
	struct gpus gpus = { 0 }, left_over = { 0 };
	struct candidates eligible = { 0 };

	for (size_t i = 0; i < inventory->gpu_count; i++)
		gpus_add(discovery, &gpus, &inventory->gpus[i]);
	for (size_t i = 0; i < nics->count; i++) {
		if (!serves_the_host(nics->items[i], nics) &&
		    !is_mere_neighbour(nics->items[i], nics, absent))
			nics_add(discovery, &eligible, nics->items[i]);
	}
	if (!eligible.count)
		return gpus;

	struct groups groups = groups_form(discovery, &gpus, &eligible, gpu_tree_nearness);

	for (size_t i = 0; i < groups.count; i++) {
		look_along_cascade(discovery, &groups.items[i], &groups, &eligible);
		prefer_data_direct(discovery, &groups.items[i]);
	}
	measure_reach(&eligible, &groups);
	for (size_t i = 0; i < groups.count; i++)
		claim_contenders(discovery, &groups.items[i]);

	const struct group *typical = typical_group(&groups);

	for (size_t i = 0; i < groups.count; i++) {
		const struct group *group = &groups.items[i];
		const struct candidates rails = choose_for_group(discovery, group, typical);
		const struct gpus unpaired = pair_group(discovery, group, &rails);

		for (size_t j = 0; j < unpaired.count; j++)
			gpus_add(discovery, &left_over, unpaired.items[j]);
	}
	keep_known_rails(&eligible);
	return left_over;
}
