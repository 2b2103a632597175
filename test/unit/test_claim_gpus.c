/* Which GPUs go with a claim's request, and the functions that its slots then get. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "test/unit/world.h"

#define POOL "x.io/vf"
#define CONFIG                                                                                     \
	"{\"pools\": [{\"resourceName\": \"" POOL "\", \"mode\": \"sriov\", "                      \
	"\"allocation\": \"gpu\"}]}"

#define GPU(request, device)                                                                       \
	"{'driver': 'gpu.nvidia.com', 'request': '" request "', 'device': '" device "'}"
#define NIC(request) "{'driver': 'rdma.internal', 'request': '" request "', 'device': 'slot-0'}"
#define CLAIM(results)                                                                             \
	"{'metadata': {'namespace': 'ns', 'name': 'ours'}, 'status': {"                            \
	"'reservedFor': [{'name': 'pod', 'uid': 'u'}],"                                            \
	"'allocation': {'devices': {'results': [" results "]}}}}"
#define DEVICE(name, key, value)                                                                   \
	"{'name': '" name "', 'attributes': {'" key "': {'string': '" value "'}}}"
#define SLICE(pool, generation, devices)                                                           \
	"{'spec': {'driver': 'gpu.nvidia.com', 'devices': [" devices "],"                          \
	"'pool': {'name': '" pool "', 'generation': " #generation "}}}"
#define BUS_ID "resource.kubernetes.io/pciBusID"

/* The GPU of rail N has the minor number N, and the address 0000:N1:00.0. */
struct scene {
	struct world world;
	struct arena arena;
	struct pod_devices pod;
	json_t *published;
	int slots;
};

static int set_up(void **state)
{
	struct scene *scene = *state = xcalloc(1, sizeof(*scene));

	world_update(&scene->world, CONFIG);
	for (size_t i = 0; i < WORLD_RAILS; i++)
		scene->world.view->inventory->gpus[i].minor = (int)i + 1;
	scene->published = json_object();
	return 0;
}

static int tear_down(void **state)
{
	scoped(mem) struct scene *scene = *state;

	json_decref(scene->published);
	drop_pod_devices(&scene->pod);
	drop_arena(&scene->arena);
	drop_world(&scene->world);
	return 0;
}

/* JSON with single quotes. */
static json_t *parse(const char *text)
{
	scoped(mem) char *copy = xstrdup(text);

	for (char *quote = copy; (quote = strchr(quote, '\''));)
		*quote = '"';
	return must(json_loads(copy, 0, NULL));
}

static void publish(struct scene *scene, const char *slices)
{
	scoped(json) json_t *objects = parse(slices);

	gpu_names_update(scene->published, objects);
}

static void show_use(struct scene *scene, const char *pod, const char *container, const char *claim)
{
	struct assignments *report = &scene->world.assignments;

	*arena_push(&report->arena, report->claim_uses,
		    report->claim_use_count) = (struct claim_use){
		.pod_namespace = "ns", .pod_name = pod, .container = container, .claim = claim
	};
}

static void prepare(struct scene *scene, const char *claim)
{
	scoped(json) json_t *object = parse(claim);

	drop_pod_devices(&scene->pod);
	pod_devices_init(&scene->pod, object, &scene->world.assignments);
}

static struct gpu_set gpus(struct scene *scene, const char *request)
{
	const struct view *view = scene->world.view;
	const struct gpu_lookup lookup = { view->inventory, &view->pools, scene->published,
					   &scene->arena };

	return gpus_of_request(&lookup, &scene->pod, request);
}

/* The rails of the request's GPUs as digits, and a '?' for each that cannot be placed. */
static const char *rails(struct scene *scene, const char *request)
{
	const struct gpu_set set = gpus(scene, request);
	char *text = arena_new(&scene->arena, char, set.count + set.unplaced_count + 1);

	for (size_t i = 0; i < set.count + set.unplaced_count; i++)
		text[i] = (char)(i < set.count ? '0' + set.items[i]->minor : '?');
	return text;
}

