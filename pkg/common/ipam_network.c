#include "pkg/common/ipam_network.h"

#include <errno.h>

#include "pkg/base/document.h"

enum { MAX_RANGES = 512 };

struct survey {
	struct arena arena;
	struct ipam_range *ranges;
	size_t range_count;
	struct ipam_node *nodes; /* of all tables */
	size_t node_count;
};

static void drop_survey(struct survey *survey)
{
	drop_arena(&survey->arena);
}

/* Another plugin would ignore these, and give every node the same addresses. */
static int check_plugin_keys(const json_t *ipam, struct error *err)
{
	static const char *const node_network[] = { "nodeNetwork", NULL };
	const char *key = NULL;
	const json_t *value = NULL;

	json_object_foreach((json_t *)ipam, key, value) {
		if (!str_eq_nocase(key, node_network[0]) && str_suggest(key, node_network))
			return error_set(err, -EINVAL,
					 "unknown key \"%.64s\"; did you mean \"nodeNetwork\"?",
					 key);
		if (str_eq_nocase(key, "nodePrefix") || str_eq_nocase(key, "nodes"))
			return error_set(err, -EINVAL, "key \"%s\" needs \"type\": \"rdma-cni\"",
					 key);
	}
	return 0;
}

static int check_host_local(const json_t *ipam, struct error *err)
{
	const json_t *set = NULL, *range = NULL;
	size_t i = 0, j = 0;

	json_array_foreach(document_get(ipam, "ranges"), i, set) {
		json_array_foreach(set, j, range) {
			if (document_get(range, "nodeNetwork"))
				error_set(err, -EINVAL,
					  "key \"nodeNetwork\" belongs directly in \"ipam\"");
			else if (check_plugin_keys(range, err) == 0)
				continue;
			return error_wrap(err, "ranges[%zu][%zu]", i, j);
		}
	}
	return check_plugin_keys(ipam, err);
}

static int add_ipam(struct survey *survey, const json_t *ipam, struct error *err)
{
	const enum ipam_source source = ipam_source_of(ipam);
	struct ipam_config config;

	if (str_eq(json_string_value(document_get(ipam, "type")), "host-local"))
		return check_host_local(ipam, err);
	if (source == IPAM_NONE || source == IPAM_PLUGIN)
		return 0;
	if (ipam_config_read(ipam, &survey->arena, &config, err) < 0)
		return err->code;
	if (survey->range_count + config.range_count > MAX_RANGES)
		return error_set(err, -EINVAL, "more than %d ranges in all", MAX_RANGES);
	for_each(range, config.ranges, config.range_count) {
		*arena_push(&survey->arena, survey->ranges, survey->range_count) = *range;
		for_each(node, range->nodes, range->node_count)
			*arena_push(&survey->arena, survey->nodes, survey->node_count) = *node;
	}
	return 0;
}

/* object is a network or one of its rails. */
static int add_level(struct survey *survey, const json_t *object, struct error *err)
{
	static const char *const inner_keys[] = { "nodeNetwork", "routed", "fromHost",
						  "slaac",       "nodes",  "nodePrefix",
						  "gatewayIndex" };

	for_each(key, inner_keys, ARRAY_SIZE(inner_keys)) {
		if (document_get(object, *key))
			return error_set(err, -EINVAL, "key \"%s\" belongs inside \"ipam\"", *key);
	}
	return add_ipam(survey, document_get(object, "ipam"), err) < 0 ? error_wrap(err, "ipam")
								       : 0;
}

static bool are_cut_alike(const struct ipam_range *a, const struct ipam_range *b)
{
	return !a->node_count && !b->node_count && ip_networks_eq(&a->subnet, &b->subnet) &&
	       ip_networks_eq(&a->node_network, &b->node_network) &&
	       a->node_prefix == b->node_prefix && a->routed == b->routed &&
	       a->gateway_index == b->gateway_index;
}

/* Rails may share a subnet if each node has the same block of it on both, or tables divide it. */
static int check_ranges(const struct survey *survey, struct error *err)
{
	for_each(range, survey->ranges, survey->range_count) {
		for_each(other, survey->ranges, range - survey->ranges) {
			if (ip_networks_overlap(&range->subnet, &other->subnet) &&
			    !are_cut_alike(range, other) &&
			    !(range->node_count && other->node_count))
				return error_set(err, -EINVAL,
						 "ipam: subnet %s overlaps %s, which is divided "
						 "among the nodes in another way; make the two "
						 "ranges equal or separate",
						 ip_cidr(&range->subnet).text,
						 ip_cidr(&other->subnet).text);
		}
	}
	return 0;
}

static int compare_nodes(const void *a, const void *b)
{
	return ip_compare(&((const struct ipam_node *)a)->block.prefix,
			  &((const struct ipam_node *)b)->block.prefix);
}

/* Two prefixes are apart or nested, so in order each follows the widest one that holds it. */
static int check_tables(struct survey *survey, struct error *err)
{
	const struct ipam_node *widest = NULL;

	if (survey->node_count)
		qsort(survey->nodes, survey->node_count, sizeof(*survey->nodes), compare_nodes);
	for_each(node, survey->nodes, survey->node_count) {
		if (!widest || !ip_contains(&widest->block.prefix, &node->block.prefix))
			widest = node;
		else if (!str_eq(widest->name, node->name))
			return error_set(err, -EINVAL,
					 "ipam: prefix %s of node \"%.253s\" overlaps %s of node "
					 "\"%.253s\"",
					 ip_cidr(&node->block.prefix).text, node->name,
					 ip_cidr(&widest->block.prefix).text, widest->name);
	}
	return 0;
}

int ipam_networks_check(const json_t *const *networks, size_t count, struct error *err)
{
	scoped(survey) struct survey survey = { 0 };
	const json_t *rail = NULL;
	size_t i = 0;

	for_each(network, networks, count) {
		if (add_level(&survey, *network, err) < 0)
			return err->code;
		json_array_foreach(document_get(*network, "rails"), i, rail) {
			if (add_level(&survey, rail, err) < 0)
				return error_wrap(err, "rails[%zu]", i);
		}
	}
	return check_ranges(&survey, err) < 0 ? err->code : check_tables(&survey, err);
}

int ipam_network_check(const json_t *network, struct error *err)
{
	return ipam_networks_check(&network, 1, err);
}
