/* Reading ResourceClaims, and whose a claim's rows are. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pkg/daemon/model/allocations/claim_rows.h"
#include "pkg/daemon/model/allocations/reconcile.h"
#include "pkg/daemon/model/ledger/allocation_files.h"
#include "pkg/daemon/model/pools/resource_claim.h"

#define CLAIM "test/fuzz/corpus/claim/two-requests.json"
#define UID "0b0c8f0e-6a3c-4f0b-9d55-3c1f6f1f2a10"

/* Nodes have files like this one. Never edit it: add a file for a new version. */
#define ROW_VERSION_2 "test/fuzz/corpus/allocation/claim.json"

static json_t *load(const char *path)
{
	return must(json_load_file(path, 0, NULL));
}

static void parameters_reach_their_requests_and_strict_stays(void **state)
{
	scoped(json) json_t *object = load(CLAIM);
	scoped(arena) struct arena arena = { 0 };
	struct resource_claim claim;
	struct error err;

	(void)state;
	assert_int_equal(resource_claim_read(object, UID, &arena, &claim, &err), 0);
	assert_int_equal(claim.device_count, 2);
	assert_string_equal(claim.devices[0].interface_name, "ib");
	assert_true(claim.devices[0].strict);
	assert_null(claim.devices[1].interface_name);
	assert_true(claim.devices[1].admin_access);
	assert_string_equal(claim.pods[0].name, "job");
}

static void a_claim_is_in_use_only_while_it_is_reserved(void **state)
{
	scoped(json) json_t *object = load(CLAIM);

	(void)state;
	assert_true(resource_claim_is_in_use(object, UID));
	assert_false(resource_claim_is_in_use(object, "another"));
	json_object_del(json_object_get(object, "status"), "reservedFor");
	assert_false(resource_claim_is_in_use(object, UID));
}

static void too_many_devices_are_refused(void **state)
{
	scoped(json) json_t *object = load(CLAIM);
	scoped(arena) struct arena arena = { 0 };
	struct resource_claim claim;
	json_t *results = NULL;
	struct error err;

	(void)state;
	json_unpack(object, "{s:{s:{s:{s:o}}}}", "status", "allocation", "devices", "results",
		    &results);
	for (int i = 0; i < CLAIM_MAX_DEVICES; i++)
		json_array_append(results, json_array_get(results, 2));
	assert_int_equal(resource_claim_read(object, UID, &arena, &claim, &err), -EFBIG);
}

static void a_stored_claim_opens_whole_and_no_report_releases_it(void **state)
{
	scoped(json) json_t *stored = load(ROW_VERSION_2);
	scoped(allocations) struct allocations table = { 0 };
	const struct assignments empty = { .asked_ms = 10L * ADMISSION_MS };
	struct error err;

	(void)state;
	assert_int_equal(allocation_decode(stored, 1, 0, &table, &err), 0);
	assert_false(allocations_reconcile(&table, &empty));
	assert_true(claim_is_prepared(table.rows[0]));

	scoped(json) json_t *again = allocation_encode(table.rows[0]);

	assert_true(json_equal(stored, again));
	json_object_del(json_object_get(stored, "claim"), "uid");
	assert_int_equal(allocation_decode(stored, 2, 0, &table, &err), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(parameters_reach_their_requests_and_strict_stays),
		cmocka_unit_test(a_claim_is_in_use_only_while_it_is_reserved),
		cmocka_unit_test(too_many_devices_are_refused),
		cmocka_unit_test(a_stored_claim_opens_whole_and_no_report_releases_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
