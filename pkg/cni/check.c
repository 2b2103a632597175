#include <errno.h>

#include "pkg/base/document.h"
#include "pkg/base/file.h"
#include "pkg/base/log.h"
#include "pkg/cni/call.h"
#include "pkg/cni/check_ports.h"
#include "pkg/cni/check_settings.h"
#include "pkg/cni/ipam/ipam.h"
#include "pkg/cni/ipam/lease.h"
#include "pkg/cni/nic/port.h"
#include "pkg/cni/own_ipam.h"
#include "pkg/cni/plan/delegation.h"
#include "pkg/kernel/netlink/link.h"

struct pod_view {
	struct netns *netns;
	struct links links;
	struct link_addresses addresses;
	struct lease promised; /* by prevResult */
};

static bool has_address(const struct pod_view *view, int link_index, const struct ip *ip)
{
	for (size_t i = 0; i < view->addresses.count; i++) {
		const struct link_address *address = &view->addresses.items[i];

		if (address->link_index == link_index && ip_eq(&address->ip, ip))
			return true;
	}
	return false;
}

static int check_promises(const struct pod_view *view, const struct link *link,
			  const json_t *interface, int position, struct error *err)
{
	struct hwaddr mac;

	if (!link->infiniband && hwaddr_parse(json_text_at(interface, "mac"), &mac) &&
	    !hwaddr_eq(&mac, &link->address))
		return error_set(err, -EINVAL, "%s has MAC %s, not %s", link->name,
				 hwaddr_text(&link->address).text, hwaddr_text(&mac).text);
	for (size_t i = 0; i < view->promised.address_count; i++) {
		const struct lease_address *address = &view->promised.addresses[i];

		if (address->interface == position && !has_address(view, link->index, &address->ip))
			return error_set(err, -EINVAL, "%s lacks the address %s", link->name,
					 ip_cidr(&address->ip).text);
	}
	return 0;
}

/* A router's address may have come after the result, and may have changed since. */
static int check_advertised(const struct pod_view *view, const struct record_link *saved,
			    struct error *err)
{
	const struct link *link = links_find(&view->links, saved->ifname);

	if (!saved->slaac)
		return 0;
	for_each(ip, saved->addresses, saved->address_count) {
		if (!has_address(view, link->index, ip))
			return error_set(err, -EINVAL, "%s lacks the advertised address %s",
					 link->name, ip_cidr(ip).text);
	}
	if (!saved->address_count)
		return error_set(err, -EINVAL, "%s has had no router advertisement yet",
				 link->name);
	return 0;
}

static int check_own_keys(struct call *call, const struct pod_view *view,
			  const struct record_link *saved)
{
	const struct rail_entry *entry = network_rail(&call->network, saved->rail, saved->plane);

	return check_settings(view->netns, links_find(&view->links, saved->ifname),
			      entry ? &entry->settings : &call->network.top, &call->error);
}

static int check_fabric(const struct pod_view *view, const struct record_link *saved,
			struct error *err)
{
	const struct link *link = links_find(&view->links, saved->ifname);
	bool has_addresses = false;

	if (!link->infiniband || link->carrier)
		return 0;
	for_each(address, view->addresses.items, view->addresses.count)
		has_addresses |= address->link_index == link->index && address->configured;

	scoped(fd) int port = port_open(saved, view->netns->fd);
	int fault = port_explain_no_carrier(port, link, err);

	error_wrap(err, "%s has no carrier", link->name);
	if (port_fault_is_fatal(saved, fault, has_addresses))
		return fault;
	log_warning("%s", err->text);
	return 0;
}

