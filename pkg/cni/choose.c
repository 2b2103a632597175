/* Decides whose word the plan rests on: the config's, the daemon's or the kubelet's. */
#include <errno.h>

#include "pkg/base/document.h"
#include "pkg/base/log.h"
#include "pkg/cni/call.h"
#include "pkg/cni/client/client.h"
#include "pkg/cni/nic/nic.h"
#include "pkg/cni/units.h"
#include "pkg/kernel/netlink/link.h"

/* A pod's own deviceID can only fill a gap, and only with a device that is the pod's. */
static int admit_requested_device(struct call *call)
{
	struct network *network = &call->network;
	const char *id = network->runtime_config.device_id;

	if (!id || plan_has_selector(network) || plan_device_id(network))
		return 0;
	id = str_or(nic_id_parse(id, &call->arena), id);
	if (client_check_allocated(network, &call->request.pod, id, &call->error) < 0)
		return call->error.code;
	network->top.device_id = id;
	for (size_t i = 0; i < network->rail_count; i++) {
		if (!network->rails[i].names_device)
			network->rails[i].settings.device_id = id;
	}
	return 0;
}

static const struct record *own_main_record(struct call *call)
{
	const struct request *request = &call->request;
	const char *key = record_key(&call->arena, request->container_id, request->ifname, false);
	struct record *record = arena_new(&call->arena, struct record, 1);
	struct error ignored;

	return journal_read(JOURNAL_DIR, key, &call->arena, record, &ignored) == 0 ? record : NULL;
}

static const char *vf_with_admin_mac(struct call *call, const struct hwaddr *mac)
{
	struct strings netdevs;
	struct error ignored;

	dir_list(AT_FDCWD, "/sys/class/net", &call->arena, &netdevs);
	for (size_t i = 0; i < netdevs.count; i++) {
		struct nic pf, vf;
		struct link link;

		if (!nic_find_by_netdev(netdevs.items[i], &call->arena, &pf) ||
		    !nic_is_sriov_pf(&pf) ||
		    link_get(&call->host.route, netdevs.items[i], &link, &ignored) < 0)
			continue;
		for (int index = 0; nic_find_vf(&pf, index, &vf); index++) {
			struct vf_settings settings = { 0 };

			if (vf_get(&call->host.route, link.index, index, &settings, &ignored) ==
				    0 &&
			    hwaddr_eq(&settings.mac, mac))
				return vf.id;
		}
	}
	return NULL;
}

/* Returns 1 if the plugin before this one was us, and has moved the RDMA device already. */
static int complete_rdma_network(struct call *call)
{
	struct link_settings *settings = &call->network.top;
	const struct record *main = own_main_record(call);
	const json_t *interfaces = document_get(call->request.prev_result, "interfaces");
	struct hwaddr mac;

	if (!call->request.prev_result)
		return error_set(&call->error, -EINVAL,
				 "rdma needs a prevResult: chain it after the plugin that attaches "
				 "the device");
	if (main && main->link_count && main->links[0].rdma.moves) {
		if (settings->traffic_class != UNSET || settings->rdma_cm_tos != UNSET ||
		    call->network.runtime_config.rdma_name)
			log_warning("%s: the plugin before rdma has moved the RDMA device, so "
				    "rdma's \"rdmaQoS\" and \"rdmaDeviceName\" are not applied",
				    call->request.ifname);
		return 1;
	}
	if (!settings->device_id && main && main->link_count && main->links[0].role == ROLE_MOVED)
		settings->device_id = main->links[0].function_id;
	if (!settings->device_id && json_array_size(interfaces) == 1 &&
	    hwaddr_parse(json_text_at(json_array_get(interfaces, 0), "mac"), &mac))
		settings->device_id = vf_with_admin_mac(call, &mac);
	return 0;
}

static const char *pf_netdev_of(const char *device_id, struct arena *arena)
{
	struct nic vf, pf;

	return nic_find(device_id, arena, &vf) && nic_find_pf(&vf, &pf) ? nic_netdev(&pf, 0) : NULL;
}

static int plan_network(struct call *call, struct answer *answer, struct plan *out)
{
	const struct network *network = &call->network;
	const char *id = plan_device_id(network);
	struct arena *arena = &call->arena;
	struct error *err = &call->error;
	struct error unasked = { 0 };

	if (plan_wants_daemon(network)) {
		const char *unit_id = str_or(nic_id_parse(id, arena), id);

		if (client_resolve_units(network, &call->request.pod, unit_id, arena, answer,
					 &unasked) == 0) {
			if (units_choose(&call->request, network, unit_id, arena, answer, err) < 0)
				return err->code;
			return plan_from_answer(&call->request, network, answer, arena, out, err);
		}
		if (plan_needs_other_units(network) ||
		    (unasked.code != -ECONNREFUSED && network->resource_name)) {
			*err = unasked;
			return err->code;
		}
	}

	int rc = plan_from_config(&call->request, network,
				  network->rail_count ? pf_netdev_of(id, arena) : NULL, arena, out,
				  err);

	if (rc == -ENODATA && unasked.code)
		*err = unasked;
	else if (rc == 0 && unasked.code && network->resource_name)
		log_warning("going by the config alone: %s", unasked.text);
	return rc < 0 ? err->code : 0;
}

int call_plan(struct call *call, struct answer *answer, struct plan *out)
{
	const struct network *network = &call->network;
	int rc = 0;

	if (network->attach == ATTACH_POD) {
		if (client_resolve_pod(network, &call->request.pod, &call->arena, answer,
				       &call->error) < 0 ||
		    plan_whole_pod(answer, &call->arena, out, &call->error) < 0)
			return call_refuse(call);
		return 0;
	}
	if (network_check_isolation_keys(network, &call->error) < 0 ||
	    client_check_namespace(network, &call->request.pod, &call->error) < 0)
		return call_refuse(call);
	if (call_open_host(call) < 0)
		return call->error.code;
	rc = admit_requested_device(call);
	if (rc == 0 && network->attach == ATTACH_RDMA)
		rc = complete_rdma_network(call);
	if (rc == 0)
		rc = plan_network(call, answer, out);
	return rc < 0 ? call_refuse(call) : 0;
}
