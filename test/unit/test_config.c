/* Our own config format. */
#include "test/unit/config_text.h"

#define POOL(keys) "{'pools':[{'resourceName':'r'," keys "}]}"
#define NAMED(name) "{'pools':[{'mode':'sriov','resourceName':'" name "'}]}"
#define RAIL(name, keys) "{'name':'" name "','selectors':{'pfNames':['p" name "']}" keys "}"

#define PLANE(pf) "{'selectors':{'pfNames':['" pf "']}}"
#define PLANAR(keys) "{'rails':[{'name':'a','planes':[" PLANE("x") "," PLANE("y") "]" keys "}]}"

static void assert_defaults(const struct config *config, const char *vf_pool)
{
	assert_int_equal(config->pool_count, 3);
	assert_string_equal(config->pools[0].resource_name, "rdma/rdma_shared_device_eth");
	assert_string_equal(config->pools[0].selectors.items->link_types.items[0], "ether");
	assert_string_equal(config->pools[1].resource_name, "rdma/rdma_shared_device_ib");
	assert_string_equal(config->pools[1].selectors.items->link_types.items[0], "infiniband");
	assert_int_equal(config->pools[1].slots, 63);
	assert_string_equal(config->pools[2].resource_name, vf_pool);
	assert_int_equal(config->pools[2].kinds, 1U << FUNCTION_VF);
	assert_true(config->pools[2].one_link_type);
	assert_int_equal(config->rescan_seconds, 600);
}

static void no_file_and_no_pools_give_the_defaults(void **state)
{
	scoped(config) struct config *none = NULL, *refused = NULL;
	scoped(config) struct config *empty = parse("{'rails':[],'pools':null}", "openshift.io");
	struct error err = { 0 };

	(void)state;
	assert_int_equal(config_load(NULL, NULL, &none, &err), 0);
	assert_defaults(none, "nvidia.com/sriovlegacy");
	assert_defaults(empty, "openshift.io/sriovlegacy");
	assert_false(empty->rails_listed);
	assert_int_equal(config_load(NULL, "A_B", &refused, &err), -EINVAL);
	assert_non_null(
		strstr(err.text, "--resource-prefix: the kubelet refuses the prefix \"A_B\""));
}

static void our_format_fills_the_model(void **state)
{
	scoped(config) struct config *config = parse(
		"{'version':1,'topologyFile':'/t.xml','periodicUpdateInterval':0,"
		"'rails':[{'name':1,'selectors':{'rootDevices':'3C:00.0'},'numVfs':'8','MTU':9000,"
		"'gpus':['00000000:3B:00.0','3b:00.0']}," RAIL(
			"2", "") "],"
				 "'pools':[{'resourceName':'vfs','mode':'SRIOV','rails':[2,'1'],'"
				 "allocation':'gpu',"
				 "'strict':true,'management':true,'excludeTopology':true,'network':"
				 "{'mtu':1400}},"
				 "{'resourceName':'rdma/a.b-c','mode':'shared','rdmaHcaMax':5},"
				 "{'resourceName':'sfs','resourcePrefix':'x.y','mode':'sriov',"
				 "'selectors':{'auxTypes':['sf']}}]}",
		NULL);
	const struct pool_config *pools = config->pools;

	(void)state;
	assert_string_equal(config->topology_file, "/t.xml");
	assert_int_equal(config->rescan_seconds, 0);
	assert_true(config->rails_listed);
	assert_string_equal(config->rails->name, "1");
	assert_string_equal(config->rails->planes->selectors.items->root_devices.items->pf,
			    "0000:3c:00.0");
	assert_int_equal(config->rails->planes->num_vfs, 8);
	assert_int_equal(config->rails->mtu, 9000);
	assert_int_equal(config->rails->gpus.count, 1);
	assert_string_equal(config->rails->gpus.items[0], "0000:3b:00.0");
	assert_string_equal(pools[0].resource_name, "nvidia.com/vfs");
	assert_string_equal(allocation_name(pools[0].allocation), "gpu");
	assert_string_equal(pools[0].rails.items[0], "2");
	assert_true(pools[0].strict && pools[0].management && pools[0].exclude_topology);
	assert_int_equal(json_int_at(pools[0].network, "mtu", 0), 1400);
	assert_string_equal(pools[1].resource_name, "rdma/a.b-c");
	assert_string_equal(pool_mode_name(pools[1].mode), "shared");
	assert_int_equal(pools[1].slots, 5);
	assert_string_equal(pools[2].resource_name, "x.y/sfs");
	assert_int_equal(pools[2].kinds, 1U << FUNCTION_SF);
	assert_int_equal(config->warnings.count + config->errors.count, 0);
}

