#include <errno.h>
#include <stdio.h>

#include "pkg/base/log.h"
#include "pkg/cni/apply/apply.h"
#include "pkg/cni/apply/function.h"
#include "pkg/cni/nic/host_setup.h"
#include "pkg/cni/nic/netdev.h"

/* One link's share of the work. */
struct job {
	const struct preflight *preflight;
	size_t position;
	const struct plan_link *link;
	const struct record_link *saved;
	struct site *site;
	uint32_t mark;
	char interim_name[LINK_NAME_SIZE]; /* for a link that cannot have its own at once */
};

static struct job job_at(const struct preflight *preflight, size_t position)
{
	struct job job = {
		.preflight = preflight,
		.position = position,
		.link = &preflight->plan->links[position],
		.saved = &preflight->record->links[position],
		.site = &preflight->sites[position],
		.mark = record_link_mark(preflight->record->key, position),
	};

	snprintf(job.interim_name, sizeof(job.interim_name), "new%08x", job.mark);
	return job;
}

static void queue_move(const struct job *job, const struct link *link, struct netlink_batch *batch)
{
	const struct link_change move = { .netns_fd = &job->preflight->pod->fd,
					  .name = job->link->ifname };

	netlink_batch_add(batch, link_change_message(link->index, &move), 0,
			  "cannot move %s into the pod as %s", link->name, job->link->ifname);
}

/* The alias keeps the host's name with the link, in case the record is ever lost. */
static void queue_mark(const struct job *job, struct netlink_batch *batch)
{
	const struct link_change mark = { .group = &job->mark, .alias = job->saved->netdev.name };

	netlink_batch_add(batch, link_change_message(job->site->link.index, &mark), 0,
			  "cannot mark %s", job->site->link.name);
}

static struct link_child child_of(const struct job *job)
{
	const struct link_settings *settings = &job->link->settings;

	return (struct link_child){
		.name = job->interim_name,
		.parent_index = job->site->link.index,
		.group = record_child_mark(job->preflight->record->key),
		.address = settings->mac,
		.mode = job->site->child_mode,
		.pkey = settings->pkey ? settings->pkey : job->site->link.pkey,
		.broadcast_queue = settings->broadcast_queue,
	};
}

/* Older kernels look for the name beside the parent too. Renaming later costs a grace period. */
static void queue_ethernet_child(const struct job *job, struct netlink_batch *batch)
{
	const bool ipvlan = job->saved->role == ROLE_IPVLAN;
	struct link_child child = child_of(job);

	if (!job->site->name_taken_on_host)
		child.name = job->link->ifname;
	child.netns_fd = &job->preflight->pod->fd;
	child.mtu = job->link->settings.mtu;
	netlink_batch_add(batch,
			  ipvlan ? link_ipvlan_message(&child) : link_macvlan_message(&child), 0,
			  "cannot create the %s %s on %s", ipvlan ? "ipvlan" : "macvlan",
			  job->link->ifname, job->site->link.name);
}

/* On mlx5 a child receives through its parent's queues. Other pods share it, so it stays up. */
static int raise_parent(struct netlink *route, const struct link *parent, struct error *err)
{
	if (parent->up)
		return 0;
	if (link_set_up(route, parent->index, err) < 0)
		return error_wrap(err, "master %s is down", parent->name);
	log_info("set %s up, because its IPoIB children receive through it", parent->name);
	return 0;
}

/* The IPoIB driver can only create a child beside its parent. */
static int create_ipoib(const struct job *job, struct netlink_batch *batch, struct error *err)
{
	struct netlink *route = &job->preflight->host->route;
	const struct link_child child = child_of(job);
	struct link created;

	if (raise_parent(route, &job->site->link, err) < 0)
		return err->code;
	if (netlink_send(route, link_ipoib_message(&child), err) < 0 ||
	    link_get(route, child.name, &created, err) < 0)
		return error_wrap(err, "cannot create an IPoIB child of %s", job->site->link.name);
	queue_move(job, &created, batch);
	return 0;
}

