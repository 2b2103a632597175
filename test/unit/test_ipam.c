/* Random networks on a few nodes: a config is refused, or no address is ever in two places. */
#include <errno.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "pkg/cni/ipam/allocator.h"
#include "pkg/cni/ipam/node.h"
#include "pkg/common/ipam_network.h"

enum { SEEDS = 500, NODES = 4, RAILS = 2, PODS = 6, STEPS = 40, MAX_DEMANDS = 2 * RAILS };

struct pod {
	struct demand demands[MAX_DEMANDS];
	size_t count; /* 0 while it does not run */
};

struct cluster {
	unsigned seed;
	unsigned short random[3];
	struct arena arena;
	const char *dir;
	struct ipam_config rails[RAILS];
	struct node nodes[NODES];
	struct pod pods[NODES][PODS];
};

struct tally {
	int refused, given, wished, full, shared_subnets;
};

static int pick(struct cluster *cluster, int count)
{
	return (int)(nrand48(cluster->random) / 64 % count);
}

/* A network of 2^min_bits addresses or more, within another. */
static struct ip random_part(struct cluster *cluster, const struct ip *whole, int min_bits,
			     int max_bits)
{
	struct ip part = ip_at(whole, (ip_number)pick(cluster, 256));

	part.prefix = ip_bits(whole) - min_bits - pick(cluster, max_bits - min_bits + 1);
	return ip_network(&part);
}

/* All subnets of a family lie in 256 addresses, so that they often overlap. */
static json_t *random_range(struct cluster *cluster, const char *space_text)
{
	struct ip space;

	assert_true(ip_parse(space_text, &space));

	const struct ip subnet = random_part(cluster, &space, 5, 7);
	json_t *range = json_pack("{ss}", "subnet", ip_cidr(&subnet).text);

	if (!pick(cluster, 3))
		json_put_int(range, "gatewayIndex", pick(cluster, 3));
	if (!pick(cluster, 3)) {
		const struct ip excluded = random_part(cluster, &subnet, 0, 4);

		json_object_set_new(range, "exclude", json_pack("[s]", ip_cidr(&excluded).text));
	}
	if (pick(cluster, 4)) {
		json_put_int(range, "nodePrefix", ip_bits(&subnet) - 1 - pick(cluster, 3));
		return range;
	}
	json_object_set_new(range, "nodes", json_object());
	for (int node = 0; node < NODES; node++) {
		const struct ip prefix = random_part(cluster, &subnet, 1, 2);

		json_object_set_new(json_object_get(range, "nodes"),
				    cluster->nodes[node].identity.name,
				    json_pack("{ss}", "prefix", ip_cidr(&prefix).text));
	}
	return range;
}

static json_t *random_ipam(struct cluster *cluster)
{
	const int families = 1 + pick(cluster, 3);
	json_t *ranges = json_array();

	if (families & 1)
		json_array_append_new(ranges, random_range(cluster, "10.1.0.0/24"));
	if (families & 2)
		json_array_append_new(ranges, random_range(cluster, "fd00::ff00/120"));

	const bool routed = pick(cluster, 2);

	return json_pack("{sssosbss*}", "type", "rdma-cni", "ranges", ranges, "routed", routed,
			 "nodeNetwork", pick(cluster, 2) ? "192.0.2.0/29" : NULL);
}

/* Each node's number differs from the offset of its address. */
static void make_nodes(struct cluster *cluster)
{
	for (int i = 0; i < NODES; i++) {
		struct node *node = &cluster->nodes[i];
		struct link_address *own = arena_new(&cluster->arena, struct link_address, 1);

		own->link_index = 2;
		assert_true(ip_parse(
			arena_printf(&cluster->arena, "192.0.2.%d/24", (i + 1) % NODES), &own->ip));
		node->addresses = (struct link_addresses){ own, 1 };
		node->identity.number = i;
		snprintf(node->identity.name, sizeof(node->identity.name), "node%d", i);
	}
}

