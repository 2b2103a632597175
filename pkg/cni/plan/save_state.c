#include <errno.h>

#include "pkg/base/log.h"
#include "pkg/cni/nic/host_setup.h"
#include "pkg/cni/nic/netdev.h"
#include "pkg/cni/nic/rdma.h"
#include "pkg/cni/plan/addresses.h"
#include "pkg/cni/plan/child.h"
#include "pkg/cni/plan/representor.h"
#include "pkg/cni/plan/vf.h"
#include "pkg/kernel/netlink/altname.h"
#include "pkg/kernel/netlink/route.h"

static int save_master(const struct subject *subject, struct error *err)
{
	const int index = subject->site->link.master_index;
	struct link master;

	if (!index)
		return 0;
	if (link_get_by_index(&subject->preflight->host->route, index, &master, err) < 0)
		return err->code;
	subject->saved->netdev.master = arena_strdup(subject->preflight->arena, master.name);
	return 0;
}

static int save_host_setup(const struct subject *subject, const struct nic *nic, struct error *err)
{
	const struct preflight *preflight = subject->preflight;
	struct saved_netdev *saved = &subject->saved->netdev;
	struct nic pf;

	if (save_master(subject, err) < 0 ||
	    host_setup_save(&preflight->host->route, preflight->journal_dir, &subject->site->link,
			    nic && nic_find_pf(nic, &pf), preflight->arena, saved, err) < 0)
		return err->code;
	for_each(replay, saved->replays.items, saved->replays.count) {
		if (replay_stage(replay) != REPLAY_ADDRESS)
			continue;

		const struct link_address address = address_read(replay->message);

		if (address.configured)
			*arena_push(preflight->arena, saved->ips, saved->ip_count) = address.ip;
	}
	return 0;
}

static int save_netdev(const struct subject *subject, const struct nic *nic, struct error *err)
{
	struct netlink *route = &subject->preflight->host->route;
	struct arena *arena = subject->preflight->arena;
	struct link *link = &subject->site->link;
	int rc = nic ? netdev_of(route, nic, subject->saved->rdma.port, 0, link, err)
		     : link_get(route, subject->saved->netdev.name, link, err);

	if (rc == -ENODEV && nic && !subject->saved->driver)
		return error_set(err, -EBUSY, "%s has no driver", nic->id);
	if (rc == -ENODEV)
		return error_set(err, -EBUSY, "%s; it may still be in another pod", err->text);
	if (rc < 0)
		return rc;
	subject->saved->netdev = (struct saved_netdev){
		.name = arena_strdup(arena, link->name),
		.alias = arena_strdup(arena, link->alias),
		.altnames = arena_new(arena, struct strings, 1),
		.address = link->address,
		.broadcast = link->broadcast,
		.mtu = link->mtu,
		.group = record_is_mark(link->group) ? 0 : link->group,
		.up = link->up,
		.is_virtual = link_is_virtual(link),
	};
	if (altnames_get(route, link->index, arena, subject->saved->netdev.altnames, err) < 0 ||
	    tunables_read(route, link->index, arena, &subject->saved->netdev.tunables, err) < 0)
		return err->code;
	return save_host_setup(subject, nic, err);
}

static int save_quality_of_service(const struct subject *subject, struct error *err)
{
	struct saved_rdma *rdma = &subject->saved->rdma;
	int rc = 0;

	if (subject->settings->traffic_class != UNSET) {
		rc = rdma_class_get(rdma->name, rdma->port, &rdma->traffic_class, err);
		rdma->sets_class = rc == 0;
	}
	if (subject->settings->rdma_cm_tos != UNSET && (rc == 0 || rc == -ENOENT)) {
		rc = rdma_tos_get(rdma->name, rdma->port, &rdma->tos, err);
		rdma->sets_tos = rc == 0;
	}
	return rc == -ENOENT ? 0 : rc;
}

