#include <errno.h>
#include <string.h>

#include "pkg/cni/nic/nic.h"
#include "pkg/cni/plan/child.h"
#include "pkg/cni/plan/preflight.h"
#include "pkg/common/journal/journal.h"

int preflight_blame(const struct plan_link *link, struct error *err)
{
	if (link->settings.plane != UNSET)
		return error_wrap(err, "rail \"%s\" plane %d (%s)", link->settings.rail,
				  link->settings.plane, link->ifname);
	if (link->settings.rail)
		return error_wrap(err, "rail \"%s\" (%s)", link->settings.rail, link->ifname);
	return error_wrap(err, "%s", link->ifname);
}

static bool is_selected(const struct link_settings *settings, const char *name,
			const struct hwaddr *address)
{
	return settings->device ? str_eq(settings->device, name)
				: settings->hwaddr.len && hwaddr_eq(&settings->hwaddr, address);
}

/* A link that an earlier attachment still has is not on the host, or not under its own name. */
static bool recall_lent_link(struct preflight *preflight, const struct link_settings *settings,
			     struct record_link *out)
{
	struct strings keys;
	struct record record;
	struct error ignored;

	journal_list(preflight->journal_dir, false, preflight->arena, &keys, &ignored);
	for (size_t i = 0; i < keys.count; i++) {
		if (journal_read(preflight->journal_dir, keys.items[i], preflight->arena, &record,
				 &ignored))
			continue;
		for (size_t j = 0; j < record.link_count; j++) {
			const struct record_link *lent = &record.links[j];

			if (is_selected(settings, lent->netdev.name, &lent->netdev.address)) {
				out->function_id = lent->function_id;
				out->netdev.name = lent->netdev.name;
				return true;
			}
		}
	}
	return false;
}

static int find_by_hwaddr(struct preflight *preflight, const struct link_settings *settings,
			  struct link *out, struct error *err)
{
	struct links links;

	if (link_list(&preflight->host->route, preflight->arena, &links, err) < 0)
		return err->code;
	for (size_t i = 0; i < links.count; i++) {
		if (is_selected(settings, NULL, &links.items[i].address)) {
			*out = links.items[i];
			return 0;
		}
	}
	return error_set(err, -ENODEV, "key \"hwaddr\": no link has the address %s",
			 hwaddr_text(&settings->hwaddr).text);
}

static int find_host_link(struct preflight *preflight, const struct link_settings *settings,
			  struct link *out, struct error *err)
{
	const char *path = settings->kernel_path;
	const char *name = settings->device;

	if (!name && settings->hwaddr.len)
		return find_by_hwaddr(preflight, settings, out, err);
	if (!name && (!str_after(path, "/sys/devices/") || strstr(path, "/..")))
		return error_set(err, -EINVAL,
				 "key \"kernelpath\": \"%s\" is not below /sys/devices/", path);
	if (!name && !(name = nic_netdev_below(path, 0, preflight->arena)))
		return error_set(err, -ENODEV, "key \"kernelpath\": %s has no netdev", path);
	if (link_get(&preflight->host->route, name, out, err) < 0)
		return error_wrap(err, "key \"%s\"", settings->device ? "device" : "kernelpath");
	return 0;
}

static int identify_host_link(struct preflight *preflight, const struct link_settings *settings,
			      struct record_link *out, struct error *err)
{
	struct link link = { 0 };
	struct nic nic;
	int rc = find_host_link(preflight, settings, &link, err);

	if ((rc == -ENODEV || record_is_mark(link.group)) &&
	    recall_lent_link(preflight, settings, out))
		return 0;
	if (rc < 0)
		return rc;
	out->netdev.name = arena_strdup(preflight->arena, link.name);

	/* The function stands for the link only if the link is its first, as it usually is. */
	if (nic_find_by_netdev(link.name, preflight->arena, &nic) &&
	    str_eq(nic_netdev(&nic, 1), link.name))
		out->function_id = nic.id;
	return 0;
}

