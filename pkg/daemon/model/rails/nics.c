/* Which functions could be rails, and how fast each of them is when it is up. */
#include "pkg/daemon/model/rails/discovery.h"

#include <limits.h>

#include "pkg/base/pci.h"

bool memory_is_found(const struct rail_memory *memory)
{
	long long number = 0;

	return memory->pf_address && !memory->plane && *memory->name >= '1' &&
	       str_to_long(memory->name, 10, 1, INT_MAX, &number);
}

static int fastest_port(const struct function *function)
{
	const struct rdma_device *device = function_main_device(function);
	const struct rdma_port *best = NULL;

	for (size_t i = 0; device && i < device->port_count; i++) {
		if (!best || device->ports[i].rate_mbps > best->rate_mbps)
			best = &device->ports[i];
	}
	return best ? best->number : 1;
}

/* A port that has gone from InfiniBand to Ethernet, or back, is on a fabric with other speeds. */
static struct best_rate better_rate(struct best_rate best, const struct rdma_port *now)
{
	if (now && now->link_type) {
		if (best.link_type && best.link_type != now->link_type)
			best.mbps = 0;
		best.link_type = now->link_type;
	}
	if (now && now->state == PORT_ACTIVE && now->rate_mbps > best.mbps)
		best.mbps = now->rate_mbps;
	return best;
}

struct candidate *nic_new(struct discovery *discovery, const struct function *function,
			  const struct rail_memory *memory, int port)
{
	const struct inventory *inventory = discovery->inputs->inventory;
	struct candidate *nic = arena_new(&discovery->scratch, struct candidate, 1);

	if (!port && memory && memory->rate.mbps)
		port = memory->port;
	nic->function = function;
	nic->memory = memory;
	nic->port = port ? port : fastest_port(function);

	struct best_rate rate = better_rate(memory ? memory->rate : (struct best_rate){ 0 },
					    function_port(function, nic->port));

	nic->seen_mbps = rate.mbps;
	for (size_t i = 0; i < inventory->function_count; i++) {
		const struct function *other = &inventory->functions[i];

		nic->card_functions +=
			!other->pf && pci_same_card(other->pci_address, function->pci_address);
	}
	nic->plane = (struct plane){
		.pf_address = function->pci_address, .pf = function, .port = nic->port, .rate = rate
	};
	return nic;
}

bool nic_same_model(const struct candidate *a, const struct candidate *b)
{
	const struct function *left = a->function, *right = b->function;

	return str_eq(left->vendor, right->vendor) && str_eq(left->device, right->device) &&
	       a->card_functions == b->card_functions &&
	       (left->link_type == right->link_type || !left->link_type || !right->link_type);
}

bool nic_is_twin(const struct candidate *a, const struct candidate *b)
{
	return nic_same_model(a, b) && str_eq(strrchr(a->function->pci_address, '.'),
					      strrchr(b->function->pci_address, '.'));
}

static const struct rail_memory *recall(const struct rail_inputs *inputs, const char *address)
{
	for (size_t i = 0; i < inputs->memory_count; i++) {
		const struct rail_memory *memory = &inputs->memory[i];

		if (memory_is_found(memory) && str_eq(memory->pf_address, address))
			return memory;
	}
	return NULL;
}

/* A driver binds its functions one by one, so a rail still waiting for it stays a candidate. */
static bool awaits_its_driver(const struct discovery *discovery, const struct candidate *nic,
			      const struct candidates *all)
{
	const struct function *function = nic->function;

	if (function->user_node || function->host_use ||
	    (function->netdev_count && !discovery->inputs->inventory->gpu_count))
		return false;
	for (size_t i = 0; i < all->count; i++) {
		if (all->items[i]->function->rdma_count && nic_same_model(nic, all->items[i]))
			return true;
	}
	return false;
}

static bool could_be_rail(const struct discovery *discovery, const struct candidate *nic,
			  const struct candidates *all)
{
	for (size_t i = 0; i < all->count; i++) {
		if (function_merged_into(nic->function, all->items[i]->function))
			return false;
	}
	return !nic->function->no_fabric &&
	       (nic->function->rdma_count || nic->function->rdma_elsewhere || nic->memory ||
		awaits_its_driver(discovery, nic, all));
}

/*
 * A port that is down shows no true rate, so it gets that of the same port on cards of its model.
 * So does a known rail whose link has trained low, or it would stop being a rail.
 */
static void expect_rate(struct candidate *nic, const struct candidates *all)
{
	nic->expected_mbps = nic->seen_mbps;
	if (nic->seen_mbps && !nic->memory)
		return;
	for (size_t i = 0; i < all->count; i++) {
		const struct candidate *other = all->items[i];

		if (nic_is_twin(nic, other) && other->seen_mbps > nic->expected_mbps &&
		    (!nic->seen_mbps || other->memory))
			nic->expected_mbps = other->seen_mbps;
	}
}

/* A cloud provider's topology file lists the rails' NICs and no others. */
static struct candidates those_in_topology(struct discovery *discovery,
					   const struct candidates *all)
{
	struct candidates placed = { 0 };

	for (size_t i = 0; i < all->count; i++) {
		if (topology_places(discovery->inputs->topology,
				    all->items[i]->function->pci_address))
			nics_add(discovery, &placed, all->items[i]);
	}
	return placed.count ? placed : *all;
}

struct candidates nics_collect(struct discovery *discovery)
{
	const struct inventory *inventory = discovery->inputs->inventory;
	struct candidates all = { 0 }, possible = { 0 };

	for (size_t i = 0; i < inventory->function_count; i++) {
		const struct function *function = &inventory->functions[i];

		if (!function->pf)
			nics_add(discovery, &all,
				 nic_new(discovery, function,
					 recall(discovery->inputs, function->pci_address), 0));
	}
	for (size_t i = 0; i < all.count; i++) {
		if (could_be_rail(discovery, all.items[i], &all))
			nics_add(discovery, &possible, all.items[i]);
	}
	for (size_t i = 0; i < possible.count; i++)
		expect_rate(possible.items[i], &possible);
	return those_in_topology(discovery, &possible);
}