static int inspect_rdma(const struct subject *subject, const struct nic *nic, struct error *err)
{
	const bool demanded = plan_link_demands_rdma_move(subject->link);
	struct saved_rdma *rdma = &subject->saved->rdma;

	rdma->name = nic ? nic_rdma(nic) : NULL;
	if (demanded && !nic_rdma_mode_is_exclusive())
		return error_set(err, -EINVAL,
				 "an RDMA device can move into a pod only in exclusive mode; boot "
				 "with ib_core.netns_mode=0, or do without \"rdma\" and "
				 "\"rdmaIsolation\"");

	/* A sub-device holds a reference to its parent, for which a move would wait forever. */
	const char *subdevice = rdma->name && rdma->moves ? nic_rdma_subdevice(nic) : NULL;

	if (subdevice)
		return error_set(err, -EINVAL,
				 "%s cannot move into a pod while it has the sub-device %s; use a "
				 "VF, or run `rdma dev delete %s`",
				 rdma->name, subdevice, subdevice);
	if (rdma->name)
		return save_quality_of_service(subject, err);
	if (rdma->moves && nic && nic_rdma_anywhere(nic))
		return error_set(err, -EBUSY, "the RDMA device of %s is still in another pod",
				 nic->id);
	if (demanded)
		return error_set(err, -ENODEV, "%s has no RDMA device",
				 nic ? nic->id : subject->site->link.name);
	return 0;
}

static int inspect_function(const struct subject *subject, struct error *err)
{
	const struct unit_device *resolved = subject->link->resolved;
	struct record_link *saved = subject->saved;
	const struct link *link = &subject->site->link;
	struct nic found;
	const struct nic *nic =
		nic_find(saved->function_id, subject->preflight->arena, &found) ? &found : NULL;

	saved->rdma.port = resolved && resolved->port ? resolved->port : 1;
	saved->driver = nic ? nic_driver(nic) : NULL;
	if (saved->role == ROLE_RDMA)
		return inspect_rdma(subject, nic, err);

	const bool has_netdev = !nic_driver_is_userspace(saved->driver);

	if ((has_netdev && save_netdev(subject, nic, err) < 0) ||
	    representor_inspect(subject, nic, err) < 0 || vf_inspect(subject, nic, err) < 0)
		return err->code;
	if (!has_netdev)
		return 0;
	if (link->infiniband && !subject->settings->guid &&
	    !guid_is_assigned(hwaddr_guid(&link->address)))
		return error_set(err, -EINVAL,
				 "%s has no GUID; list its PF under \"rails\" in the daemon's "
				 "config, or give the network a GUID",
				 link->name);
	return inspect_rdma(subject, nic, err);
}

static int check_names_are_free(struct preflight *preflight, struct error *err)
{
	struct links in_pod;

	if (link_list(&preflight->pod->route, preflight->arena, &in_pod, err) < 0)
		return err->code;
	for (size_t i = 0; i < preflight->record->link_count; i++) {
		const struct record_link *link = &preflight->record->links[i];

		if (link->role != ROLE_RDMA && links_find(&in_pod, link->ifname))
			return error_set(err, -EEXIST, "the pod already has an interface named %s",
					 link->ifname);
	}
	return 0;
}

int preflight_save_state(struct preflight *preflight, struct error *err)
{
	if (check_names_are_free(preflight, err) < 0)
		return err->code;
	for (size_t i = 0; i < preflight->plan->link_count; i++) {
		const struct subject subject = subject_at(preflight, i);
		const struct plan_link *link = subject.link;

		if (plan_link_is_child(link) ? child_inspect(preflight, i, err) < 0
					     : inspect_function(&subject, err) < 0)
			return preflight_blame(link, err);
		if (addresses_inspect(preflight, i, err) < 0)
			return preflight_blame(link, err);
		subject.saved->needs_fabric =
			subject.site->link.infiniband && plan_link_needs_fabric(link);
		if (link->settings.pkey && subject.site->link.ethernet)
			log_warning("%s: \"pkey\" does not apply to Ethernet, and is ignored",
				    link->ifname);
	}
	return 0;
}
