/* Rail names over time: each look at the host starts from what the one before left in memory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "pkg/daemon/model/rails/rails.h"

enum { SWITCHES = 4, RAIL_MBPS = 400000, STORAGE_MBPS = 200000 };

enum condition { UP, SLOW, DOWN, NO_DRIVER, GONE, CONDITIONS };

/* Each switch has a GPU and its rail. The first also has a storage NIC, at a lower address. */
struct machine {
	struct arena arena;
	enum condition rails[SWITCHES];
	enum condition storage;
	bool gpu_gone[SWITCHES];
	int bus_shift;
	struct rail_memory *memory;
	size_t memory_count;
};

static void drop_machine(struct machine *machine)
{
	drop_arena(&machine->arena);
}

static const char *address(struct machine *machine, int number, int slot)
{
	return arena_printf(&machine->arena, "0000:%x%x:00.0", number + 1,
			    slot + machine->bus_shift);
}

static const char *path(struct machine *machine, int number, int slot)
{
	return arena_printf(&machine->arena, "sys/devices/pci0000:%d0/root/switch/port%d/%s",
			    number, slot, address(machine, number, slot));
}

static void add_nic(struct machine *machine, struct inventory *inventory, int number,
		    bool is_storage)
{
	enum condition condition = is_storage ? machine->storage : machine->rails[number];
	struct rdma_device *device = arena_new(&machine->arena, struct rdma_device, 1);
	struct rdma_port *port = arena_new(&machine->arena, struct rdma_port, 1);
	int rate = is_storage ? STORAGE_MBPS : RAIL_MBPS, slot = is_storage ? 1 : 2;

	if (condition == GONE)
		return;
	*port = (struct rdma_port){ .number = 1, .state = PORT_DOWN };
	if (condition < DOWN) {
		port->state = PORT_ACTIVE;
		port->rate_mbps = condition == SLOW ? rate / 4 : rate;
	}
	*device = (struct rdma_device){ .name = "hca", .ports = port, .port_count = 1 };
	*arena_push(&machine->arena, inventory->functions, inventory->function_count) =
		(struct function){ .id = address(machine, number, slot),
				   .pci_address = address(machine, number, slot),
				   .path = path(machine, number, slot),
				   .vendor = "abcd",
				   .device = is_storage ? "0001" : "0002",
				   .rdma = device,
				   .rdma_count = condition != NO_DRIVER };
}

static struct rails look(struct machine *machine)
{
	struct inventory *inventory = arena_new(&machine->arena, struct inventory, 1);
	const struct config config = { 0 };
	const struct rail_inputs inputs = { inventory, &config, NULL, machine->memory,
					    machine->memory_count };
	struct rails rails;
	struct error err;

	add_nic(machine, inventory, 0, true);
	for (int i = 0; i < SWITCHES; i++) {
		add_nic(machine, inventory, i, false);
		if (!machine->gpu_gone[i])
			*arena_push(&machine->arena, inventory->gpus, inventory->gpu_count) =
				(struct gpu){ .pci_address = address(machine, i, 0),
					      .path = path(machine, i, 0) };
	}
	assert_int_equal(rails_compute(&inputs, &machine->arena, &rails, &err), 0);
	machine->memory = arena_new(&machine->arena, struct rail_memory, rails.count);
	machine->memory_count = rails.count;
	for (size_t i = 0; i < rails.count; i++) {
		const struct rail *rail = &rails.items[i];

		machine->memory[i] =
			(struct rail_memory){ rail->name, rail->planes->pf_address,
					      rail->planes->port, rail->planes->rate, 0 };
	}
	return rails;
}

static struct rails assert_rails_in_place(struct machine *machine)
{
	struct rails rails = look(machine);

	assert_int_equal(rails.count, SWITCHES);
	for (int i = 0; i < SWITCHES; i++) {
		const struct rail *rail = &rails.items[i];

		assert_string_equal(rail->name, arena_printf(&machine->arena, "%d", i + 1));
		assert_string_equal(rail->planes->pf_address, address(machine, i, 2));
		assert_true(!rail->planes->pf == (machine->rails[i] == GONE));
		assert_true(!rail->planes->pf != !rail->planes->problem);
		if (rail->planes->pf && !machine->gpu_gone[i])
			assert_ptr_equal(rails_of_gpu(&rails, rail->gpus[0]), rail);
	}
	return rails;
}

static void no_sequence_of_faults_renames_a_rail(void **state)
{
	(void)state;
	for (unsigned seed = 1; seed <= 200; seed++) {
		scoped(machine) struct machine machine = { 0 };
		unsigned random = seed;

		assert_rails_in_place(&machine);
		for (int step = 0; step < 30; step++) {
			int number = rand_r(&random) % SWITCHES;

			machine.rails[number] = (enum condition)(rand_r(&random) % CONDITIONS);
			machine.storage = (enum condition)(rand_r(&random) % CONDITIONS);
			machine.gpu_gone[rand_r(&random) % (SWITCHES - 1)] =
				rand_r(&random) % 4 == 0;
			assert_rails_in_place(&machine);
		}
	}
}

static void an_absent_rail_keeps_its_gpu(void **state)
{
	scoped(machine) struct machine machine = { 0 };

	(void)state;
	look(&machine);
	machine.rails[0] = machine.rails[2] = GONE;

	struct rails rails = assert_rails_in_place(&machine);

	for (int i = 0; i < SWITCHES; i++) {
		assert_int_equal(rails.items[i].gpu_count, 1);
		assert_string_equal(rails.items[i].gpus[0]->pci_address, address(&machine, i, 0));
	}
}

static void the_order_of_a_first_boot_does_not_matter(void **state)
{
	scoped(machine) struct machine machine = { .rails = { NO_DRIVER, NO_DRIVER, NO_DRIVER,
							      NO_DRIVER } };

	(void)state;
	assert_string_equal(look(&machine).planes[0].pf_address, address(&machine, 0, 1));
	for (int i = SWITCHES - 1; i >= 0; i--) {
		for (int condition = DOWN; condition >= UP; condition -= DOWN) {
			machine.rails[i] = (enum condition)condition;
			assert_rails_in_place(&machine);
		}
	}
}

static void rails_follow_their_cards_to_new_addresses(void **state)
{
	scoped(machine) struct machine machine = { 0 };

	(void)state;
	look(&machine);
	machine.bus_shift = 4;
	assert_rails_in_place(&machine);
}

static void a_rail_that_comes_late_renames_no_other(void **state)
{
	scoped(machine) struct machine machine = { .rails[1] = GONE };

	(void)state;
	assert_int_equal(look(&machine).count, SWITCHES - 1);
	machine.rails[1] = UP;

	struct rails rails = look(&machine);

	assert_string_equal(rails_find(&rails, "2")->planes->pf_address, address(&machine, 2, 2));
	assert_string_equal(rails_find(&rails, "4")->planes->pf_address, address(&machine, 1, 2));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_sequence_of_faults_renames_a_rail),
		cmocka_unit_test(an_absent_rail_keeps_its_gpu),
		cmocka_unit_test(the_order_of_a_first_boot_does_not_matter),
		cmocka_unit_test(rails_follow_their_cards_to_new_addresses),
		cmocka_unit_test(a_rail_that_comes_late_renames_no_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
