#include "pkg/common/ipam_config.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>

#include "pkg/base/document.h"

enum {
	USUAL_GATEWAY_INDEX = 1,
	DEFAULT_NODE_BITS = 10,     /* 1,024 nodes */
	DEFAULT_MIN_BLOCK_BITS = 4, /* of at least 16 addresses */
};

static const char *const ipam_keys[] = { "type",     "ranges", "routed", "nodeNetwork",
					 "fromHost", "slaac",  "routes", NULL };
static const char *const range_keys[] = { "subnet", "nodePrefix", "gatewayIndex",
					  "nodes",  "exclude",    NULL };
static const char *const node_keys[] = { "prefix", "gateway", NULL };
static const char *const route_keys[] = { "dst", "gw", NULL };

static const struct {
	const char *const *keys;
	const char *place;
} levels[] = {
	{ ipam_keys, "directly in \"ipam\"" },
	{ range_keys, "in an entry of \"ranges\"" },
	{ node_keys, "in an entry of \"nodes\"" },
};

static const struct ip link_local = { .family = AF_INET6, .prefix = 64, .bytes = { 0xfe, 0x80 } };

static bool is_listed(const char *key, const char *const *known)
{
	while (*known && !str_eq_nocase(key, *known))
		known++;
	return *known;
}

static int refuse_key(const char *key, const char *const *known, struct error *err)
{
	const char *likely = str_suggest(key, known);

	if (str_eq_nocase(key, "gateway"))
		return error_set(err, -EINVAL,
				 "key \"%s\" belongs in an entry of \"nodes\", or beside \"ipam\"; "
				 "a range has \"gatewayIndex\"",
				 key);
	for_each(level, levels, ARRAY_SIZE(levels)) {
		if (is_listed(key, level->keys))
			return error_set(err, -EINVAL, "key \"%s\" belongs %s", key, level->place);
	}
	if (likely)
		return error_set(err, -EINVAL, "unknown key \"%.64s\"; did you mean \"%s\"?", key,
				 likely);
	return error_set(err, -EINVAL, "unknown key \"%.64s\"", key);
}

static int check_object(const json_t *object, const char *name, const char *const *known,
			struct error *err)
{
	const char *key = NULL;
	const json_t *value = NULL;

	if (!json_is_object(object)) {
		scoped(mem) char *expected = xprintf("an object with \"%s\"", known[0]);

		return document_refuse(name, object, expected, err);
	}
	json_object_foreach((json_t *)object, key, value) {
		if (!is_listed(key, known))
			return refuse_key(key, known, err);
	}
	return 0;
}

/* As elsewhere in a network, "" means absent. */
static json_t *member(const json_t *object, const char *key)
{
	json_t *value = document_get(object, key);

	return str_eq(json_string_value(value), "") ? NULL : value;
}

static bool is_on(const json_t *ipam, const char *key)
{
	struct error ignored;
	bool on = false;

	document_bool(ipam, key, &on, &ignored);
	return on;
}

static int read_list(const json_t *object, const char *key, size_t limit, const json_t **out,
		     struct error *err)
{
	*out = member(object, key);
	if (*out && !json_is_array(*out))
		return document_refuse(key, *out, "a list", err);
	if (json_array_size(*out) > limit)
		return error_set(err, -EINVAL, "key \"%s\" has %zu entries; the limit is %zu", key,
				 json_array_size(*out), limit);
	return 0;
}

static int read_network(const json_t *object, const char *key, struct ip *out, struct error *err)
{
	const json_t *value = member(object, key);

	if (!value)
		return error_set(err, -EINVAL, "key \"%s\" is missing", key);
	if (!ip_parse_network(json_string_value(value), out))
		return document_refuse(key, value, "a CIDR such as 10.1.0.0/16", err);
	return 0;
}

static int read_gateway(const json_t *object, const char *key, int family, struct ip *out,
			struct error *err)
{
	const json_t *value = member(object, key);

	if (value && (!ip_parse(json_string_value(value), out) || out->family != family))
		return document_refuse(
			key, value, family == AF_INET ? "an IPv4 address" : "an IPv6 address", err);
	out->prefix = out->family ? ip_bits(out) : 0;
	return 0;
}

