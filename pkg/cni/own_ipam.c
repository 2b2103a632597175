#include "pkg/cni/own_ipam.h"

#include <errno.h>
#include <net/if.h>

#include "pkg/cni/ipam/wishes.h"
#include "pkg/cni/plan/preflight.h"
#include "pkg/cni/undo/orphan.h"
#include "pkg/common/ipam_network.h"

/* An ADD waits this long for an orphan's IPAM plugins. */
enum { EVICTION_IPAM_WAIT_MS = 5000 };

static int check_networks(struct call *call, const struct plan *plan)
{
	const json_t **configs = arena_new(&call->arena, const json_t *, plan->link_count);
	size_t count = 0;

	for_each(link, plan->links, plan->link_count) {
		size_t i = 0;

		while (i < count && configs[i] != link->network->config)
			i++;
		if (i == count)
			configs[count++] = link->network->config;
	}
	return ipam_networks_check(configs, count, &call->error);
}

static int add_demands(struct call *call, struct own_ipam *own, size_t position)
{
	const struct plan_link *link = &own->plan->links[position];
	struct ipam_config *config = &own->configs[position];
	struct allocator *allocator = &own->allocator;
	struct error *err = &call->error;

	if (ipam_config_read(link->settings.ipam, &call->arena, config, err) < 0 ||
	    (!allocator->demand_count &&
	     node_read(call->network.daemon_socket, &call->arena, &own->node, err) < 0))
		return err->code;
	for_each(range, config->ranges, config->range_count) {
		struct demand *demand =
			arena_push(&call->arena, allocator->demands, allocator->demand_count);

		*demand = (struct demand){ .ifname = link->ifname, .range = range };
		if (node_block(&own->node, range, &demand->block, err) < 0)
			return err->code;
	}
	return 0;
}

static void reserve_network(struct allocator *allocator, const struct ip *network,
			    struct arena *arena)
{
	struct ips *reserved = &allocator->reserved;

	for_each(demand, allocator->demands, allocator->demand_count) {
		if (ip_networks_overlap(&demand->block.prefix, network)) {
			*arena_push(arena, reserved->items, reserved->count) = *network;
			return;
		}
	}
}

static void reserve(struct allocator *allocator, struct ip ip, struct arena *arena)
{
	ip.prefix = ip_bits(&ip);
	if (ip.family)
		reserve_network(allocator, &ip, arena);
}

static void reserve_for_config(struct allocator *allocator, const struct ipam_config *config,
			       struct arena *arena)
{
	for_each(route, config->routes, config->route_count)
		reserve(allocator, route->gateway, arena);
	for_each(range, config->ranges, config->range_count) {
		for_each(network, range->excluded, range->excluded_count)
			reserve_network(allocator, network, arena);
		for_each(node, range->nodes, range->node_count)
			reserve(allocator, node->block.gateway, arena);
	}
}

static void reserve_routers(struct allocator *allocator, const struct link_settings *settings,
			    struct arena *arena)
{
	const struct routes routes = settings_routes(settings, arena);

	for_each(gateway, settings->gateways, ARRAY_SIZE(settings->gateways))
		reserve(allocator, *gateway, arena);
	for_each(route, routes.items, routes.count)
		reserve(allocator, route->gateway, arena);
}

/* A rail that this pod does not get may share the subnet, so its routers count too. */
static void reserve_for_network(struct allocator *allocator, const struct network *network,
				struct arena *arena)
{
	reserve_routers(allocator, &network->top, arena);
	for_each(rail, network->rails, network->rail_count)
		reserve_routers(allocator, &rail->settings, arena);
}

/* A link that moves into the pod leaves the host's addresses behind, and may get one of them. */
static void reserve_host_addresses(struct own_ipam *own, const struct record *record,
				   struct arena *arena)
{
	const struct link_addresses *host = &own->node.addresses;
	int *lent = arena_new(arena, int, record->link_count);

