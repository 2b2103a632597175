/* The Go plugins' config formats. */
#include "test/unit/config_text.h"

static void a_config_list_is_translated(void **state)
{
	scoped(config) struct config *config = parse(
		"{'periodicUpdateInterval':'300','configList':["
		"{'resourceName':'a','rdmaHcaMax':7,'devices':['ib0'],'selectors':{'vendors':[]}},"
		"{'resourceName':'b','resourcePrefix':'x.y','selectors':{'deviceIDs':['0x101B']}}]"
		"}",
		"unused.example");
	const struct pool_config *pools = config->pools;

	(void)state;
	assert_int_equal(config->rescan_seconds, 300);
	assert_string_equal(pools[0].resource_name, "rdma/a");
	assert_true(pools[0].mode == POOL_SHARED && pools[0].traits == &config_list_traits);
	assert_true(pools[0].traits->raises_links && pools[0].register_empty);
	assert_int_equal(pools[0].kinds, 1U << FUNCTION_PF | 1U << FUNCTION_VF);
	assert_int_equal(pools[0].slots, 7);
	assert_string_equal(pools[0].selectors.items->if_names.items[0], "ib0");
	assert_string_equal(pools[1].selectors.items->devices.items[0], "101b");
	assert_int_equal(pools[1].slots, 0);
	assert_int_equal(config->warnings.count, 1);
	assert_says(config->warnings.items[0], "x.y/b offers no slots");
}

static void a_resource_list_is_translated(void **state)
{
	static const char text[] =
		"{'resourceList':[{'resourceName':'a-1','excludeTopology':true,'SelectorObj':null,"
		"'selectors':{'IsRdma':true,'NeedVhostNet':true,'vdpaType':'','ddpProfiles':[]},"
		"'additionalInfo':{'*':{'k':'v','K':7},'3B:00.2':{'k':'w'}}},"
		"{'resourceName':'b','deviceType':'auxNetDevice','selectors':[{'auxTypes':['sf']}]}"
		"]}";
	scoped(config) struct config *config = parse(text, NULL);
	scoped(config) struct config *prefixed = parse(text, "openshift.io");
	const struct pool_config *pools = config->pools;
	scoped(mem) char *info = json_dumps(pools[0].extra_info, JSON_COMPACT);

	(void)state;
	assert_string_equal(pools[0].resource_name, "intel.com/a-1");
	assert_string_equal(prefixed->pools[0].resource_name, "openshift.io/a-1");
	assert_true(pools[0].mode == POOL_SRIOV && pools[0].traits == &resource_list_traits);
	assert_true(pools[0].exclude_topology && !pools[0].register_empty);
	assert_true(pools[0].selectors.items->is_rdma && pools[0].selectors.items->need_vhost_net);
	assert_string_equal(info,
			    "{\"*\":{\"k\":\"v\",\"K\":\"7\"},\"0000:3b:00.2\":{\"k\":\"w\"}}");
	assert_int_equal(pools[1].kinds, 1U << FUNCTION_SF);
	assert_null(pools[1].extra_info);
	assert_int_equal(config->warnings.count + config->errors.count, 0);
}

/* The pool is the first of two in the list. */
static struct config *parse_beside_good_pool(const char *list, const char *keys)
{
	scoped(mem) char *text = xprintf("{'%s':[{'resourceName':'r',%s},{'resourceName':'good',"
					 "'selectors':{'drivers':['d']}%s}]}",
					 list, keys, *list == 'c' ? ",'rdmaHcaMax':1" : "");

	return parse(text, NULL);
}