/* A /31 or /127 has neither an address of its own nor one for broadcast (RFC 3021, RFC 6164). */
static bool is_host_address(const struct ip *link, const struct ip *ip)
{
	const ip_number offset = ip_offset(link, ip), last = ip_last_offset(link);

	return last <= 1 || (offset && (offset != last || ip->family == AF_INET6));
}

bool ipam_block_may_give(const struct ipam_block *block, const struct ip *ip)
{
	if (!ip_contains(&block->prefix, ip) || !is_host_address(&block->link, ip))
		return false;
	if (block->gateway.family)
		return !ip_eq(ip, &block->gateway);
	return ip_offset(&block->link, ip) != USUAL_GATEWAY_INDEX;
}

static int check_room(const struct ipam_block *block, struct error *err)
{
	const ip_number last = ip_last_offset(&block->prefix);

	for (ip_number offset = 0; offset <= last; offset++) {
		const struct ip ip = ip_at(&block->prefix, offset);

		if (ipam_block_may_give(block, &ip))
			return 0;
	}
	return error_set(err, -EINVAL, "block %s is too small: it leaves no address for a pod",
			 ip_cidr(&block->prefix).text);
}

/* Fills in the rest of a block that has its prefix, and perhaps its gateway. */
static int complete_block(const struct ipam_range *range, struct ipam_block *block,
			  struct error *err)
{
	struct ip *gateway = &block->gateway;

	block->link = range->routed ? block->prefix : range->subnet;
	if (range->routed && !ip_last_offset(&block->link))
		return error_set(err, -EINVAL, "block %s is too small for a pod and its gateway",
				 ip_cidr(&block->link).text);
	if (!gateway->family && range->gateway_index >= 0) {
		*gateway = ip_at(&block->link, (ip_number)range->gateway_index);
		gateway->prefix = ip_bits(gateway);
		if ((ip_number)range->gateway_index > ip_last_offset(&block->link) ||
		    !is_host_address(&block->link, gateway))
			return error_set(err, -EINVAL,
					 "key \"gatewayIndex\": %d is not a usable address of %s",
					 range->gateway_index, ip_cidr(&block->link).text);
	}
	if (gateway->family && !ip_contains(&link_local, gateway) &&
	    (!ip_contains(&block->link, gateway) || !is_host_address(&block->link, gateway)))
		return error_set(err, -EINVAL, "key \"gateway\": %s is not a usable address of %s",
				 ip_text(gateway).text, ip_cidr(&block->link).text);
	return check_room(block, err);
}

int ipam_block_by_number(const struct ipam_range *range, ip_number number, struct ipam_block *out,
			 struct error *err)
{
	*out = (struct ipam_block){ 0 };
	if (ip_block(&range->subnet, range->node_prefix, number, &out->prefix))
		return complete_block(range, out, err);
	return error_set(
		err, -ERANGE,
		"node number %llu is past the last block of length /%d in %s; use a larger "
		"\"subnet\" or a longer \"nodePrefix\"",
		(unsigned long long)number, range->node_prefix, ip_cidr(&range->subnet).text);
}

int ipam_block_by_name(const struct ipam_range *range, const char *name, struct ipam_block *out,
		       struct error *err)
{
	for_each(node, range->nodes, range->node_count) {
		if (str_eq(node->name, name)) {
			*out = node->block;
			return 0;
		}
	}
	return error_set(err, -ENOENT, "node \"%s\" is missing from the \"nodes\" of %s; add it",
			 name, ip_cidr(&range->subnet).text);
}

static int read_node(const json_t *object, const struct ipam_range *range, struct ipam_node *out,
		     struct error *err)
{
	struct ipam_block *block = &out->block;

	if (check_object(object, "nodes", node_keys, err) < 0 ||
	    read_network(object, "prefix", &block->prefix, err) < 0 ||
	    read_gateway(object, "gateway", range->subnet.family, &block->gateway, err) < 0)
		return err->code;
	if (block->prefix.prefix < range->subnet.prefix ||
	    !ip_contains(&range->subnet, &block->prefix))
		return error_set(err, -EINVAL, "key \"prefix\": %s is not within subnet %s",
				 ip_cidr(&block->prefix).text, ip_cidr(&range->subnet).text);
	return complete_block(range, block, err);
}

static int read_table(const json_t *table, struct arena *arena, struct ipam_range *range,
		      struct error *err)
{
	const char *name = NULL;
	const json_t *object = NULL;