	for (size_t i = 0; i < record->link_count; i++) {
		const struct record_link *link = &record->links[i];

		if (link->role == ROLE_MOVED && link->netdev.name)
			lent[i] = (int)if_nametoindex(link->netdev.name);
	}
	for_each(address, host->items, host->count) {
		bool stays = true;

		for_each(index, lent, record->link_count)
			stays &= *index != address->link_index;
		if (stays)
			reserve(&own->allocator, address->ip, arena);
	}
}

static int refuse_futile_wishes(struct call *call, const struct plan_link *first)
{
	const enum ipam_source source = ipam_source_of(first->settings.ipam);
	struct ips wishes;

	if (!first->takes_runtime_config || (source != IPAM_FROM_HOST && source != IPAM_SLAAC))
		return 0;
	if (wishes_read(&call->request, &call->arena, &wishes, &call->error) < 0)
		return call->error.code;
	if (!wishes.count)
		return 0;
	return error_set(
		&call->error, -EINVAL, "the pod asks for %s, but with \"%s\" it has no choice",
		ip_text(&wishes.items[0]).text, source == IPAM_SLAAC ? "slaac" : "fromHost");
}

int own_ipam_plan(struct call *call, const struct plan *plan, struct own_ipam *out)
{
	*out = (struct own_ipam){
		.plan = plan,
		.configs = arena_new(&call->arena, struct ipam_config, plan->link_count),
		.allocator.journal_dir = JOURNAL_DIR,
	};
	if (check_networks(call, plan) < 0 || refuse_futile_wishes(call, &plan->links[0]) < 0)
		return call_refuse(call);
	for (size_t i = 0; i < plan->link_count; i++) {
		const struct plan_link *link = &plan->links[i];

		if (link->attach == ATTACH_RDMA ||
		    ipam_source_of(link->settings.ipam) != IPAM_RANGES)
			continue;
		if (add_demands(call, out, i) < 0) {
			error_wrap(&call->error, "ipam");
			preflight_blame(link, &call->error);
			return call_refuse(call);
		}
	}
	for (size_t i = 0; out->allocator.demand_count && i < plan->link_count; i++) {
		reserve_for_config(&out->allocator, &out->configs[i], &call->arena);
		if (!i || plan->links[i].network != plan->links[i - 1].network)
			reserve_for_network(&out->allocator, plan->links[i].network, &call->arena);
	}
	return 0;
}

/* If a plugin addresses the first link, the pod's wishes are that plugin's to grant. */
static int place_wishes(struct call *call, struct own_ipam *own)
{
	struct ips wishes;

	if (!own->plan->links[0].takes_runtime_config || !own->configs[0].range_count)
		return 0;
	if (wishes_read(&call->request, &call->arena, &wishes, &call->error) < 0)
		return call->error.code;
	for_each(wish, wishes.items, wishes.count) {
		if (allocator_wish(&own->allocator, wish, &call->error) < 0)
			return call->error.code;
	}
	return 0;
}

/* True if an address in the network may have come free. */
static bool evict_orphans(struct call *call, const struct ip *network)
{
	scoped(arena) struct arena arena = { 0 };
	struct undo undo = call_undo(call);
	struct strings tried = { 0 };
	struct held_addresses all;
	struct error ignored; /* the sweep tries again, and reports it */
	bool freed = allocator_free_strays(JOURNAL_DIR, network, &ignored) > 0;

	undo.ipam_wait_ms = EVICTION_IPAM_WAIT_MS;
	leases_list(JOURNAL_DIR, network, &arena, &all, &ignored);
	for_each(held, all.items, all.count) {
		if (strings_have(&tried, held->key))
			continue;
		strings_add(&arena, &tried, held->key);
		freed |= collect_orphan(&undo, held->key, ORPHAN_IF_PROVEN, &ignored) > 0;
	}
	return freed;
}