/* Later plugins may move IPAM's routes and change the MTU, so those are not compared. */
static int check_link(struct call *call, const struct pod_view *view, const char *ifname)
{
	const struct link *link = links_find(&view->links, ifname);
	const json_t *interface = NULL;
	size_t i = 0;

	if (!link || !link->up)
		return error_set(&call->error, -ENODEV, "%s is %s", ifname,
				 link ? "down" : "missing from the pod");
	json_array_foreach(document_get(call->request.prev_result, "interfaces"), i, interface) {
		if (str_eq(json_text_at(interface, "name"), ifname) &&
		    !str_empty(json_text_at(interface, "sandbox")) &&
		    check_promises(view, link, interface, (int)i, &call->error) < 0)
			return call->error.code;
	}
	return 0;
}

static int check_links(struct call *call, const struct record *record, bool recorded)
{
	scoped(netns) struct netns pod = { 0 };
	struct error *err = &call->error;
	struct pod_view view;

	if (netns_connect(&pod, call->request.netns, err) < 0)
		return call_fail(call, CNI_BAD_NETNS);
	view.netns = &pod;
	if (link_list(&pod.route, &call->arena, &view.links, err) < 0 ||
	    address_list(&pod.route, 0, &call->arena, &view.addresses, err) < 0)
		return call_fail(call, CNI_IO_FAILURE);
	if (lease_read(call->request.prev_result, &call->arena, &view.promised, err) < 0) {
		error_wrap(err, "prevResult");
		return call_fail(call, CNI_BAD_CONFIG);
	}
	if (!recorded && check_link(call, &view, record->ifname) < 0)
		return call_fail(call, CNI_CHECK_FAILED);
	for_each(link, record->links, record->link_count) {
		if ((link->master || link->netdev.name) &&
		    (check_link(call, &view, link->ifname) < 0 ||
		     check_fabric(&view, link, err) < 0 || check_advertised(&view, link, err) < 0 ||
		     check_own_keys(call, &view, link) < 0))
			return call_fail(call, CNI_CHECK_FAILED);
	}
	return 0;
}

static int check_leases(struct call *call, const struct record *record)
{
	scoped(json) json_t *additions =
		must(json_pack("{so*}", "prevResult",
			       check_result_for_ipam(call->request.prev_result, &call->network)));
	scoped(ipam) struct ipam ipam = {
		.verb = "CHECK",
		.container_id = record->container_id,
		.netns = call->request.netns,
		.cni_path = call->request.cni_path,
		.additions = additions,
	};

	ipam_start(&ipam, record->leases, record->lease_count);

	const struct ipam_call *failed = ipam_finish(&ipam);

	if (!failed)
		return 0;
	call->error = failed->error;
	error_wrap(&call->error, "%s", failed->lease->ifname);
	return call_fail(call, failed->refusal > 0 ? failed->refusal : CNI_IPAM_FAILED);
}

int verb_check(struct call *call)
{
	struct record record;

	if (call_read_network(call) < 0)
		return call->error.code;
	call_name_attachment(call);

	const enum attach attach = call->network.attach;
	int rc = journal_read(JOURNAL_DIR, call->key, &call->arena, &record, &call->error);

	if (rc < 0 && rc != -ENOENT && rc != -ENOTDIR)
		return call_fail(call, CNI_IO_FAILURE);
	if (rc < 0 && (attach == ATTACH_POD || attach == ATTACH_RDMA))
		return 0;
	if (rc < 0 ? call->request.persona == PERSONA_OWN : record.state != RECORD_ATTACHED) {
		error_set(&call->error, -ENOENT, "%s is not attached to this container",
			  call->request.ifname);
		return call_fail(call, CNI_UNKNOWN_CONTAINER);
	}
	if (rc < 0) { /* the plugin that we replace attached it */
		record = call_new_record(call);
		plan_leases_of_config(&call->request, &call->network, &call->arena, &record);
	}
	if (check_links(call, &record, rc == 0) < 0 || check_ports(call, &record) < 0 ||
	    own_ipam_check(call, &record) < 0)
		return call->error.code;

	/* A pool's addresses are not in prevResult, and its config may be older than CHECK. */
	return attach == ATTACH_POD ? 0 : check_leases(call, &record);
}
