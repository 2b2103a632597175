#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "pkg/daemon/host/inventory/inventory.h"

static struct gpu gpus[] = {
	{ .pci_address = "0000:19:00.0", .uuid = "GPU-1f0c" },
	{ .pci_address = "0000:3b:00.0", .passed_through = true },
	{ .pci_address = "0000:c1:00.0", .uuid = "GPU-9ab2" },
};

static struct function functions[] = {
	{ .id = "0000:1a:00.0", .pci_address = "0000:1a:00.0" },
	{ .id = "nic.sf.2", .pci_address = "0000:1a:00.0" },
	{ .id = "0000:1a:00.1", .pci_address = "0000:1a:00.1" },
	{ .id = "ffff:00:00.0", .pci_address = "ffff:00:00.0" },
	{ .id = "10000:00:00.0", .pci_address = "10000:00:00.0" },
};

static const struct inventory inventory = { .gpus = gpus,
					    .gpu_count = ARRAY_SIZE(gpus),
					    .functions = functions,
					    .function_count = ARRAY_SIZE(functions) };

static void gpus_are_known_by_every_plugins_ids(void **state)
{
	static const char *const ids[] = { "GPU-9ab2",     "GPU-9AB2::3",      "1",          "1::0",
					   "0000:c1:00.0", "00000000:C1:00.0", "c1:00.0::12" };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		assert_ptr_equal(inventory_find_gpu(&inventory, ids[i]), &gpus[2]);
}

static void other_ids_are_no_gpu(void **state)
{
	static const char *const ids[] = { NULL,          "",         "2",
					   "-1",          "::0",      "GPU-9ab",
					   "GPU-9ab2::x", "MIG-9ab2", "0:1",
					   "0000:1a:00.0" };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		assert_null(inventory_find_gpu(&inventory, ids[i]));
}

static void functions_are_found_by_id(void **state)
{
	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
		assert_ptr_equal(inventory_find(&inventory, functions[i].id), &functions[i]);
	assert_null(inventory_find(&inventory, "0000:1a:00.2"));
	assert_null(inventory_find(&inventory, "20000:00:00.0"));
	assert_null(inventory_find(&inventory, "slot-1"));
}

static void a_missing_root_is_named(void **state)
{
	struct inventory *scanned = NULL;
	struct error err;

	(void)state;
	assert_int_equal(inventory_scan("/no/such/root", (struct scan_extras){ 0 }, &scanned, &err),
			 -ENOENT);
	assert_non_null(strstr(err.text, "/no/such/root"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(gpus_are_known_by_every_plugins_ids),
		cmocka_unit_test(other_ids_are_no_gpu),
		cmocka_unit_test(functions_are_found_by_id),
		cmocka_unit_test(a_missing_root_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