static bool is_held(const struct cluster *cluster, const struct ip *ip, const struct demand *except)
{
	for (int i = 0; i < NODES * PODS; i++) {
		const struct pod *pod = &cluster->pods[i / PODS][i % PODS];

		for_each(demand, pod->demands, pod->count) {
			if (demand != except && ip_eq(&demand->given, ip))
				return true;
		}
	}
	return false;
}

static bool is_reserved(const struct allocator *allocator, const struct ip *ip)
{
	for_each(network, allocator->reserved.items, allocator->reserved.count) {
		if (ip_contains(network, ip))
			return true;
	}
	return false;
}

static void check_given(const struct cluster *cluster, const struct allocator *allocator,
			const struct demand *demand)
{
	const struct ip *ip = &demand->given;
	struct ipam_block block;
	struct error err;

	if (is_held(cluster, ip, demand))
		fail_msg("seed %u: %s is given twice", cluster->seed, ip_text(ip).text);
	assert_true(ip_contains(&demand->range->subnet, ip) && !is_reserved(allocator, ip));
	assert_true(!demand->wished.family || ip_eq(ip, &demand->wished));
	assert_true(ip_last_offset(ip) <= 1 || ip_offset(ip, ip));
	for_each(node, cluster->nodes, NODES) {
		if (node_block(node, demand->range, &block, &err) == 0 && ip_eq(ip, &block.gateway))
			fail_msg("seed %u: %s is a gateway", cluster->seed, ip_text(ip).text);
	}
}

/* The block must have fewer free addresses than the pod has demands that could take them. */
static void check_full(const struct cluster *cluster, const struct allocator *allocator)
{
	const struct ip *prefix = &allocator->contested;
	size_t wanted = 0, fewest = SIZE_MAX;

	for_each(demand, allocator->demands, allocator->demand_count) {
		size_t left = 0;

		wanted += ip_networks_overlap(&demand->block.prefix, prefix);
		if (!ip_networks_eq(&demand->block.prefix, prefix))
			continue;
		for (ip_number offset = 0; offset <= ip_last_offset(prefix); offset++) {
			const struct ip ip = ip_at(prefix, offset);

			left += ipam_block_may_give(&demand->block, &ip) &&
				!is_reserved(allocator, &ip) && !is_held(cluster, &ip, NULL);
		}
		fewest = left < fewest ? left : fewest;
	}
	if (fewest >= wanted)
		fail_msg("seed %u: %s is not full", cluster->seed, ip_cidr(prefix).text);
}

static bool make_demands(struct cluster *cluster, const struct node *node,
			 struct allocator *allocator)
{
	struct ips *reserved = &allocator->reserved;
	struct error err;

	for_each(rail, cluster->rails, RAILS) {
		for_each(range, rail->ranges, rail->range_count) {
			struct demand *demand = &allocator->demands[allocator->demand_count++];

			*demand = (struct demand){ .ifname = "net1", .range = range };
			if (node_block(node, range, &demand->block, &err) < 0)
				return false;
			for_each(ip, range->excluded, range->excluded_count)
				*arena_push(&cluster->arena, reserved->items, reserved->count) =
					*ip;
		}
	}
	return true;
}