/* The kernel's name, such as ib0, is given up at once, because another link may want it. */
static int mark_in_pod(const struct job *job, struct error *err)
{
	const struct link_change mark = { .group = &job->mark,
					  .alias = job->saved->netdev.name,
					  .name = job->interim_name };

	if (netlink_send(&job->preflight->pod->route,
			 link_change_message(job->site->link.index, &mark), err) < 0)
		return error_wrap(err, "cannot mark %s", job->site->link.name);
	return 0;
}

static int queue_link(const struct job *job, struct netlink_batch *on_host,
		      struct netlink_batch *in_pod, struct error *err)
{
	if (job->saved->role == ROLE_IPOIB)
		return create_ipoib(job, on_host, err);
	if (record_link_is_ethernet_child(job->saved)) {
		queue_ethernet_child(job, job->link->settings.link_in_container ? in_pod : on_host);
		return 0;
	}
	if (apply_function(job->preflight, job->position, err) < 0)
		return err->code;
	if (job->site->made_in_pod)
		return mark_in_pod(job, err);
	if (job->site->link.index) {
		queue_mark(job, on_host);
		queue_move(job, &job->site->link, on_host);
	}
	return 0;
}

static int set_mtu(const struct job *job, struct link *link, struct error *err)
{
	const int asked = job->link->settings.mtu;
	const int mtu = asked ? asked : job->site->inherited_mtu;

	if (!mtu || mtu == link->mtu)
		return 0;
	if (link_set_mtu(&job->preflight->pod->route, link->index, mtu, err) == 0) {
		link->mtu = mtu;
		return 0;
	}

	/* sriov-cni never applied "mtu", so networks that work may have one that cannot. */
	if (asked && job->link->network->persona != PERSONA_SRIOV)
		return err->code;
	log_warning("%s: %s", job->link->ifname, err->text);
	return 0;
}

static int settle_link(const struct job *job, const struct links *all, struct link *out,
		       struct error *err)
{
	struct netlink *route = &job->preflight->pod->route;
	const struct hwaddr *mac = &job->link->settings.mac;
	const struct link_change rename = { .name = job->link->ifname };
	const struct link *interim = links_find(all, job->interim_name);
	const struct link *link = interim ? interim : links_find(all, job->link->ifname);

	if (!link)
		return error_set(err, -ENODEV, "the link did not arrive in the pod");
	*out = *link;
	if (interim && netlink_send(route, link_change_message(link->index, &rename), err) < 0)
		return error_wrap(err, "cannot name the link");
	if (mac->len && !hwaddr_eq(mac, &link->address)) {
		if (netdev_set_mac(route, link->index, mac, job->site->pf_index, err) < 0)
			return err->code;
		out->address = *mac;
	}
	return set_mtu(job, out, err);
}

int apply_links(struct apply *apply, struct error *err)
{
	const struct preflight *preflight = apply->preflight;
	const size_t count = preflight->plan->link_count;
	scoped(netlink_batch) struct netlink_batch on_host = { 0 };
	scoped(netlink_batch) struct netlink_batch in_pod = { 0 };
	struct links all;

	for (size_t i = 0; i < count; i++) {
		const struct job job = job_at(preflight, i);

		if (queue_link(&job, &on_host, &in_pod, err) < 0)
			return preflight_blame(job.link, err);
	}
	if (netlink_batch_send(&preflight->host->route, &on_host, err) < 0 ||
	    netlink_batch_send(&preflight->pod->route, &in_pod, err) < 0 ||
	    link_list(&preflight->pod->route, preflight->arena, &all, err) < 0)
		return err->code;
	for (size_t i = 0; i < count; i++) {
		const struct job job = job_at(preflight, i);

		host_setup_keep_shared(&preflight->host->route, preflight->journal_dir,
				       &job.saved->netdev);
		if (job.site->link.index && settle_link(&job, &all, &apply->in_pod[i], err) < 0)
			return preflight_blame(job.link, err);
	}
	return 0;
}