static void our_format_refuses_mistakes_by_name(void **state)
{
	static const char *const cases[][2] = {
		{ "{'pool':[]}", "c.json: unknown key 'pool'; did you mean 'pools'?" },
		{ "{'resourcesList':[]}", "did you mean 'resourceList'?" },
		{ "{'version':2,'new':1}", "key 'version': this release reads 1, not 2" },
		{ "{'pools':[]}", "key 'pools' is empty" },
		{ "{'pools':['a']}", "key 'pools': expected objects in { }, found 'a'" },
		{ "{'pools':[{}],'configList':[]}", "keep one format" },
		{ "{'pools':[{}]}", "pools[0]: key 'resourceName' is missing" },
		{ POOL("'rails':[]"), "pools[0]: key 'mode' is missing" },
		{ POOL("'mode':'sr-iov'"),
		  "key 'mode': 'sr-iov' is not shared, sriov or hostdev; did you mean 'sriov'?" },
		{ POOL("'alocation':'gpu'"),
		  "pools[0]: unknown key 'alocation'; did you mean 'allocation'?" },
		{ POOL("'vendors':[]"), "it belongs inside 'selectors'" },
		{ POOL("'mode':'sriov','selectors':{'rails':[1]}"), "it belongs one level up" },
		{ POOL("'mode':'sriov','selectors':[{},{'deviceIDs':[]}]"),
		  "pools[0].selectors[1]: unknown key 'deviceIDs'; did you mean 'devices'?" },
		{ POOL("'mode':'sriov','selectors':{'zzz':1}"), "expected vendors, devices," },
		{ POOL("'mode':'sriov','selectors':{'vendors':['mellanox']}"),
		  "key 'vendors': 'mellanox' is not a PCI vendor ID" },
		{ POOL("'mode':'sriov','selectors':{'ifNames':['a,b']}"),
		  "'a,b' is not the name of one netdev" },
		{ POOL("'mode':'sriov','selectors':{'drivers':[true]}"),
		  "expected a list of strings, found [true]" },
		{ POOL("'mode':'sriov','selectors':{'pfNames':['p#7-2']}"),
		  "key 'pfNames': 'p#7-2': the range 7-2 runs backwards" },
		{ POOL("'mode':'sriov','rdmaHcaMax':4"), "key 'rdmaHcaMax' counts" },
		{ POOL("'mode':'shared','rdmaHcaMax':0"), "from 1 to 10000, found 0" },
		{ POOL("'mode':'shared','allocation':'bundle'"), "'bundle' does not go with" },
		{ POOL("'mode':'sriov','strict':true"), "key 'strict' needs" },
		{ POOL("'mode':'hostdev','selectors':{'pfNames':['p#1']}"), "takes whole PFs" },
		{ POOL("'mode':'shared','selectors':{'auxTypes':['sf']}"), "takes whole PFs" },
		{ POOL("'mode':'sriov','network':'a'"), "key 'network': expected one plugin" },
		{ POOL("'mode':'sriov','network':{'ipam':{'type':'whereabouts'}}"),
		  "IPAM 'whereabouts'" },
		{ POOL("'mode':'sriov','network':{'rails':[{'rail':'x'}]}"), "unknown rail 'x'" },
		{ POOL("'mode':'sriov','network':{'rails':[{'rail':'x','plane':0}]}"),
		  "unknown rail 'x'" },
		{ POOL("'mode':'sriov','rails':['1',1]"), "rail '1' is listed twice" },
		{ POOL("'mode':'sriov','rails':['01']"), "unknown rail '01'" },
		{ POOL("'mode':'sriov','rails':['33']"), "unknown rail '33'" },
		{ POOL("'mode':'sriov','selectors':{'drivers':['a\\u200b']}"),
		  "is not the name of one" },
		{ NAMED("a\\n\\u001bb"), "'a??b' is not a valid name" },
		{ NAMED("a b"), "'a b' is not a valid name" },
		{ NAMED("a/b/c"), "'b/c' is not a valid name" },
		{ NAMED("a/b_"), "'b_' is not a valid name" },
		{ NAMED("a_b/c"), "the kubelet refuses the prefix 'a_b'" },
		{ NAMED("/c"), "the kubelet refuses the prefix ''" },
		{ NAMED("x.kubernetes.io/c"), "Kubernetes reserves" },
		{ NAMED("requests.x/c"), "Kubernetes reserves" },
		{ "{'pools':[{'resourceName':'r','mode':'sriov'},{'resourceName':'nvidia.com/r'}]}",
		  "pools[1]: key 'resourceName': an earlier pool is already named 'nvidia.com/r'" },
		{ "{'rails':[" RAIL("a", "") "," RAIL("a", "") "]}",
		  "rails[1]: key 'name': rail 'a' is listed twice" },
		{ "{'rails':[" RAIL("ninechars", "") "]}",
		  "rail 'ninechars' could make an interface name" },
		{ "{'rails':[" RAIL("a.b", "") "]}", "'a.b' is not a rail name" },
		{ "{'rails':[{'name':'a','selectors':{'vendors':[]}}]}",
		  "rail 'a' needs 'selectors'" },
		{ "{'rails':[" RAIL("a", ",'mtu':9") "]}", "key 'mtu': 9 is below" },
		{ "{'rails':[" RAIL("a", ",'gpus':[0]") "]}",
		  "key 'gpus': '0' is not a PCI address" },
		{ "{'rails':[" RAIL(
			  "a", "") "],'pools':[{'resourceName':'r','mode':'sriov','rails':[1]}]}",
		  "pools[0]: key 'rails': unknown rail '1'; the listed rails are a" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(cases[i][0], cases[i][1]);
}

static void each_plane_gets_its_vfs_and_its_bridge(void **state)
{
	scoped(config) struct config *software =
		parse(PLANAR(",'numVfs':3,'eswitch':'switchdev','devlinkParams':{'a':1},"
			     "'bridge':{'name':'thirteen-byte','datapathType':'netdev'}"),
		      NULL);
	scoped(config) struct config *hardware =
		parse(PLANAR(",'numVfs':3,'multiplane':'hardware','bridge':{'name':'br'}"), NULL);
	const struct plane_config *soft = software->rails->planes, *hard = hardware->rails->planes;

	(void)state;
	assert_int_equal(software->rails->eswitch, ESWITCH_TO_SWITCHDEV);
	assert_int_equal(json_int_at(software->rails->devlink_params, "a", 0), 1);
	assert_string_equal(soft[1].selectors.items->pf_names.items->pf, "y");
	assert_string_equal(soft[1].bridge.name, "thirteen-bytep1");
	assert_string_equal(soft[1].bridge.datapath_type, "netdev");
	assert_true(soft[1].num_vfs == 3 && hard[0].num_vfs == 3 && hard[1].num_vfs == 0);
	assert_string_equal(hard[0].bridge.name, "br");
	assert_null(hard[1].bridge.name);
}

static void mistakes_in_planes_and_switching_are_named(void **state)
{
	static const char *const cases[][2] = {
		{ PLANAR(",'selectors':{'pfNames':['z']}"), "has both 'selectors' and 'planes'" },
		{ "{'rails':[{'name':'a','planes':[]}]}", "rail 'a' needs 'selectors'" },
		{ "{'rails':[{'name':'a','planes':[" PLANE("x") ",{}]}]}",
		  "rails[0].planes[1]: rail 'a' needs 'selectors'" },
		{ "{'rails':[{'name':'a','planes':[{'mtu':9000}]}]}", "planes[0]: " },
		{ "{'rails':[{'name':'a','planes':['x']}]}", "key 'planes': expected objects" },
		{ "{'rails':[{'name':'a','planes':[" PLANE("x#1") "]}]}", "takes whole PFs" },
		{ PLANAR(",'multiplane':'hwplb'"), "'hwplb' is not software or hardware" },
		{ PLANAR(",'eswitch':'on'"), "'on' is not legacy or switchdev" },
		{ PLANAR(",'devlinkParams':['a']"), "key 'devlinkParams': expected an object" },
		{ PLANAR(",'devlinkParams':{'a b':1}"), "'a b' is not a parameter" },
		{ PLANAR(",'devlinkParams':{'a':-1}"), "key 'devlinkParams': key 'a': expected" },
		{ PLANAR(",'bridge':'br'"), "key 'bridge': expected an object" },
		{ PLANAR(",'bridge':{}"), "rails[0].bridge: key 'name': expected" },
		{ PLANAR(",'bridge':{'name':'a/b'}"), "'a/b' is not a bridge" },
		{ PLANAR(",'bridge':{'name':'br-xplane'}"), "belongs to NVIDIA" },
		{ PLANAR(",'bridge':{'name':'fourteen-bytes'}"), "'fourteen-bytesp0', would be" },
		{ PLANAR(",'bridge':{'name':'b','interfaceType':'a b'}"), "'a b' is not a type" },
		{ PLANAR(",'eswitch':'legacy','bridge':{'name':'b'}"), "use 'switchdev'" },
		{ PLANAR(",'bridge':{'name':'b'}},{'name':'b','selectors':{'pfNames':['z']},"
			 "'bridge':{'name':'bp1'}"),
		  "rails[1].bridge: key 'name': rail 'a' has the bridge 'bp1' already" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(cases[i][0], cases[i][1]);
}

static void the_files_networks_are_those_of_the_default_vfs(void **state)
{
	scoped(config) struct config *config = parse("{'multusNetworks':['a/b']}", NULL);

	(void)state;
	assert_int_equal(config->pool_count, 3);
	for_each(pool, config->pools, config->pool_count)
		assert_int_equal(strings_have(&pool->multus_networks, "a/b"),
				 pool->mode == POOL_SRIOV);
	assert_refused("{'multusNetworks':['b']}", "'b' is not one network");
	assert_refused("{'multusNetworks':['a/b'],'pools':[{'resourceName':'a','mode':'sriov'}]}",
		       "move it into one of 'pools'");
}

static void the_keys_for_holders_and_resizing_fill_the_model(void **state)
{
	scoped(config) struct config *config =
		parse("{'rails':[{'name':1,'selectors':{'pfNames':'a'},'resize':'whenIdle'},"
		      "{'name':2,'selectors':{'pfNames':'b'},'resize':'never'}],"
		      "'pools':[{'resourceName':'a','mode':'sriov','purpose':'storage',"
		      "'allocation':'ordered','namespaces':['team-a',' 7 ']},"
		      "{'resourceName':'b','mode':'shared','multusNetworks':['a/b.c']}]}",
		      NULL);
	const struct pool_config *pools = config->pools;

	(void)state;
	assert_string_equal(pools[1].multus_networks.items[0], "a/b.c");
	assert_true(config->rails[0].resize_when_idle && !config->rails[1].resize_when_idle);
	assert_true(pools[0].purpose == PURPOSE_STORAGE && pools[1].purpose == PURPOSE_COMPUTE);
	assert_int_equal(pools[0].allocation, ALLOCATION_ORDERED);
	assert_true(pool_admits(&pools[0], "team-a") && pool_admits(&pools[0], "7"));
	assert_false(pool_admits(&pools[0], "team") || pool_admits(&pools[0], NULL));
	assert_true(pool_admits(&pools[1], "team") && pool_admits(&pools[1], NULL));
	assert_int_equal(pools[1].memlock, 0);
}

static void memlock_is_read_as_people_write_it(void **state)
{
	static const struct {
		const char *value;
		uint64_t bytes;
	} cases[] = {
		{ "'unlimited'", MEMLOCK_UNLIMITED },
		{ "'Unlimited'", MEMLOCK_UNLIMITED },
		{ "65536", 65536 },
		{ "'68719476736'", 64ULL << 30 },
		{ "6.7108864e+07", 64 << 20 },
		{ "'64Ki'", 65536 },
		{ "'16Gi'", 16ULL << 30 },
		{ "'8388607Ti'", 8388607ULL << 40 },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(mem) char *text =
			xprintf(POOL("'mode':'sriov','memlock':%s"), cases[i].value);
		scoped(config) struct config *config = parse(text, NULL);

		assert_int_equal(config->pools->memlock, cases[i].bytes);
	}
}

static void the_files_memlock_serves_pools_that_have_none(void **state)
{
	scoped(config) struct config *defaults = parse("{'memlock':'unlimited'}", NULL);
	scoped(config) struct config *listed =
		parse("{'memlock':'1Gi','pools':[{'resourceName':'a','mode':'sriov'},"
		      "{'resourceName':'b','mode':'sriov','memlock':'2Gi'},"
		      "{'resourceName':'c','mode':'sriov','memlock':false}]}",
		      NULL);

	(void)state;
	assert_defaults(defaults, "nvidia.com/sriovlegacy");
	for_each(pool, defaults->pools, defaults->pool_count)
		assert_int_equal(pool->memlock, MEMLOCK_UNLIMITED);
	assert_int_equal(listed->pools[0].memlock, 1ULL << 30);
	assert_int_equal(listed->pools[1].memlock, 2ULL << 30);
	assert_int_equal(listed->pools[2].memlock, 0);
	assert_refused("{'memlock':8}", "c.json: key 'memlock': expected");
}

static void bad_values_of_those_keys_are_refused(void **state)
{
	static const char *const cases[][2] = {
		{ "'memlock':65535",
		  "key 'memlock': expected 'unlimited', false, or at least 65536" },
		{ "'memlock':0", "found 0" },
		{ "'memlock':-1", "found -1" },
		{ "'memlock':''", "found ''" },
		{ "'memlock':true", "found true" },
		{ "'memlock':'16G'", "found '16G'" },
		{ "'memlock':'Gi'", "found 'Gi'" },
		{ "'memlock':'8388608Ti'", "found '8388608Ti'" },
		{ "'memlock':70000.5", "found 70000.5" },
		{ "'memlock':1e30", "key 'memlock'" },
		{ "'namespaces':[]", "key 'namespaces' is empty" },
		{ "'namespaces':[null]", "key 'namespaces' is empty" },
		{ "'namespaces':''", "'' is not a namespace" },
		{ "'namespaces':['team-*']", "'team-*' is not a namespace" },
		{ "'namespaces':'a,b'", "'a,b' is not a namespace" },
		{ "'namespaces':['Team']", "'Team' is not a namespace" },
		{ "'namespaces':['a-']", "'a-' is not a namespace" },
		{ "'namespace':'a'", "did you mean 'namespaces'?" },
		{ "'multusNetworks':['net']", "key 'multusNetworks': 'net' is not one network" },
		{ "'multusNetworks':'a/b,c/d'", "'a/b,c/d' is not one network" },
		{ "'network':{'ipam':{'type':'rdma-cni','ranges':[{'subnet':'x'}]}}",
		  "key 'network': " },
		{ "'purpose':'storge'", "did you mean 'storage'?" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(mem) char *text = xprintf(POOL("'mode':'sriov',%s"), cases[i][0]);

		assert_refused(text, cases[i][1]);
	}
	assert_refused(POOL("'mode':'shared','allocation':'ordered'"), "'ordered' does not go");
	assert_refused("{'rails':[" RAIL("a", ",'resize':true") "]}",
		       "key 'resize': expected never or whenIdle, found true");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_file_and_no_pools_give_the_defaults),
		cmocka_unit_test(our_format_fills_the_model),
		cmocka_unit_test(our_format_refuses_mistakes_by_name),
		cmocka_unit_test(each_plane_gets_its_vfs_and_its_bridge),
		cmocka_unit_test(mistakes_in_planes_and_switching_are_named),
		cmocka_unit_test(the_files_networks_are_those_of_the_default_vfs),
		cmocka_unit_test(the_keys_for_holders_and_resizing_fill_the_model),
		cmocka_unit_test(memlock_is_read_as_people_write_it),
		cmocka_unit_test(the_files_memlock_serves_pools_that_have_none),
		cmocka_unit_test(bad_values_of_those_keys_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