static int identify_function(struct preflight *preflight, const struct plan_link *link,
			     struct record_link *out, struct error *err)
{
	struct nic nic;

	if (!nic_find(link->settings.device_id, preflight->arena, &nic))
		return error_set(err, -ENODEV, "deviceID %s is not on this node",
				 link->settings.device_id);
	if (link->attach == ATTACH_SRIOV && nic_is_sriov_pf(&nic) &&
	    !nic_driver_is_userspace(nic_driver(&nic)))
		return error_set(err, -EINVAL,
				 "deviceID %s is a PF, not a VF; use host-device for a whole PF",
				 nic.id);
	out->function_id = nic.id;
	return 0;
}

static bool wants_rdma_moved(const struct preflight *preflight, const struct plan_link *link)
{
	const enum persona persona = link->network->persona;

	if (plan_link_demands_rdma_move(link))
		return true;

	/* A chained plugin's move would destroy the IPoIB link that ib-sriov has just set up. */
	return (persona == PERSONA_OWN ||
		(persona == PERSONA_IB_SRIOV && preflight->rdma_plugin_is_ours)) &&
	       nic_rdma_mode_is_exclusive();
}

static int identify(struct preflight *preflight, size_t position, struct error *err)
{
	const struct plan_link *link = &preflight->plan->links[position];
	struct record_link *out = &preflight->record->links[position];

	out->ifname = link->ifname;
	out->rail = link->settings.rail;
	out->plane = link->settings.plane == UNSET ? 0 : link->settings.plane;
	out->spare = link->spare;
	out->traffic_class = link->settings.traffic_class;
	if (plan_link_is_child(link))
		return child_identify(preflight, position, err);
	out->role = link->attach == ATTACH_RDMA ? ROLE_RDMA : ROLE_MOVED;
	out->rdma.moves = wants_rdma_moved(preflight, link);
	return link->settings.device_id ? identify_function(preflight, link, out, err)
					: identify_host_link(preflight, &link->settings, out, err);
}

/* What two rails must not have in common. */
static const char *port_of(const struct record_link *link, struct arena *arena)
{
	struct nic nic, pf;

	if (!link->function_id)
		return str_or(link->master, link->netdev.name);
	if (!nic_find(link->function_id, arena, &nic))
		return link->function_id;
	if (nic_find_pf(&nic, &pf))
		nic = pf;
	return str_or(nic_netdev(&nic, 0), nic.id);
}

static int check_rails_differ(struct preflight *preflight, struct error *err)
{
	const struct plan *plan = preflight->plan;
	const char **ports = arena_new(preflight->arena, const char *, plan->link_count);

	for (size_t i = 0; i < plan->link_count && plan->link_count > 1; i++) {
		if (plan->links[i].resolved)
			continue; /* the daemon has checked its own rails */
		ports[i] = port_of(&preflight->record->links[i], preflight->arena);
		for (size_t j = 0; j < i; j++) {
			if (str_eq(ports[i], ports[j]) && !plan->whole_pod)
				return error_set(err, -EINVAL,
						 "rails \"%s\" and \"%s\" are both on the PF %s",
						 str_or(plan->links[j].settings.rail, ""),
						 str_or(plan->links[i].settings.rail, ""),
						 ports[i]);
		}
	}
	return 0;
}

int preflight_identify(struct preflight *preflight, struct error *err)
{
	const size_t count = preflight->plan->link_count;

	preflight->sites = arena_new(preflight->arena, struct site, count);
	preflight->record->links = arena_new(preflight->arena, struct record_link, count);
	preflight->record->link_count = count;
	for (size_t i = 0; i < count; i++) {
		if (identify(preflight, i, err) < 0)
			return preflight_blame(&preflight->plan->links[i], err);
	}
	return check_rails_differ(preflight, err);
}
