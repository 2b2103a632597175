#include "pkg/cni/ipam/node.h"

#include <errno.h>
#include <sys/socket.h>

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

/*
 * A floating address, which may move to another node, has a full-length prefix or is newer than the
 * node's own. IPv6 lists a link's newest address first, and IPv4 its oldest.
 */
static bool is_steadier(const struct link_address *later, const struct link_address *earlier)
{
	if (!ip_last_offset(&later->ip) != !ip_last_offset(&earlier->ip))
		return ip_last_offset(&later->ip);
	return later->ip.family == AF_INET6 && later->link_index == earlier->link_index;
}

int node_offset(const struct link_addresses *addresses, const struct ip *node_network,
		ip_number *out, struct error *err)
{
	const struct link_address *own = NULL;

	for_each(address, addresses->items, addresses->count) {
		if (address->link_index != LOOPBACK_INDEX &&
		    ip_contains(node_network, &address->ip) && (!own || is_steadier(address, own)))
			own = address;
	}
	if (!own)
		return error_set(err, -EINVAL,
				 "this node has no address in nodeNetwork %s; set it to the CIDR "
				 "that holds all the nodes",
				 ip_cidr(node_network).text);
	*out = ip_offset(node_network, &own->ip);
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
