#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "pkg/cni/ipam/noderange.h"
#include "pkg/common/ip_block.h"

static int cut_for(json_t *ipam, const struct ip *node, struct error *err)
{
	struct link_address own = { .link_index = 2, .ip = *node };

	return node_range_cut(ipam, &(struct link_addresses){ &own, 1 }, err);
}

static int cut(json_t *ipam, const char *node, struct error *err)
{
	struct ip ip;

	assert_true(ip_parse(node, &ip));
	return cut_for(ipam, &ip, err);
}

static json_t *config(const char *subnet, const char *nodes)
{
	return json_pack("{ss*ss}", "subnet", subnet, "nodeNetwork", nodes);
}

static void assert_bounds(const json_t *range, const char *first, const char *last)
{
	assert_string_equal(json_text_at(range, "rangeStart"), first);
	assert_string_equal(json_text_at(range, "rangeEnd"), last);
}

static void test_every_subnet_is_cut(void **state)
{
	scoped(json) json_t *ipam = config("10.201.0.0/16", "192.0.2.0/24");
	json_t *second = json_pack("{ss}", "subnet", "10.204.0.0/20");
	json_t *ipv6 = json_pack("{ss}", "subnet", "fd00:203::/112");
	struct error err;

	(void)state;
	json_object_set_new(ipam, "ranges", json_pack("[[o][o]]", second, ipv6));
	assert_int_equal(cut(ipam, "192.0.2.7/24", &err), 0);
	assert_bounds(ipam, "10.201.7.0", "10.201.7.255");
	assert_bounds(second, "10.204.0.112", "10.204.0.127");
	assert_bounds(ipv6, "fd00:203::700", "fd00:203::7ff");
}

static void test_blocks_tile_the_subnet(void **state)
{
	struct ip subnet, nodes, first, last;
	ip_number next = 2;
	struct error err;

	(void)state;
	assert_true(ip_parse("10.201.0.0/16", &subnet) && ip_parse("172.16.4.0/22", &nodes));
	for (ip_number offset = 0; offset < 1024; offset++) {
		/* Host bits in a CIDR are ignored, as in an address copied from ip(8). */
		scoped(json) json_t *ipam = config("10.201.3.1/16", "172.16.5.9/22");
		const struct ip node = ip_at(&nodes, offset);

		assert_int_equal(cut_for(ipam, &node, &err), 0);
		assert_true(ip_parse(json_text_at(ipam, "rangeStart"), &first));
		assert_true(ip_parse(json_text_at(ipam, "rangeEnd"), &last));
		assert_true(ip_contains(&subnet, &first) && ip_offset(&subnet, &first) == next);
		assert_true(ip_offset(&subnet, &last) > next);
		next = ip_offset(&subnet, &last) + 1;
	}
	assert_true(next == 0xffff);
}

static void test_the_configs_own_bounds_hold(void **state)
{
	scoped(json) json_t *ipam = config("10.201.0.0/16", "192.0.2.0/24");
	struct error err;

	(void)state;
	json_put_text(ipam, "rangeStart", "10.201.7.100");
	json_put_text(ipam, "rangeEnd", "10.201.99.9");

	scoped(json) json_t *below = json_deep_copy(ipam);

	assert_int_equal(cut(ipam, "192.0.2.7/24", &err), 0);
	assert_bounds(ipam, "10.201.7.100", "10.201.7.255");
	assert_true(cut(below, "192.0.2.6/24", &err) < 0);
	assert_non_null(strstr(err.text, "leave nothing of 10.201.6.0/24"));
}

static void test_refusals(void **state)
{
	static const struct {
		const char *subnet, *nodes, *node, *message;
	} cases[] = {
		{ "10.201.0.0/16", "192.0.2.0/24", "192.0.3.0/24", "no address in nodeNetwork" },
		{ "10.201.0.0/16", "192.0.2.0/24", "192.0.1.255/24", "no address in" },
		{ "10.201.0.0/23", "192.0.2.0/24", "192.0.2.1/24", "too small" },
		{ "10.201.0.0/16", "0.0.0.0/0", "192.0.2.1/24", "too small" },
		{ NULL, "192.0.2.0/24", "192.0.2.1/24", "\"subnet\"" },
		{ "10.201.0.0/16", "192.0.2.0", "192.0.2.1/24", "\"nodeNetwork\"" },
		{ "10.201.0.0/33", "192.0.2.0/24", "192.0.2.1/24", "10.201.0.0/33" },
	};
	struct error err;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(json) json_t *ipam = config(cases[i].subnet, cases[i].nodes);

		assert_true(cut(ipam, cases[i].node, &err) < 0);
		if (!strstr(err.text, cases[i].message))
			fail_msg("case %zu: %s", i, err.text);
	}
}

static void test_other_configs_are_left_alone(void **state)
{
	scoped(json) json_t *ipam = config("fd00::/64", "");
	struct error err;

	(void)state;
	assert_int_equal(node_range_apply(ipam, &err), 0);
	assert_int_equal(json_object_size(ipam), 2);
	assert_int_equal(node_range_apply(NULL, &err), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_subnet_is_cut),
		cmocka_unit_test(test_blocks_tile_the_subnet),
		cmocka_unit_test(test_the_configs_own_bounds_hold),
		cmocka_unit_test(test_refusals),
		cmocka_unit_test(test_other_configs_are_left_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