/* The rails of the new row's functions, each with a '!' if it is not aligned; or the error. */
static const char *bind_slots(struct scene *scene, const char *request, int count, bool strict)
{
	struct world *world = &scene->world;
	struct allocation draft = { .resource = POOL,
				    .kind = UNIT_SLOT,
				    .binds_late = true,
				    .pod_uid = "u",
				    .claim = { "c", "ns", "ours", request } };
	const struct placement placement = { .pool = pools_find(&world->view->pools, POOL),
					     .rails = &world->view->rails,
					     .allocations = &world->table,
					     .gpus = gpus(scene, request),
					     .strict = strict };
	const char *text = "";
	struct error err;

	while (count--)
		strings_add(&scene->arena, &draft.ids,
			    arena_printf(&scene->arena, "slot-%d", scene->slots++));

	struct allocation *row = allocations_add(&world->table, &draft);

	if (pool_place(&placement, row, &err) < 0)
		return arena_strdup(&scene->arena, err.text);
	for_each(function, row->functions, row->function_count)
		text = arena_printf(&scene->arena, "%s%c%s", text, function->id[strlen("0000:")],
				    function->note ? "!" : "");
	return text;
}

static void a_slice_says_which_gpu_a_name_is(void **state)
{
	static const struct {
		const char *slices, *rails;
	} cases[] = {
		{ "{}", "1" },
		{ "{'a': " SLICE("n", 1, DEVICE("gpu-1", BUS_ID, "00000000:31:00.0")) "}", "3" },
		{ "{'a': " SLICE("n", 1, DEVICE("gpu-1", "uuid", "GPU-2")) "}", "2" },
		{ "{'a': " SLICE("n", 1, DEVICE("gpu-1", "gpu.nvidia.com/uuid", "GPU-4")) "}",
		  "4" },
		{ "{'a': " SLICE("n", 1, DEVICE("gpu-1", "parentUUID", "GPU-3")) "}", "3" },
		{ "{'a': " SLICE("n", 1, DEVICE("gpu-1", "uuid", "MIG-7")) "}", "1" },
		{ "{'a': " SLICE("n", 1, DEVICE("gpu-1", BUS_ID, "2")) "}", "1" },
		{ "{'a': " SLICE("n", 1, DEVICE("gpu-1", BUS_ID, "0000:99:00.0")) "}", "?" },
		{ "{'a': " SLICE("n", 1, DEVICE("gpu-1", "uuid", "GPU-9")) "}", "?" },
		{ "{'a': " SLICE("n", 2,
				 DEVICE("gpu-1", "uuid", "GPU-2")) ","
								   " 'b': " SLICE(
									   "n", 1,
									   DEVICE("gpu-1", "uuid",
										  "GPU-3")) "}",
		  "2" },
		{ "{'a': " SLICE("n", 1,
				 DEVICE("gpu-1", "uuid", "GPU-2")) ","
								   " 'b': " SLICE(
									   "m", 1,
									   DEVICE("gpu-1", "uuid",
										  "GPU-3")) "}",
		  "1" },
	};
	struct scene *scene = *state;

	prepare(scene, CLAIM(GPU("gpus", "gpu-1") "," NIC("nics")));
	for_each(each, cases, ARRAY_SIZE(cases)) {
		publish(scene, each->slices);
		assert_string_equal(rails(scene, "nics"), each->rails);
	}
}

static void names_outlast_the_deletion_of_their_slices(void **state)
{
	struct scene *scene = *state;

	prepare(scene, CLAIM(GPU("gpus", "gpu-1") "," NIC("nics")));
	publish(scene, "{'a': " SLICE("n", 1, DEVICE("gpu-1", "uuid", "GPU-2")) "}");
	publish(scene, "{}");
	assert_string_equal(rails(scene, "nics"), "2");
}

static void only_the_claims_of_the_requests_containers_count(void **state)
{
	struct scene *scene = *state;
	scoped(json) json_t *near = parse(CLAIM(GPU("g", "gpu-3-mig-19-0-1")));
	scoped(json) json_t *far = parse(CLAIM(GPU("g", "gpu-4")));

	show_use(scene, "pod", "a", "ours");
	show_use(scene, "pod", "a", "near");
	show_use(scene, "pod", "b", "far");
	show_use(scene, "other-pod", "a", "foreign");
	prepare(scene, CLAIM(NIC("nics")));
	assert_string_equal(pod_devices_next_claim(&scene->pod), "near");
	pod_devices_add_claim(&scene->pod, "near", near);
	pod_devices_add_claim(&scene->pod, "far", far);
	assert_null(pod_devices_next_claim(&scene->pod));
	assert_null(pod_devices_split_claim(&scene->pod));
	assert_string_equal(rails(scene, "nics"), "3");

	/* No container has this claim, so it is only there for the pod's network. */
	scene->pod.uses[0].claim = "near";
	assert_string_equal(rails(scene, "nics"), "34");
}

