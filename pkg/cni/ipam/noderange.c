#include "pkg/cni/ipam/noderange.h"

#include <errno.h>
#include <sys/socket.h>

#include "pkg/base/document.h"
#include "pkg/cni/ipam/node.h"

/* The first block loses the subnet's own address and host-local's gateway. */
enum { MIN_BLOCK_BITS = 2, FIRST_OFFSET = 2 };

struct cut {
	struct ip node_network;
	ip_number number;
};

static const char *text_of(const json_t *object, const char *key)
{
	return str_or(json_string_value(document_get(object, key)), NULL);
}

static int read_cidr(const json_t *object, const char *key, struct ip *out, struct error *err)
{
	const json_t *value = document_get(object, key);

	if (!ip_parse_network(json_string_value(value), out))
		return document_refuse(key, value, "a CIDR such as 10.1.0.0/16", err);
	return 0;
}

/* Sets the key to bound, unless the config's own is tighter. sign is 1 for a lower bound. */
static int tighten(json_t *range, const char *key, int sign, struct ip *bound, struct error *err)
{
	json_t *value = document_get(range, key);
	struct ip own = *bound;

	if (value && !str_eq(json_string_value(value), "") &&
	    (!ip_parse(json_string_value(value), &own) || own.family != bound->family))
		return document_refuse(key, value, "an address of the subnet", err);
	own.prefix = bound->prefix;
	if (sign * ip_compare(&own, bound) > 0)
		*bound = own;

	/* In place, since the key may be in another case. */
	if (value)
		json_string_set(value, ip_text(bound).text);
	else
		json_put_text(range, key, ip_text(bound).text);
	return 0;
}

static int cut_range(json_t *range, const struct cut *cut, struct error *err)
{
	const struct ip *nodes = &cut->node_network;
	struct ip subnet, block;

	if (read_cidr(range, "subnet", &subnet, err) < 0)
		return err->code;

	const int prefix = subnet.prefix + ip_bits(nodes) - nodes->prefix;

	if (prefix > ip_bits(&subnet) - MIN_BLOCK_BITS ||
	    !ip_block(&subnet, prefix, cut->number, &block))
		return error_set(err, -EINVAL,
				 "subnet %s is too small to give %d addresses to each node of "
				 "nodeNetwork %s",
				 ip_cidr(&subnet).text, 1 << MIN_BLOCK_BITS, ip_cidr(nodes).text);

	const bool has_broadcast = subnet.family == AF_INET && cut->number == ip_last_offset(nodes);
	struct ip first = ip_at(&block, cut->number ? 0 : FIRST_OFFSET);
	struct ip last = ip_at(&block, ip_last_offset(&block) - has_broadcast);

	if (tighten(range, "rangeStart", 1, &first, err) < 0 ||
	    tighten(range, "rangeEnd", -1, &last, err) < 0)
		return err->code;
	if (ip_compare(&first, &last) > 0)
		return error_set(err, -EINVAL,
				 "\"rangeStart\" and \"rangeEnd\" leave nothing of %s, this node's "
				 "block under nodeNetwork %s; remove or widen them",
				 ip_cidr(&block).text, ip_cidr(nodes).text);
	return 0;
}

int node_range_cut(json_t *ipam, const struct link_addresses *addresses, struct error *err)
{
	const json_t *sets = document_get(ipam, "ranges");
	json_t *set = NULL, *range = NULL;
	size_t i = 0, j = 0;
	struct cut cut;

	if (!text_of(ipam, "nodeNetwork"))
		return 0;
	if (read_cidr(ipam, "nodeNetwork", &cut.node_network, err) < 0 ||
	    node_offset(addresses, &cut.node_network, &cut.number, err) < 0)
		return err->code;
	if ((text_of(ipam, "subnet") || !json_array_size(sets)) && cut_range(ipam, &cut, err) < 0)
		return err->code;
	json_array_foreach(sets, i, set) {
		if (!json_is_array(set))
			return document_refuse("ranges", set, "lists of ranges", err);
		json_array_foreach(set, j, range) {
			if (cut_range(range, &cut, err) < 0)
				return error_wrap(err, "ranges[%zu][%zu]", i, j);
		}
	}
	return 0;
}

int node_range_apply(json_t *ipam, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct link_addresses addresses;
	const char *node_network = NULL;

	if (document_string(ipam, "nodeNetwork", &node_network, err) < 0)
		return error_wrap(err, "ipam");
	/* A template whose variable was not set leaves this. */
	if (str_eq(node_network, "") &&
	    str_eq(json_string_value(document_get(ipam, "type")), "host-local"))
		return error_set(
			err, -EINVAL,
			"ipam: key \"nodeNetwork\" is \"\", so every node would give out the same "
			"addresses; set it to the CIDR that holds the nodes' addresses");
	if (str_empty(node_network))
		return 0;
	if (node_list_addresses(&arena, &addresses, err) < 0)
		return err->code;
	return node_range_cut(ipam, &addresses, err) < 0 ? error_wrap(err, "ipam") : 0;
}