	if (!json_object_size(table))
		return document_refuse("nodes", table,
				       "{NODE: {\"prefix\": ..., \"gateway\": ...}}", err);
	range->nodes = arena_new(arena, struct ipam_node, json_object_size(table));
	json_object_foreach((json_t *)table, name, object) {
		struct ipam_node *node = &range->nodes[range->node_count++];

		node->name = name;
		if (read_node(object, range, node, err) < 0)
			return error_wrap(err, "node \"%.253s\"", name);
	}
	return 0;
}

static int choose_node_prefix(struct ipam_range *range, struct error *err)
{
	const struct ip *subnet = &range->subnet, *nodes = &range->node_network;
	const int spare_bits = ip_bits(subnet) - subnet->prefix - DEFAULT_MIN_BLOCK_BITS;

	if (nodes->family) {
		range->node_prefix = subnet->prefix + ip_bits(nodes) - nodes->prefix;
		if (range->node_prefix > ip_bits(subnet))
			return error_set(err, -EINVAL,
					 "subnet %s is too small to give a block to each address "
					 "of nodeNetwork %s",
					 ip_cidr(subnet).text, ip_cidr(nodes).text);
	} else if (range->routed || spare_bits <= 0) {
		return error_set(err, -EINVAL,
				 "key \"nodePrefix\" is missing: give the length of each node's "
				 "block of %s",
				 ip_cidr(subnet).text);
	} else {
		range->node_prefix =
			subnet->prefix +
			(spare_bits < DEFAULT_NODE_BITS ? spare_bits : DEFAULT_NODE_BITS);
	}
	return 0;
}

static int read_excluded(const json_t *object, struct arena *arena, struct ipam_range *range,
			 struct error *err)
{
	const json_t *list = NULL, *item = NULL;
	size_t i = 0;

	if (read_list(object, "exclude", IPAM_MAX_LISTED, &list, err) < 0)
		return err->code;
	json_array_foreach(list, i, item) {
		struct ip *ip = arena_push(arena, range->excluded, range->excluded_count);

		if (!ip_parse(json_string_value(item), ip) || !ip_contains(&range->subnet, ip))
			return document_refuse("exclude", item,
					       "addresses or CIDRs within \"subnet\"", err);
		*ip = ip_network(ip);
	}
	return 0;
}

static int read_number(const json_t *object, const char *key, int min, int max, int *out,
		       struct error *err)
{
	return member(object, key) ? document_int(object, key, min, max, out, err) : 0;
}

/* range has what all ranges share already. */
static int read_range(const json_t *object, struct arena *arena, struct ipam_range *range,
		      struct error *err)
{
	const struct ip *subnet = &range->subnet;

	range->node_prefix = -1;
	range->gateway_index = range->routed ? USUAL_GATEWAY_INDEX : -1;
	if (check_object(object, "ranges", range_keys, err) < 0 ||
	    read_network(object, "subnet", &range->subnet, err) < 0 ||
	    read_number(object, "nodePrefix", subnet->prefix, ip_bits(subnet), &range->node_prefix,
			err) < 0 ||
	    read_number(object, "gatewayIndex", 0, INT_MAX, &range->gateway_index, err) < 0 ||
	    read_excluded(object, arena, range, err) < 0)
		return err->code;
	if (ip_networks_overlap(subnet, &range->node_network))
		return error_set(err, -EINVAL, "subnet %s overlaps nodeNetwork %s",
				 ip_cidr(subnet).text, ip_cidr(&range->node_network).text);
	if (member(object, "nodes"))
		return read_table(member(object, "nodes"), arena, range, err);
	if (range->node_prefix < 0 && choose_node_prefix(range, err) < 0)
		return err->code;

	/* All routed blocks are alike. Of flat ones, only those at the subnet's ends lose any. */
	struct ipam_block sample = { .prefix = *subnet };

	if (range->routed)
		sample.prefix.prefix = range->node_prefix;
	if (complete_block(range, &sample, err) < 0)
		return error_wrap(err, "nodePrefix %d", range->node_prefix);
	return 0;
}

static int read_ranges(const json_t *ipam, struct arena *arena, struct ipam_config *out,
		       struct error *err)
{
	struct ipam_range shared = { .routed = is_on(ipam, "routed") };
	const json_t *list = NULL, *object = NULL;
	size_t i = 0;