static void prepare_split_claim(struct scene *scene)
{
	show_use(scene, "pod", "a", "ours");
	show_use(scene, "pod", "b", "ours");
	prepare(scene, CLAIM(GPU("g1", "gpu-2") "," GPU("g2/big",
							"gpu-4") "," NIC("n1") "," NIC("n2/any")));
	assert_string_equal(pod_devices_split_claim(&scene->pod), "ours");
}

static void the_pods_spec_divides_a_claim(void **state)
{
	struct scene *scene = *state;
	scoped(json) json_t *pod = parse(
		"{'status': {'resourceClaimStatuses': [{'name': 'c', 'resourceClaimName': "
		"'ours'}]},"
		" 'spec': {'resourceClaims': [{'name': 'c'}], 'containers': ["
		"  {'name': 'a', 'resources': {'claims': [{'name': 'c', 'request': 'g2'},"
		"                                         {'name': 'c', 'request': 'n1'}]}},"
		"  {'name': 'b', 'resources': {'claims': [{'name': 'c', 'request': 'g1'},"
		"                                         {'name': 'c', 'request': 'n2'}]}}]}}");

	prepare_split_claim(scene);
	pod_devices_read_spec(&scene->pod, pod);
	assert_string_equal(rails(scene, "n1"), "4");
	assert_string_equal(rails(scene, "n2/any"), "2");
}

static void the_pods_status_divides_the_claim_of_extended_resources(void **state)
{
	struct scene *scene = *state;
	scoped(json) json_t *pod =
		parse("{'status': {'extendedResourceClaimStatus': {'resourceClaimName': 'ours',"
		      " 'requestMappings': [{'containerName': 'a', 'requestName': 'n1'},"
		      "                     {'containerName': 'a', 'requestName': 'g2'},"
		      "                     {'containerName': 'b', 'requestName': 'g1'}]}}}");

	prepare_split_claim(scene);
	pod_devices_read_spec(&scene->pod, pod);
	assert_string_equal(rails(scene, "n1"), "4");
}

static void a_split_that_cannot_be_read_is_not_called_aligned(void **state)
{
	struct scene *scene = *state;

	prepare_split_claim(scene);
	scene->pod.doubt = "who knows";
	assert_string_equal(bind_slots(scene, "n1", 1, false), "2!");
	assert_string_equal(bind_slots(scene, "n2", 1, true),
			    "who knows, and the claim is \"strict\"");
}

static void requests_of_one_container_take_its_gpus_in_turn(void **state)
{
	struct scene *scene = *state;

	show_use(scene, "pod", "a", "ours");
	prepare(scene, CLAIM(GPU("g", "gpu-1") "," GPU("g", "gpu-3") "," GPU("g", "gpu-4")));
	assert_string_equal(bind_slots(scene, "n1", 1, true), "1");
	assert_string_equal(bind_slots(scene, "n2", 2, true), "34");
}

static void a_gpu_that_cannot_be_placed_is_told_of_beside_others(void **state)
{
	struct scene *scene = *state;

	prepare(scene, CLAIM(GPU("g", "gpu-9") "," GPU("g", "gpu-3")));
	assert_string_equal(bind_slots(scene, "n1", 2, false), "31!");
	assert_string_equal(bind_slots(scene, "n2", 1, false), "3!");
	assert_string_equal(bind_slots(scene, "n3", 2, true),
			    "device gpu-9 of the DRA driver gpu.nvidia.com is none of this node's "
			    "GPUs, and the claim is \"strict\"");
}

#define SCENE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCENE_TEST(a_slice_says_which_gpu_a_name_is),
		SCENE_TEST(names_outlast_the_deletion_of_their_slices),
		SCENE_TEST(only_the_claims_of_the_requests_containers_count),
		SCENE_TEST(the_pods_spec_divides_a_claim),
		SCENE_TEST(the_pods_status_divides_the_claim_of_extended_resources),
		SCENE_TEST(a_split_that_cannot_be_read_is_not_called_aligned),
		SCENE_TEST(requests_of_one_container_take_its_gpus_in_turn),
		SCENE_TEST(a_gpu_that_cannot_be_placed_is_told_of_beside_others),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