int own_ipam_take(struct call *call, struct own_ipam *own, const struct record *record)
{
	struct allocator *allocator = &own->allocator;
	int rc = 0;

	if (!allocator->demand_count)
		return 0;
	reserve_host_addresses(own, record, &call->arena);
	if (place_wishes(call, own) < 0)
		return call_refuse(call);
	do
		rc = allocator_take(allocator, record->key, record->netns, &call->error);
	while (rc == -EBUSY && evict_orphans(call, &allocator->contested));
	if (rc < 0)
		return call_fail(call,
				 rc == -EBUSY || rc == -EAGAIN ? CNI_TRY_AGAIN : CNI_IO_FAILURE);
	return 0;
}

static void add_route(struct lease *lease, const struct ip *destination, const struct ip *gateway,
		      struct arena *arena)
{
	*arena_push(arena, lease->routes, lease->route_count) =
		(struct route){ .destination = *destination, .gateway = *gateway };
}

struct lease own_ipam_lease(const struct own_ipam *own, size_t position, struct arena *arena)
{
	const struct ipam_config *config = &own->configs[position];
	const struct allocator *allocator = &own->allocator;
	const struct ip by_default = { 0 };
	struct lease lease = { 0 };

	for_each(demand, allocator->demands, allocator->demand_count) {
		const struct ipam_block *block = &demand->block;

		if (!str_eq(demand->ifname, own->plan->links[position].ifname))
			continue;

		/* A route without a gateway follows the link's first, which a rail may replace. */
		const bool is_first = !lease_gateway(&lease, block->prefix.family);

		*arena_push(arena, lease.addresses, lease.address_count) =
			(struct lease_address){ demand->given, block->gateway, -1 };
		if (!ip_networks_eq(&block->link, &demand->range->subnet))
			add_route(&lease, &demand->range->subnet,
				  is_first ? &by_default : &block->gateway, arena);
	}
	for_each(route, config->routes, config->route_count)
		add_route(&lease, &route->destination, &route->gateway, arena);
	return lease;
}

/* A link that another attachment has taken over has left the record, and given up its leases. */
static bool is_in_record(const struct record *record, const struct ip *ip)
{
	for_each(link, record->links, record->link_count) {
		for_each(address, link->addresses, link->address_count) {
			if (ip_eq(address, ip))
				return true;
		}
	}
	return false;
}

int own_ipam_check(struct call *call, const struct record *record)
{
	struct leases leases;
	const char *holder = NULL;
	int rc = leases_read(JOURNAL_DIR, call->key, &call->arena, &leases, &call->error);

	if (rc < 0)
		return rc == -ENOENT ? 0 : call_fail(call, CNI_IO_FAILURE);
	for_each(ip, leases.addresses.items, leases.addresses.count) {
		if (leases_holder(JOURNAL_DIR, ip, &call->arena, &holder, &call->error) < 0)
			return call_fail(call, CNI_IO_FAILURE);
		if (!str_eq(holder, call->key) && is_in_record(record, ip)) {
			error_set(&call->error, -ENOENT, "the journal has lost the lease of %s",
				  ip_text(ip).text);
			return call_fail(call, CNI_CHECK_FAILED);
		}
	}
	return 0;
}

/* A rail that this node lacks need have no block here, so only a wait counts. */
static bool awaits_daemon(struct call *call, const json_t *ipam)
{
	struct ipam_config config;
	struct ipam_block block;
	struct node node;

	if (ipam_source_of(ipam) != IPAM_RANGES ||
	    ipam_config_read(ipam, &call->arena, &config, &call->error) < 0 ||
	    node_read(call->network.daemon_socket, &call->arena, &node, &call->error) < 0)
		return false;
	for_each(range, config.ranges, config.range_count) {
		if (node_block(&node, range, &block, &call->error) == -EAGAIN)
			return true;
	}
	return false;
}

int own_ipam_status(struct call *call)
{
	const struct network *network = &call->network;

	if (ipam_network_check(network->config, &call->error) < 0)
		return call_refuse(call);

	bool waits = awaits_daemon(call, network->top.ipam);

	for (size_t i = 0; !waits && i < network->rail_count; i++)
		waits = awaits_daemon(call, network->rails[i].settings.ipam);
	return waits ? call_fail(call, CNI_NOT_READY) : 0;
}