	if (read_list(ipam, "ranges", IPAM_MAX_RANGES, &list, err) < 0 ||
	    (member(ipam, "nodeNetwork") &&
	     read_network(ipam, "nodeNetwork", &shared.node_network, err) < 0))
		return err->code;
	if (!json_array_size(list))
		return error_set(err, -EINVAL,
				 "key \"ranges\" is missing or empty: list a {\"subnet\": ...}, or "
				 "set \"fromHost\" or \"slaac\"");
	json_array_foreach(list, i, object) {
		struct ipam_range *range = arena_push(arena, out->ranges, out->range_count);

		*range = shared;
		if (read_range(object, arena, range, err) < 0)
			return error_wrap(err, "ranges[%zu]", i);
		for_each(other, out->ranges, i) {
			if (ip_networks_overlap(&other->subnet, &range->subnet))
				return error_set(err, -EINVAL, "ranges[%zu]: subnet %s overlaps %s",
						 i, ip_cidr(&range->subnet).text,
						 ip_cidr(&other->subnet).text);
		}
	}
	return 0;
}

static int read_route(const json_t *object, const struct ipam_config *config,
		      struct ipam_route *out, struct error *err)
{
	if (check_object(object, "routes", route_keys, err) < 0 ||
	    read_network(object, "dst", &out->destination, err) < 0 ||
	    read_gateway(object, "gw", out->destination.family, &out->gateway, err) < 0)
		return err->code;
	for_each(range, config->ranges, config->range_count) {
		if (range->subnet.family == out->destination.family)
			return 0;
	}
	return error_set(err, -EINVAL, "key \"dst\": no range is of the family of %s",
			 ip_cidr(&out->destination).text);
}

static int read_routes(const json_t *ipam, struct arena *arena, struct ipam_config *out,
		       struct error *err)
{
	const json_t *list = NULL, *object = NULL;
	size_t i = 0;

	if (read_list(ipam, "routes", IPAM_MAX_LISTED, &list, err) < 0)
		return err->code;
	json_array_foreach(list, i, object) {
		if (read_route(object, out, arena_push(arena, out->routes, out->route_count), err))
			return error_wrap(err, "routes[%zu]", i);
	}
	return 0;
}

/* The addresses come from elsewhere, so any other key would have no effect. */
static int check_stands_alone(const json_t *ipam, const char *chosen, struct error *err)
{
	for (const char *const *key = ipam_keys + 1; *key; key++) {
		const json_t *value = member(ipam, *key);
		struct error ignored;
		bool on = true;

		document_bool(ipam, *key, &on, &ignored);
		if (value && on && !str_eq(*key, chosen))
			return error_set(err, -EINVAL, "key \"%s\" cannot go with \"%s\"%s", *key,
					 chosen,
					 str_eq(*key, "routes") ? "; put it beside \"ipam\"" : "");
	}
	return 0;
}

enum ipam_source ipam_source_of(const json_t *ipam)
{
	const char *type = json_string_value(document_get(ipam, "type"));

	if (!str_eq(type, "rdma-cni"))
		return str_empty(type) ? IPAM_NONE : IPAM_PLUGIN;
	if (is_on(ipam, "fromHost"))
		return IPAM_FROM_HOST;
	return is_on(ipam, "slaac") ? IPAM_SLAAC : IPAM_RANGES;
}

int ipam_config_read(const json_t *ipam, struct arena *arena, struct ipam_config *out,
		     struct error *err)
{
	static const char *const switches[] = { "routed", "fromHost", "slaac" };
	bool on = false;

	*out = (struct ipam_config){ .source = ipam_source_of(ipam) };
	if (check_object(ipam, "ipam", ipam_keys, err) < 0)
		return err->code;
	for_each(key, switches, ARRAY_SIZE(switches)) {
		if (member(ipam, *key) && document_bool(ipam, *key, &on, err) < 0)
			return err->code;
	}
	if (out->source != IPAM_RANGES)
		return check_stands_alone(ipam, out->source == IPAM_SLAAC ? "slaac" : "fromHost",
					  err);
	return read_ranges(ipam, arena, out, err) < 0 ? err->code
						      : read_routes(ipam, arena, out, err);
}
