/* DRA's names, the slices of a pool, and the requests that bring a server's slices to them. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pkg/daemon/cluster/slice_set.h"
#include "pkg/daemon/model/pools/dra_names.h"
#include "test/unit/world.h"

#define POOL(keys) "{\"pools\": [{\"resourceName\": \"x.io/a\", " keys "}]}"
#define DRA(keys) POOL("\"api\": \"dra\", " keys)
#define VFS "\"mode\": \"sriov\""
#define ALLOCATION(name) VFS ", \"allocation\": \"" name "\""
#define SHARES(count) DRA("\"mode\": \"shared\", \"rdmaHcaMax\": " #count)

static struct slice_plan plan_of(const struct world *world, const struct slice_plan *before)
{
	return slice_plan_make("n", world->view->pools.items, &world->table,
			       before ? before : &(struct slice_plan){ 0 });
}

/* One attribute of each device of the first slice, with "-" where it has none. */
static void assert_attribute(const struct world *world, const char *name, const char *expected)
{
	scoped(slice_plan) struct slice_plan plan = plan_of(world, NULL);
	scoped(json) json_t *spec = slice_plan_spec(&plan, 0, 1);
	scoped(text) struct text found = { 0 };
	const json_t *device = NULL;
	size_t i = 0;

	json_array_foreach(json_object_get(spec, "devices"), i, device) {
		const json_t *value = json_object_get(json_object_get(device, "attributes"), name);
		scoped(mem) char *number = xprintf("%lld", json_int_at(value, "int", -1));

		text_join(&found, " ", value ? str_or(json_text_at(value, "string"), number) : "-");
	}
	assert_string_equal(text_str(&found), expected);
}

static void claim(struct world *world, const char *id)
{
	struct allocation draft = { .ids = { &id, 1 }, .claim = { "uid", "default", "c", "r" } };
	struct error err;

	assert_int_equal(pool_draft_allocation(world->view->pools.items, &draft, &err), 0);
	pool_fill_allocation(world->view->pools.items, allocations_add(&world->table, &draft));
}

static void names_lead_back_to_their_units_and_to_nothing_else(void **state)
{
	static const char *const pairs[][2] = {
		{ "0000:18:00.2", "pci-0000-18-00-2" },
		{ "10000:af:1f.7", "pci-10000-af-1f-7" },
		{ "mlx5_core.sf.4", "aux-mlx5-core-sf-4" },
		{ "bundle-3", "bundle-3" },
		{ "slot-3", "slot-3" },
		{ "3", "share-3" },
	};
	scoped(arena) struct arena arena = { 0 };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		struct unit unit = { .id = pairs[i][0] };
		const struct pool pool = { .units = &unit, .unit_count = 1 };

		assert_string_equal(dra_device_name(unit.id, &arena), pairs[i][1]);
		for (size_t other = 0; other < ARRAY_SIZE(pairs); other++)
			assert_ptr_equal(dra_find_unit(&pool, pairs[other][1]),
					 other == i ? &unit : NULL);
		assert_null(dra_find_unit(&pool, "3"));
		assert_null(dra_find_unit(&pool, "share-bundle-3"));
		assert_null(dra_find_unit(&pool, "pci-"));
	}
}

/* Claims and slices that a release has made must mean the same to the next. */
static void the_names_of_pools_and_slices_never_change(void **state)
{
	scoped(arena) struct arena arena = { 0 };

	(void)state;
	assert_string_equal(dra_pool_name("n", "x.io/a-1", &arena), "n/x.io/a-1");
	assert_string_equal(dra_pool_name("n", "x.io/A_1", &arena), "n/x.io/a-1/bddfa38bbd2eb1d8");
	assert_string_equal(dra_slice_name("n", "x.io/A_1", 2, &arena),
			    "n-a-1-ea45ee2d20fb14eb-002");
}

static void rails_take_turns_unless_the_pool_packs(void **state)
{
	scoped(world) struct world world = { 0 };

	(void)state;
	world.vf_gone[1][0] = true;
	world_update(&world, DRA(VFS));
	assert_attribute(&world, "rail", "1 2 3 4 1 2 3 4 1 3 4");
	world_update(&world, DRA(ALLOCATION("pack")));
	assert_attribute(&world, "rail", "1 1 1 2 2 3 3 3 4 4 4");
}

static void a_unit_has_only_the_attributes_that_hold_for_all_it_may_be(void **state)
{
	scoped(world) struct world world = { 0 };

	(void)state;
	world_update(&world, DRA(ALLOCATION("bundle") ", \"rails\": [\"1\", \"2\"]"));
	assert_attribute(&world, "kind", "bundle bundle bundle");
	assert_attribute(&world, "railCount", "2 2 2");
	assert_attribute(&world, "vfIndex", "0 1 2");
	assert_attribute(&world, "resource.kubernetes.io/numaNode", "0 0 0");
	assert_attribute(&world, "resource.kubernetes.io/pcieRoot", "- - -");
	assert_attribute(&world, "rail", "- - -");

	world_update(&world,
		     DRA(ALLOCATION("gpu") ", \"rails\": [\"3\"], \"excludeTopology\": true"));
	assert_attribute(&world, "kind", "slot slot slot");
	assert_attribute(&world, "resource.kubernetes.io/pcieRoot",
			 "pci0000:30 pci0000:30 pci0000:30");
	assert_attribute(&world, "resource.kubernetes.io/pciBusID", "- - -");
	assert_attribute(&world, "dra.net/numaNode", "- - -");

	world_update(&world, SHARES(1));
	assert_attribute(&world, "railCount", "4");
	assert_attribute(&world, "linkType", "ether");
	assert_attribute(&world, "pf", "-");
}