static void a_peers_bad_pool_is_skipped(void **state)
{
	static const char *const cases[][3] = {
		{ "configList", "'resourceName':'a-b'",
		  "pool 'a-b' is skipped: key 'resourceName': 'a-b'" },
		{ "configList", "'resourcePrefix':'a_b'", "refuses the prefix 'a_b'" },
		{ "configList", "'rdmaHcaMax':-1", "found -1" },
		{ "configList", "'selectors':{'vendors':[]}", "neither 'selectors' nor 'devices'" },
		{ "configList", "'devices':['a'],'selectors':{'drivers':['d']}", "both" },
		{ "resourceList", "'resourceName':'a.b'", "'a.b' is not a valid name" },
		{ "resourceList", "'selectors':null", "key 'selectors' is missing" },
		{ "resourceList", "'selectors':[]", "key 'selectors' is missing or empty" },
		{ "resourceList", "'selectors':{'pfNames':['p#1-x']}", "'p#1-x'" },
		{ "resourceList", "'selectors':{'isRdma':'maybe'}", "found 'maybe'" },
		{ "resourceList", "'selectors':{'vdpaType':'vhost'}", "vDPA has nothing to do" },
		{ "resourceList", "'selectors':{'ddpProfiles':['a']}", "DDP has nothing to do" },
		{ "resourceList", "'deviceType':'accelerator'",
		  "an accelerator has nothing to do" },
		{ "resourceList", "'deviceType':'netDevices'", "did you mean 'netDevice'?" },
		{ "resourceList", "'deviceType':'auxNetDevice','selectors':{}",
		  "needs 'auxTypes'" },
		{ "resourceList", "'selectors':{},'additionalInfo':{'*':'a'}",
		  "an object of strings" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(config) struct config *config =
			parse_beside_good_pool(cases[i][0], cases[i][1]);

		assert_int_equal(config->pool_count, 1);
		assert_string_equal(strchr(config->pools->resource_name, '/'), "/good");
		assert_int_equal(config->errors.count, 1);
		assert_says(config->errors.items[0], cases[i][2]);
	}
	assert_refused("{'resourceList':null}", "no usable pool");
	assert_refused("{'configList':[]}", "no usable pool");
	assert_refused("{'configList':[{'resourceName':'a','selector':{}}]}",
		       "did you mean 'selectors'?");
	assert_refused("{'configList':[],'periodicUpdateInterval':-1}", "found -1");
}

static void no_two_pools_share_a_socket(void **state)
{
	scoped(config) struct config *config =
		parse("{'configList':[{'resourceName':'x_a','devices':'d'},"
		      "{'resourceName':'x_a','resourcePrefix':'y','devices':'d'}],"
		      "'resourceList':[{'resourceName':'a','resourcePrefix':'x','selectors':{}},"
		      "{'resourceName':'a','resourcePrefix':'y','selectors':{}}]}",
		      NULL);

	(void)state;
	assert_int_equal(config->pool_count, 2);
	assert_string_equal(config->pools[1].resource_name, "y/a");
	assert_int_equal(config->errors.count, 2);
	assert_says(config->errors.items[0], "rdma/x_a has the socket x_a.sock already");
}

static void what_a_peer_ignores_is_a_warning(void **state)
{
	static const char *const cases[][3] = {
		{ "configList", "'rdmaHcaMax':1,'selectors':{'drivers':['d'],'devices':['1017']}",
		  "configList[0].selectors: unknown key 'devices'; did you mean 'deviceIDs'? "
		  "(ignored)" },
		{ "configList", "'rdmaHcaMax':1,'devices':['a\\tb']",
		  "key 'devices': 'a?b' is not the name of one netdev (it matches nothing)" },
		{ "resourceList", "'selectors':{'deviceIDs':['1017']}", "did you mean 'devices'?" },
		{ "resourceList", "'selectors':{'excludeTopology':true}",
		  "it belongs one level up" },
		{ "resourceList", "'selectors':{},'isRdma':true", "it belongs inside 'selectors'" },
		{ "resourceList", "'selectors':{'devices':['41:00.2']}",
		  "addresses go in 'pciAddresses'" },
		{ "resourceList", "'selectors':{'pfNames':['p#1','P#2']}",
		  "only the first entry for P" },
		{ "resourceList", "'selectors':{'linkTypes':[\n '\u201cib\u201d']}",
		  "line 2, column 3: key 'linkTypes': '\u201cib\u201d' has curly quotes" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(config) struct config *config =
			parse_beside_good_pool(cases[i][0], cases[i][1]);

		assert_int_equal(config->pool_count, 2);
		assert_int_equal(config->warnings.count, 1);
		assert_says(config->warnings.items[0], cases[i][2]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_config_list_is_translated),
		cmocka_unit_test(a_resource_list_is_translated),
		cmocka_unit_test(a_peers_bad_pool_is_skipped),
		cmocka_unit_test(no_two_pools_share_a_socket),
		cmocka_unit_test(what_a_peer_ignores_is_a_warning),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
