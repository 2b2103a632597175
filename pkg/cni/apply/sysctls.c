#include "pkg/cni/apply/sysctls.h"

#include <linux/ip.h>
#include <sys/socket.h>

#include "pkg/cni/plan/addresses.h"

/* The larger of a link's value and "all" counts, so loose (2) is what overrides a strict host. */
static const struct ipv4_setting rail_settings[] = {
	{ IPV4_DEVCONF_ARP_IGNORE, 1 },   /* answer only for this link's addresses */
	{ IPV4_DEVCONF_ARP_ANNOUNCE, 2 }, /* and ask only with them */
	{ IPV4_DEVCONF_RP_FILTER, 2 },
	{ IPV4_DEVCONF_ACCEPT_LOCAL, 1 }, /* from the pod's other rails, over the wire */
};

/* With these the kernel announces the addresses when the link comes up. */
static const struct ipv4_setting announce_setting = { IPV4_DEVCONF_ARP_NOTIFY, 1 };
static const struct ipv4_setting ipoib_cni_setting = { IPV4_DEVCONF_PROXY_ARP, 1 };

static const struct sysctl ipv6_on = { "ipv6/conf/disable_ipv6", "0" };

static const struct sysctl ipv6_settings[] = {
	{ "ipv6/conf/keep_addr_on_down", "1" },
	{ "ipv6/conf/ndisc_notify", "1" },
};

/* One address for each prefix, made from the link's own hardware address and usable at once. */
static const struct sysctl slaac_settings[] = {
	{ "ipv6/conf/accept_ra", "2" }, /* also if the pod forwards */
	{ "ipv6/conf/accept_ra_pinfo", "1" }, { "ipv6/conf/accept_ra_defrtr", "1" },
	{ "ipv6/conf/autoconf", "1" },        { "ipv6/conf/addr_gen_mode", "0" },
	{ "ipv6/conf/use_tempaddr", "0" },    { "ipv6/conf/accept_dad", "0" },
};

/* Until the advertised route is in the link's own table, it must lose to the pod's default one. */
static const struct sysctl last_resort = { "ipv6/conf/ra_defrtr_metric", "1000000" };
static const struct sysctl no_advertised_default = { "ipv6/conf/accept_ra_defrtr", "0" };

static void queue_ipv4(const struct apply *apply, size_t position, struct netlink_batch *batch)
{
	const struct plan_link *link = &apply->preflight->plan->links[position];
	const bool is_rail = apply->results[position].source_routing;
	struct ipv4_setting settings[ARRAY_SIZE(rail_settings) + 2] = { announce_setting };
	size_t count = 1;

	for (size_t i = 0; is_rail && i < ARRAY_SIZE(rail_settings); i++)
		settings[count++] = rail_settings[i];
	if (link->network->persona == PERSONA_IPOIB)
		settings[count++] = ipoib_cni_setting;
	netlink_batch_add(batch, link_ipv4_message(apply->in_pod[position].index, settings, count),
			  0, "%s: cannot change the ARP settings", link->ifname);
}

static void try_setting(const char *ifname, const struct sysctl *settings, size_t count)
{
	struct error ignored; /* what matters shows when the address is added or awaited */

	for_each(setting, settings, count)
		sysctl_write(ifname, setting->name, setting->value, &ignored);
}

static bool needs_ipv6(const struct apply *apply, size_t position)
{
	const struct lease *lease = &apply->results[position].lease;

	for_each(route, lease->host_routes.items, lease->host_routes.count) {
		if (route->gateway.family == AF_INET6)
			return true;
	}
	return lease_has_family(lease, AF_INET6) || apply->preflight->record->links[position].slaac;
}

static void set_up_ipv6(const struct apply *apply, size_t position)
{
	const struct plan_link *link = &apply->preflight->plan->links[position];
	const enum ipam_source source = plan_address_source(link);
	const bool is_rail = apply->results[position].source_routing;

	try_setting("lo", &ipv6_on, 1);
	try_setting(link->ifname, &ipv6_on, 1);
	try_setting(link->ifname, ipv6_settings, ARRAY_SIZE(ipv6_settings));
	if (source == IPAM_SLAAC)
		try_setting(link->ifname, slaac_settings, ARRAY_SIZE(slaac_settings));
	if (source == IPAM_SLAAC && is_rail)
		try_setting(link->ifname, &last_resort, 1);
	if (source == IPAM_FROM_HOST && is_rail)
		try_setting(link->ifname, &no_advertised_default, 1);
}

static int set_configured(const struct plan_link *link, struct arena *arena, struct error *err)
{
	const struct sysctls sysctls = settings_sysctls(&link->settings, arena);

	for_each(sysctl, sysctls.items, sysctls.count) {
		if (sysctl_write(link->ifname, sysctl->name, sysctl->value, err) < 0)
			return error_wrap(err, "sysctl: \"%s\": \"%s\"",
					  addressing_sysctl_key(sysctl, arena), sysctl->value);
	}
	return 0;
}

/* IPv6 has no netlink call for its settings. */
static int write_files(const struct apply *apply, struct error *err)
{
	const struct preflight *preflight = apply->preflight;
	scoped(netns_visit) struct netns_visit visit = { 0 };

	for (size_t i = 0; i < preflight->plan->link_count; i++) {
		const struct plan_link *link = &preflight->plan->links[i];

		if (!apply->in_pod[i].index || (!needs_ipv6(apply, i) && !link->settings.sysctl))
			continue;
		if (!visit.begun && netns_enter(&visit, preflight->pod->fd, err) < 0)
			return err->code;
		if (needs_ipv6(apply, i))
			set_up_ipv6(apply, i);
		if (set_configured(link, preflight->arena, err) < 0)
			return preflight_blame(link, err);
	}
	return 0;
}

int apply_sysctls(const struct apply *apply, struct error *err)
{
	scoped(netlink_batch) struct netlink_batch batch = { 0 };

	for (size_t i = 0; i < apply->preflight->plan->link_count; i++) {
		if (apply->in_pod[i].index)
			queue_ipv4(apply, i, &batch);
	}
	if (netlink_batch_send(&apply->preflight->pod->route, &batch, err) < 0)
		return err->code;
	return write_files(apply, err);
}
