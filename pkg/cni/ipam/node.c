#include "pkg/cni/ipam/node.h"

#include <errno.h>

#include "pkg/kernel/netlink/netns.h"

enum { LOOPBACK_INDEX = 1 };

int node_list_addresses(struct arena *arena, struct link_addresses *out, struct error *err)
{
	scoped(netns) struct netns host = { 0 };

	if (netns_connect(&host, NULL, err) < 0)
		return err->code;
	return address_list(&host.route, 0, arena, out, err);
}

int node_read(const char *daemon_socket, struct arena *arena, struct node *out, struct error *err)
{
	const int len = (int)(path_base(daemon_socket) - daemon_socket);
	const char *dir = len ? arena_printf(arena, "%.*s", len - 1, daemon_socket) : ".";
	struct error why;

	*out = (struct node){ 0 };
	if (node_identity_read(dir, &out->identity, &why) == 0)
		error_set(&why, -EAGAIN, "%s/" NODE_IDENTITY_FILE " has none", dir);
	out->why_unknown = arena_strdup(arena, why.text);
	return node_list_addresses(arena, &out->addresses, err);
}

/* A floating address has a full-length prefix or comes after the node's own, and may move. */
int node_offset(const struct link_addresses *addresses, const struct ip *node_network,
		ip_number *out, struct error *err)
{
	const struct ip *own = NULL;

	for_each(address, addresses->items, addresses->count) {
		const struct ip *ip = &address->ip;

		if (address->link_index != LOOPBACK_INDEX && ip_contains(node_network, ip) &&
		    (!own || (!ip_last_offset(own) && ip_last_offset(ip))))
			own = ip;
	}
	if (!own)
		return error_set(err, -EINVAL,
				 "this node has no address in nodeNetwork %s; set it to the CIDR "
				 "that holds all the nodes",
				 ip_cidr(node_network).text);
	*out = ip_offset(node_network, own);
	return 0;
}

int node_block(const struct node *node, const struct ipam_range *range, struct ipam_block *out,
	       struct error *err)
{
	ip_number number = (ip_number)node->identity.number;

	if (range->node_count && !*node->identity.name)
		return error_set(err, -EAGAIN,
				 "\"nodes\" needs this node's name (%s); run rdma-device-plugin "
				 "with --node-name",
				 node->why_unknown);
	if (range->node_count)
		return ipam_block_by_name(range, node->identity.name, out, err);
	if (range->node_network.family) {
		if (node_offset(&node->addresses, &range->node_network, &number, err) < 0)
			return err->code;
	} else if (node->identity.number == NODE_NUMBER_NONE) {
		return error_set(
			err, -EAGAIN,
			"this node has no number yet (%s); let rdma-device-plugin claim one "
			"from the API server (--node-name, or the chart's clusterApi), or "
			"set \"nodeNetwork\" to the CIDR that holds all the nodes",
			node->why_unknown);
	}
	return ipam_block_by_number(range, number, out, err);
}