static void a_dead_device_stays_only_while_a_claim_holds_it(void **state)
{
	scoped(world) struct world world = { 0 };

	(void)state;
	world_update(&world, DRA(VFS ", \"rails\": [\"1\"]"));
	claim(&world, "0000:12:00.2");
	world.port_down[0] = true;
	world_update(&world, NULL);
	assert_attribute(&world, "vfIndex", "1");
	allocations_release(&world.table, world.table.rows[0]);
	assert_attribute(&world, "vfIndex", "");
}

static void what_the_device_plugin_gave_out_is_withheld(void **state)
{
	scoped(world) struct world world = { 0 };

	(void)state;
	world_hold(&world, "pod", "x.io/a", "0000:12:00.2");
	world_update(&world, POOL(VFS ", \"rails\": [\"1\"]"));
	world_update(&world, DRA(VFS ", \"rails\": [\"1\"]"));
	assert_attribute(&world, "vfIndex", "0 2");
}

static void entering_a_pod_changes_no_slice(void **state)
{
	scoped(world) struct world world = { .exclusive = true };

	(void)state;
	world_update(&world, DRA(VFS));

	scoped(view) struct view *view = view_hold(world.view);
	scoped(slice_plan) struct slice_plan before = plan_of(&world, NULL);

	claim(&world, "0000:12:00.2");
	world.vf_in_pod[0][1] = true;
	world_update(&world, NULL);

	scoped(slice_plan) struct slice_plan after = plan_of(&world, &before);

	assert_true(slice_plan_hash(&before, 0) == slice_plan_hash(&after, 0));
}

/* Answers a set's requests from an object of slices, and returns them as "GET PUT:2 ...". */
static const char *serve(struct slice_set *set, json_t *server, struct arena *arena)
{
	scoped(json) json_t *node = json_pack("{s{ss}}", "metadata", "uid", "u");
	struct strings requests = { 0 };
	struct slice_step step;
	struct error err;

	slice_set_compare(set, server);
	for (; slice_set_next(set, node, server, &step); drop_slice_step(&step)) {
		struct api_reply reply = { 0 };

		assert_true(requests.count < 10);
		if (step.body) {
			json_put_text(json_object_get(step.body, "metadata"), "resourceVersion",
				      arena_printf(arena, "%s+", str_or(step.slice->version, "")));
			json_object_set(server, step.slice->name, step.body);
		}
		reply.body = json_object_get(server, step.slice->name);
		reply.err.code = reply.body ? 0 : -ENOENT;
		strings_add(arena, &requests,
			    step.body ? arena_printf(arena, "%s:%lld",
						     step.verb == API_CREATE ? "POST" : "PUT",
						     step.generation)
				      : "GET");
		assert_int_equal(slice_set_finish(set, &step, &reply, &err), 0);
	}
	return strings_join(arena, &requests, " ");
}

static void the_generation_rises_only_where_slices_could_contradict_each_other(void **state)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(json) json_t *server = json_object();
	scoped(world) struct world world = { 0 };
	scoped(slice_set) struct slice_set set = { 0 };

	(void)state;
	world_update(&world, SHARES(65));
	slice_set_follow(&set, plan_of(&world, NULL));
	assert_string_equal(serve(&set, server, &arena), "POST:1 POST:1");
	assert_string_equal(serve(&set, server, &arena), "");

	world_update(&world, SHARES(129));
	slice_set_follow(&set, plan_of(&world, NULL));
	assert_string_equal(serve(&set, server, &arena), "PUT:2 PUT:2 POST:2");
	json_object_del(server, set.slices[1].name);
	assert_string_equal(serve(&set, server, &arena), "GET POST:2");
	assert_string_equal(serve(&set, server, &arena), "");
	json_object_del(server, set.slices[1].name);
	assert_string_equal(serve(&set, server, &arena), "POST:2");

	/* Restarts: with nothing changed, with the last slice fuller, and with one slice less. */
	static const char *const restarts[][2] = {
		{ SHARES(129), "GET GET GET" },
		{ SHARES(130), "GET GET GET PUT:2" },
		{ SHARES(128), "GET GET PUT:3 PUT:3" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(restarts); i++) {
		drop_slice_set(&set);
		world_update(&world, restarts[i][0]);
		slice_set_follow(&set, plan_of(&world, NULL));
		assert_string_equal(serve(&set, server, &arena), restarts[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_lead_back_to_their_units_and_to_nothing_else),
		cmocka_unit_test(the_names_of_pools_and_slices_never_change),
		cmocka_unit_test(rails_take_turns_unless_the_pool_packs),
		cmocka_unit_test(a_unit_has_only_the_attributes_that_hold_for_all_it_may_be),
		cmocka_unit_test(a_dead_device_stays_only_while_a_claim_holds_it),
		cmocka_unit_test(what_the_device_plugin_gave_out_is_withheld),
		cmocka_unit_test(entering_a_pod_changes_no_slice),
		cmocka_unit_test(
			the_generation_rises_only_where_slices_could_contradict_each_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
