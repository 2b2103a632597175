/* The work for a node's pods grows no faster than their number. It is counted in comparisons. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "test/unit/world.h"

#define RESOURCE "example.com/vfs"

enum { FEW = 50, MANY = 4 * FEW, SLOTS_PER_POD = 4 };

static size_t comparisons;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
/* These two take the place of the C library's in all of the program. */
int strcmp(const char *a, const char *b)
{
	comparisons++;
	for (; *a && *a == *b; a++)
		b++;
	return (unsigned char)*a - (unsigned char)*b;
}

/* Any order serves that is the same everywhere. */
int strverscmp(const char *a, const char *b)
{
	return strlen(a) == strlen(b) ? strcmp(a, b) : strlen(a) < strlen(b) ? -1 : 1;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* One PF and its VFs. */
static struct inventory *host_with(const struct world *world, int vfs)
{
	struct inventory *inventory = xcalloc(1, sizeof(*inventory));

	inventory->functions = arena_new(&inventory->arena, struct function, (size_t)vfs + 1);
	world_add_function(world, inventory, 0, -1, NULL);
	inventory->functions->num_vfs = vfs;
	for (int n = 0; n < vfs; n++) {
		struct function *vf = &inventory->functions[n + 1];

		world_add_function(world, inventory, 0, 0, must(inventory->functions));
		vf->index = n;
		vf->id = vf->pci_address = arena_printf(&inventory->arena, "0000:%02x:%02x.%d",
							0x20 + n / 256, n / 8 % 32, n % 8);
	}
	return inventory;
}

static void add_bound_pod(struct world *world, const struct function *vfs, int number)
{
	scoped(arena) struct arena arena = { 0 };
	struct allocation draft = { .resource = RESOURCE, .kind = UNIT_SLOT, .binds_late = true };

	for (int n = number * SLOTS_PER_POD; n < (number + 1) * SLOTS_PER_POD; n++) {
		const char *slot = arena_printf(&arena, SLOT_ID_PREFIX "%d", n);

		strings_add(&arena, &draft.ids, slot);
		*arena_push(&arena, draft.functions, draft.function_count) =
			(struct held_function){ .id = vfs[n].id, .unit = slot };
		strings_add(&world->assignments.arena, &world->attached, vfs[n].id);
		world_hold(world, arena_printf(&arena, "pod%d", number), RESOURCE, slot);
	}
	allocations_add(&world->table, &draft);
}

/* A report, the journal, a view and one binding, with half of the VFs held. */
static size_t cost_beside(int pods)
{
	scoped(world) struct world world = { 0 };
	struct inventory *inventory = host_with(&world, 2 * pods * SLOTS_PER_POD);
	scoped(shared) struct shared *snapshot = share_inventory(inventory);
	struct error err;

	world_update(&world,
		     "{\"pools\": [{\"resourceName\": \"" RESOURCE "\", \"mode\": \"sriov\", "
		     "\"allocation\": \"gpu\"}]}");
	comparisons = 0;
	for (int number = 0; number < pods; number++)
		add_bound_pod(&world, inventory->functions + 1, number);
	world_report(&world, inventory, &world.view->pools);

	scoped(view) struct view *previous = take(world.view);
	const struct view_inputs inputs = { .inventory = snapshot,
					    .config = world.config,
					    .previous = previous,
					    .health = &world.health,
					    .allocations = &world.table };

	assert_int_equal(view_compute(&inputs, &world.view, &err), 0);

	const struct placement placement = { .pool = world.view->pools.items,
					     .rails = &world.view->rails,
					     .allocations = &world.table };
	const char *slot = placement.pool->units[placement.pool->unit_count - 1].id;
	struct allocation *row = world_allocate(&world, RESOURCE, (struct strings){ &slot, 1 });

	assert_int_equal(pool_place(&placement, row, &err), 0);
	assert_int_equal(placement.pool->unit_count, 2 * pods * SLOTS_PER_POD);
	assert_ptr_equal(allocations_holder(&world.table, row->functions->id), row);
	return comparisons;
}

/* Sorting and searching take a little more than four times. Any square gives well over five. */
static void four_times_the_pods_cost_less_than_five_times_as_much(void **state)
{
	const size_t few = cost_beside(FEW), many = cost_beside(MANY);

	(void)state;
	assert_in_range(many, 3 * few, 5 * few);
}

static size_t cost_of_one_pod_with(size_t slots)
{
	scoped(world) struct world world = { 0 };
	scoped(arena) struct arena arena = { 0 };
	struct strings ids = { 0 };
	struct error err;

	world_update(&world,
		     "{\"pools\": [{\"resourceName\": \"" RESOURCE "\", \"mode\": \"shared\", "
		     "\"allocation\": \"gpu\", \"rdmaHcaMax\": 1000}]}");

	const struct placement placement = { .pool = world.view->pools.items,
					     .rails = &world.view->rails,
					     .allocations = &world.table };

	for_each(unit, placement.pool->units, slots)
		strings_add(&arena, &ids, unit->id);
	comparisons = 0;

	struct allocation *row = world_allocate(&world, RESOURCE, ids);

	assert_int_equal(pool_place(&placement, row, &err), 0);
	assert_true(allocation_is_bound(row));
	return comparisons;
}

/* Sorting a thousand IDs takes 15 times the comparisons of a hundred, and a square 100 times. */
static void ten_times_the_slots_cost_less_than_twenty_times_as_much(void **state)
{
	const size_t few = cost_of_one_pod_with(100), many = cost_of_one_pod_with(1000);

	(void)state;
	assert_in_range(many, few, 20 * few);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(four_times_the_pods_cost_less_than_five_times_as_much),
		cmocka_unit_test(ten_times_the_slots_cost_less_than_twenty_times_as_much),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
