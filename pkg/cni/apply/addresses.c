#include <errno.h>
#include <sys/socket.h>

#include "pkg/base/clock.h"
#include "pkg/base/document.h"
#include "pkg/cni/apply/apply.h"
#include "pkg/cni/apply/routing.h"
#include "pkg/cni/apply/sysctls.h"
#include "pkg/cni/plan/addresses.h"

static void queue_routing(const struct apply *apply, size_t position, struct netlink_batch *batch)
{
	const struct preflight *preflight = apply->preflight;
	const struct result_link *link = &apply->results[position];
	const int index = apply->in_pod[position].index;
	const uint32_t table =
		link->source_routing ? record_link_mark(preflight->record->key, position) : 0;
	const struct routing routing =
		routing_of(&link->lease, link->ifname, index, table, preflight->arena);

	for_each(route, routing.routes, routing.route_count)
		netlink_batch_add(batch, route_add_message(index, route), EEXIST,
				  "%s: cannot add the route to %s%s%s", link->ifname,
				  ip_cidr(&route->destination).text,
				  route->gateway.family ? " via " : "",
				  ip_text(&route->gateway).text);
	for_each(rule, routing.rules.items, routing.rules.count)
		netlink_batch_add(batch, rule_add_message(rule), EEXIST,
				  "%s: cannot add a source routing rule", link->ifname);
}

int apply_routing(const struct apply *apply, size_t position, struct error *err)
{
	scoped(netlink_batch) struct netlink_batch batch = { 0 };

	queue_routing(apply, position, &batch);
	return netlink_batch_send(&apply->preflight->pod->route, &batch, err);
}

/* A gateway that answers no ARP is known only by the host's static entry. */
static void queue_host_neighbours(const struct apply *apply, size_t position,
				  struct netlink_batch *batch)
{
	const struct record_link *saved = &apply->preflight->record->links[position];

	for_each(replay, saved->netdev.replays.items, saved->netdev.replays.count) {
		struct nl_msg *request =
			replay_stage(replay) == REPLAY_NEIGHBOUR && replay->links.count == 1
				? replay_message(replay, &apply->in_pod[position].index, clock_ms())
				: NULL;

		if (request)
			netlink_batch_add(batch, request, 0, "%s: cannot add %s", saved->ifname,
					  replay_describe(replay, &batch->arena));
	}
}

static void queue_link(const struct apply *apply, size_t position, struct netlink_batch *batch)
{
	const struct result_link *link = &apply->results[position];
	const int index = apply->in_pod[position].index;

	for_each(address, link->lease.addresses, link->lease.address_count)
		netlink_batch_add(batch, address_add_message(index, &address->ip), 0,
				  "%s: cannot add the address %s", link->ifname,
				  ip_cidr(&address->ip).text);
	netlink_batch_add(batch, link_change_message(index, &(struct link_change){ .up = true }), 0,
			  "%s: cannot set the link up", link->ifname);
	queue_routing(apply, position, batch);
	if (plan_address_source(&apply->preflight->plan->links[position]) == IPAM_FROM_HOST)
		queue_host_neighbours(apply, position, batch);
}

int apply_addresses(struct apply *apply, struct error *err)
{
	scoped(netlink_batch) struct netlink_batch batch = { 0 };

	if (apply_sysctls(apply, err) < 0)
		return err->code;
	for (size_t i = 0; i < apply->preflight->plan->link_count; i++) {
		if (apply->in_pod[i].index)
			queue_link(apply, i, &batch);
	}
	return netlink_batch_send(&apply->preflight->pod->route, &batch, err);
}

/* host-local makes up a gateway. With "nodeNetwork" all nodes share the subnet, and need none. */
static bool has_made_up_gateway(const struct plan_link *link)
{
	const struct link_settings *settings = &link->settings;

	return plan_address_source(link) == IPAM_PLUGIN &&
	       !str_empty(json_string_value(document_get(settings->ipam, "nodeNetwork"))) &&
	       !document_get(settings->ipam, "gateway") && !settings->gateways[0].family &&
	       !settings->gateways[1].family;
}

static bool is_unrouted(const struct plan_link *link, const struct lease *lease)
{
	for_each(route, lease->host_routes.items, lease->host_routes.count) {
		if (route->gateway.family)
			return false;
	}
	return lease->address_count && !lease->route_count &&
	       (has_made_up_gateway(link) ||
		(!lease_gateway(lease, AF_INET) && !lease_gateway(lease, AF_INET6)));
}

void apply_note_addresses(const struct apply *apply)
{
	const struct preflight *preflight = apply->preflight;

	for (size_t i = 0; i < preflight->plan->link_count; i++) {
		const struct lease *lease = &apply->results[i].lease;
		struct record_link *link = &preflight->record->links[i];

		link->unrouted = is_unrouted(&preflight->plan->links[i], lease);
		link->address_in_pod = apply->results[i].address;
		link->addresses = arena_new(preflight->arena, struct ip, lease->address_count);
		link->address_count = lease->address_count;
		for (size_t a = 0; a < lease->address_count; a++)
			link->addresses[a] = lease->addresses[a].ip;
	}
}
