/* What a release has stored opens whole in every later one. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "pkg/base/json.h"
#include "pkg/daemon/model/ledger/allocation_files.h"
#include "pkg/daemon/model/ledger/ledger.h"

/* Nodes have files like these. Never edit them: add a file for a new version. */
#define VERSION_1 "test/fuzz/corpus/ledger/version-1.json"
#define VERSION_2 "test/fuzz/corpus/ledger/version-2.json"
#define ROWS_VERSION_1 "test/fuzz/corpus/allocation"

static struct view *load(struct allocations *table)
{
	struct view *view = NULL;
	struct error err;

	if (ledger_load(VERSION_1, &view, table, &err) < 0)
		fail_msg("%s", err.text);
	return view;
}

static void what_version_1_leaves_out_is_filled_in(void **state)
{
	scoped(allocations) struct allocations table = { 0 };
	scoped(view) struct view *view = load(&table);
	const struct function *vf = &view->inventory->functions[0];

	(void)state;
	assert_string_equal(vf->pci_address, "0000:12:00.1");
	assert_string_equal(view->inventory->functions[1].pci_address, "0000:22:00.0");
	for (int i = 0; i < 2; i++) {
		assert_int_equal(vf->netdevs[i].port, i + 1);
		assert_int_equal(vf->rdma->ports[i].number, i + 1);
		assert_int_equal(vf->netdevs[i].link_type, i ? LINK_ETHER : LINK_INFINIBAND);
		assert_int_equal(vf->rdma->ports[i].link_type, i ? LINK_ETHER : LINK_INFINIBAND);
	}
}

static void assert_writes_version_2(const struct view *view)
{
	scoped(json) json_t *stored = json_load_file(VERSION_2, 0, NULL);
	scoped(json) json_t *written = ledger_encode(view);

	assert_true(json_equal(stored, written));
}

static void assert_writes_the_stored_rows(const struct allocations *table)
{
	assert_int_equal(table->count, 3);
	for (size_t i = 0; i < table->count; i++) {
		scoped(mem) char *path = xprintf(ROWS_VERSION_1 "/%zu.json", i + 1);
		scoped(json) json_t *stored = json_load_file(path, 0, NULL);
		scoped(json) json_t *written = allocation_encode(table->rows[i]);

		assert_true(json_equal(stored, written));
	}
}

static void version_1_becomes_version_2_and_a_row_for_each_holder(void **state)
{
	scoped(allocations) struct allocations table = { 0 };
	scoped(view) struct view *view = load(&table);

	(void)state;
	assert_writes_version_2(view);
	assert_writes_the_stored_rows(&table);
}

static void version_2_and_its_rows_open_whole(void **state)
{
	scoped(allocations) struct allocations table = { 0 };
	scoped(view) struct view *view = NULL;
	struct error damage = { 0 }, err;

	(void)state;
	assert_int_equal(ledger_load(VERSION_2, &view, &table, &err), 2);
	assert_int_equal(allocation_files_load(ROWS_VERSION_1, 0, &table, &damage, &err), 0);
	assert_int_equal(damage.code, 0);
	assert_writes_version_2(view);
	assert_writes_the_stored_rows(&table);
}

/* An init container and its pod's main one share a slot, and a third slot has changed hands. */
static void version_1s_bindings_reach_every_container_that_had_the_slot(void **state)
{
	scoped(json) json_t *root = json_pack(
		"{s:i, s:[{s:s, s:s, s:[s]}, {s:s, s:s, s:[s, s]}],"
		" s:[{s:s, s:s, s:s, s:b}, {s:s, s:s, s:s, s:b}, {s:s, s:s, s:b}]}",
		"version", 1, "reservations", "resourceName", "r", "cdiName", "init", "slots",
		"slot-0", "resourceName", "r", "cdiName", "main", "slots", "slot-0", "slot-1",
		"bindings", "resourceName", "r", "slot", "slot-0", "function", "a", "exclusive",
		true, "resourceName", "r", "slot", "slot-1", "function", "b", "exclusive", true,
		"resourceName", "r", "function", "c", "exclusive", true);
	scoped(allocations) struct allocations table = { 0 };
	scoped(view) struct view *view = NULL;
	struct error err;

	(void)state;
	assert_int_equal(ledger_decode(root, &view, &table, &err), 1);
	assert_int_equal(table.count, 3);
	assert_string_equal(table.rows[0]->cdi_name, "init");
	assert_string_equal(allocation_function_of(table.rows[0], "slot-0")->id, "a");
	assert_string_equal(allocation_function_of(table.rows[1], "slot-0")->id, "a");
	assert_string_equal(allocation_function_of(table.rows[1], "slot-1")->id, "b");
	assert_true(allocation_is_released(allocations_holder(&table, "c")));
}

static void a_pool_keeps_what_its_holders_need(void **state)
{
	const char *names[] = { "a", "b" };
	const struct pool_config configs[] = {
		{ .resource_name = "x/a",
		  .traits = &own_pool_traits,
		  .allocation = ALLOCATION_ORDERED,
		  .purpose = PURPOSE_STORAGE,
		  .namespaces = { names, 2 },
		  .memlock = MEMLOCK_UNLIMITED },
		{ .resource_name = "x/b", .traits = &own_pool_traits, .memlock = 64ULL << 30 },
		{ .resource_name = "x/c", .traits = &own_pool_traits },
	};
	scoped(allocations) struct allocations table = { 0 };
	scoped(view) struct view *view = view_new(NULL), *read = NULL;
	struct error err;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(configs); i++)
		*arena_push(&view->arena, view->pools.items, view->pools.count) =
			(struct pool){ .config = &configs[i] };

	scoped(json) json_t *stored = ledger_encode(view);

	assert_int_equal(ledger_decode(stored, &read, &table, &err), LEDGER_VERSION);
	for (size_t i = 0; i < ARRAY_SIZE(configs); i++) {
		const struct pool_config *config = read->pools.items[i].config;

		assert_int_equal(config->allocation, configs[i].allocation);
		assert_int_equal(config->purpose, configs[i].purpose);
		assert_int_equal(config->memlock, configs[i].memlock);
		assert_true(pool_admits(config, "b"));
		assert_int_equal(pool_admits(config, "c"), i > 0);
	}
}

static void a_ledger_too_large_to_read_is_not_written(void **state)
{
	scoped(view) struct view *view = view_new(NULL);
	scoped(text) struct text content = { 0 };
	char *name = arena_new(&view->arena, char, LEDGER_MAX_BYTES);
	struct plane plane = { .pf_address = "0000:12:00.0" };
	struct error err;

	(void)state;
	memset(name, 'x', LEDGER_MAX_BYTES - 1);
	*arena_push(&view->arena, view->rails.items, view->rails.count) =
		(struct rail){ .name = name, .planes = &plane, .plane_count = 1 };
	rails_link(&view->rails, &view->arena);
	assert_int_equal(ledger_render(view, &content, &err), -EFBIG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_version_1_leaves_out_is_filled_in),
		cmocka_unit_test(version_1_becomes_version_2_and_a_row_for_each_holder),
		cmocka_unit_test(version_2_and_its_rows_open_whole),
		cmocka_unit_test(version_1s_bindings_reach_every_container_that_had_the_slot),
		cmocka_unit_test(a_pool_keeps_what_its_holders_need),
		cmocka_unit_test(a_ledger_too_large_to_read_is_not_written),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
