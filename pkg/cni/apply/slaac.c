/*
 * The kernel solicits, checks each advertisement, and keeps the address alive. It puts the default
 * route into the main table, though, so a rail's is moved to the rail's own.
 */
#include <errno.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pkg/base/backoff.h"
#include "pkg/base/clock.h"
#include "pkg/cni/apply/apply.h"
#include "pkg/cni/plan/addresses.h"

enum {
	ANSWER_WAIT_MS = 5000, /* the kernel solicits at once, and again after about 4 s */
	MOST_ADDRESSES = 16,   /* the kernel's own limit, which a pod can raise */
	FIRST_PAUSE_US = 2000,
	LONGEST_PAUSE_US = 100 * 1000,
};

bool apply_awaits_router(const struct apply *apply, size_t position)
{
	return apply->preflight->record->links[position].slaac &&
	       !apply->results[position].lease.address_count;
}

static bool is_advertised_default(const struct route *route)
{
	return route->protocol == RTPROT_RA && !route->destination.prefix;
}

/* The pod, or a later plugin, may have added addresses of its own meanwhile. */
static bool is_advertised(const struct link_address *address)
{
	return address->ip.family == AF_INET6 && address->global && !address->configured &&
	       !address->automatic && !address->tentative;
}

/* A router can offer a prefix for addresses, and still want all traffic to it for itself. */
static bool is_on_link(const struct routes *routes, const struct ip *ip)
{
	for_each(route, routes->items, routes->count) {
		if (!route->gateway.family && ip_same_network(&route->destination, ip))
			return true;
	}
	return false;
}

/* The kernel adds an advertisement's routes before its addresses, so those are read first. */
static int read_lease(const struct apply *apply, size_t position, struct lease *out,
		      struct error *err)
{
	scoped(arena) struct arena scratch = { 0 };
	struct netlink *pod = &apply->preflight->pod->route;
	const int index = apply->in_pod[position].index;
	struct link_addresses addresses;
	struct routes routes;
	struct ip gateway = { 0 };

	if (address_list(pod, index, &scratch, &addresses, err) < 0 ||
	    route_list(pod, index, &scratch, &routes, err) < 0)
		return err->code;
	for_each(route, routes.items, routes.count) {
		if (is_advertised_default(route) && !gateway.family)
			gateway = route->gateway;
	}
	for_each(address, addresses.items, addresses.count) {
		if (!is_advertised(address) || out->address_count == MOST_ADDRESSES)
			continue;
		if (!is_on_link(&routes, &address->ip))
			address->ip.prefix = 128;
		lease_add_address(out, &address->ip, gateway, apply->preflight->arena);
	}
	return 0;
}

static int withdraw_default_routes(const struct apply *apply, size_t position, struct error *err)
{
	scoped(netns_visit) struct netns_visit visit = { 0 };
	scoped(netlink_batch) struct netlink_batch batch = { 0 };
	struct netns *pod = apply->preflight->pod;
	struct routes routes;

	if (netns_enter(&visit, pod->fd, err) < 0 ||
	    sysctl_write(apply->results[position].ifname, "ipv6/conf/accept_ra_defrtr", "0", err) ||
	    route_list(&pod->route, apply->in_pod[position].index, &batch.arena, &routes, err) < 0)
		return err->code;
	for_each(route, routes.items, routes.count) {
		if (is_advertised_default(route))
			netlink_batch_add(&batch, route_delete_message(route), ESRCH,
					  "cannot remove the advertised default route");
	}
	return netlink_batch_send(&pod->route, &batch, err);
}

int apply_advertised(struct apply *apply, size_t position, struct error *err)
{
	const struct preflight *preflight = apply->preflight;
	struct result_link *result = &apply->results[position];
	struct lease lease = { .dns = result->lease.dns };

	if (read_lease(apply, position, &lease, err) < 0)
		return err->code;
	if (!lease.address_count)
		return 0;
	if (plan_amend_lease(&preflight->plan->links[position].settings, preflight->arena, &lease,
			     err) < 0)
		return err->code;
	result->lease = lease;
	if (apply_routing(apply, position, err) < 0)
		return err->code;
	return result->source_routing ? withdraw_default_routes(apply, position, err) : 0;
}

/* Returns 1 while the link is worth waiting for. carrier_since is 0 until it has had carrier. */
static int look(struct apply *apply, size_t position, int64_t start, int64_t now,
		int64_t *carrier_since, struct error *err)
{
	const struct link_settings *settings = &apply->preflight->plan->links[position].settings;
	const int seconds = link_settings_wait_seconds(settings);
	struct link *link = &apply->in_pod[position];

	if (apply_advertised(apply, position, err) < 0 ||
	    link_get_by_index(&apply->preflight->pod->route, link->index, link, err) < 0)
		return err->code;
	if (!apply_awaits_router(apply, position) || !seconds)
		return 0;
	if (link->carrier && !*carrier_since)
		*carrier_since = now;
	if (*carrier_since && !settings->link_wait_is_given)
		return now < *carrier_since + ANSWER_WAIT_MS;
	if (now < start + 1000 * (int64_t)seconds)
		return 1;
	if (!link->carrier)
		return error_set(err, -ENETDOWN, "\"slaac\": no carrier after %d s", seconds);
	return error_set(
		err, -ENETDOWN,
		"\"slaac\": no address after %d s; check that the switch port sends router "
		"advertisements with an autonomous /64 prefix, or raise \"linkWaitSeconds\"",
		seconds);
}

int apply_await_routers(struct apply *apply, struct error *err)
{
	const struct plan *plan = apply->preflight->plan;
	const int64_t start = clock_ms();
	int64_t carrier_since[RECORD_MAX_LINKS] = { 0 };

	for (int64_t pause = 0;;) {
		/* One time for the round, so that the error names the first late rail. */
		const int64_t now = clock_ms();
		bool waiting = false;

		for (size_t i = 0; i < plan->link_count; i++) {
			int rc = apply_awaits_router(apply, i)
					 ? look(apply, i, start, now, &carrier_since[i], err)
					 : 0;

			if (rc < 0)
				return preflight_blame(&plan->links[i], err);
			waiting |= rc;
		}
		if (!waiting)
			return 0;
		pause = backoff_next(pause, FIRST_PAUSE_US, LONGEST_PAUSE_US);
		usleep((useconds_t)pause);
	}
}