static void start_or_stop_a_pod(struct cluster *cluster, struct tally *tally)
{
	const int node = pick(cluster, NODES), number = pick(cluster, PODS);
	const char *key = arena_printf(&cluster->arena, "pod%d:net1", number);
	struct pod *pod = &cluster->pods[node][number];
	struct allocator allocator = {
		.journal_dir = arena_printf(&cluster->arena, "%s/%d", cluster->dir, node),
		.demands = pod->demands,
	};
	struct error err;

	if (pod->count) {
		assert_int_equal(leases_release(allocator.journal_dir, key, &err), 0);
		pod->count = 0;
		return;
	}
	if (!make_demands(cluster, &cluster->nodes[node], &allocator))
		return;

	const struct ip wish = ip_at(&pod->demands[0].range->subnet, (ip_number)pick(cluster, 32));
	const bool wishes = pick(cluster, 2) && allocator_wish(&allocator, &wish, &err) == 0;

	if (allocator_take(&allocator, key, "/run/netns/pod", &err) < 0) {
		assert_int_equal(err.code, -EBUSY);
		if (wishes && !ip_last_offset(&allocator.contested))
			assert_true(is_held(cluster, &wish, NULL));
		else
			check_full(cluster, &allocator);
		tally->full++;
		return;
	}
	pod->count = allocator.demand_count;
	for_each(demand, pod->demands, pod->count)
		check_given(cluster, &allocator, demand);
	tally->given += (int)pod->count;
	tally->wished += wishes;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	return remove(path);
}

static void run_cluster(struct cluster *cluster, struct tally *tally)
{
	json_t *first = random_ipam(cluster);
	json_t *second = pick(cluster, 8) ? random_ipam(cluster) : json_deep_copy(first);
	scoped(json) json_t *network =
		json_pack("{s[{so}{so}]}", "rails", "ipam", first, "ipam", second);
	struct error err;

	if (ipam_network_check(network, &err) < 0) {
		tally->refused++;
		return;
	}
	assert_int_equal(ipam_config_read(first, &cluster->arena, &cluster->rails[0], &err), 0);
	assert_int_equal(ipam_config_read(second, &cluster->arena, &cluster->rails[1], &err), 0);
	tally->shared_subnets += ip_networks_overlap(&cluster->rails[0].ranges[0].subnet,
						     &cluster->rails[1].ranges[0].subnet);
	cluster->dir = mkdtemp(arena_strdup(&cluster->arena, "/tmp/rdma-ipam-XXXXXX"));
	assert_non_null(cluster->dir);
	for (int step = 0; step < STEPS; step++)
		start_or_stop_a_pod(cluster, tally);
	assert_int_equal(nftw(cluster->dir, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

static void test_addresses_are_unique_across_nodes_and_ranges(void **state)
{
	struct tally tally = { 0 };

	(void)state;
	for (unsigned seed = 1; seed <= SEEDS; seed++) {
		struct cluster cluster = { .seed = seed,
					   .random = { 1, (unsigned short)seed,
						       (unsigned short)(seed * 40503) } };

		make_nodes(&cluster);
		run_cluster(&cluster, &tally);
		drop_arena(&cluster.arena);
	}
	print_message(
		"%d configs refused, %d with a shared subnet; %d addresses, %d wished; %d full\n",
		tally.refused, tally.shared_subnets, tally.given, tally.wished, tally.full);
	assert_true(tally.refused > 100 && tally.shared_subnets > 20 && tally.given > 3000 &&
		    tally.wished > 50 && tally.full > 100);
}

static void test_blocks_at_the_ends_of_the_address_space(void **state)
{
	struct ip all, block;

	(void)state;
	assert_true(ip_parse("::/0", &all));
	assert_true(ip_block(&all, 0, 0, &block) && ip_networks_eq(&all, &block));
	assert_false(ip_block(&all, 0, 1, &block));
	assert_true(ip_block(&all, 64, UINT64_MAX, &block));
	assert_string_equal(ip_cidr(&block).text, "ffff:ffff:ffff:ffff::/64");
	assert_true(ip_parse("0.0.0.0/0", &all));
	assert_true(ip_block(&all, 32, UINT32_MAX, &block));
	assert_string_equal(ip_cidr(&block).text, "255.255.255.255/32");
	assert_false(ip_block(&all, 32, (ip_number)UINT32_MAX + 1, &block));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_addresses_are_unique_across_nodes_and_ranges),
		cmocka_unit_test(test_blocks_at_the_ends_of_the_address_space),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
