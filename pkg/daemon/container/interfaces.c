#include "pkg/daemon/container/interfaces.h"

#include <errno.h>

#include "pkg/daemon/model/allocations/holdings.h"
#include "pkg/kernel/sysfs/sysfs.h"

/* What the journal shows of one pod. */
struct pod_links {
	bool any; /* so the pod does not use the host's network */
	struct strings resources;
};

static void note_links(struct container_devices *devices,
		       const struct attachment_summary *attachment, struct pod_links *pod)
{
	pod->any = true;
	for_each(name, attachment->resource_names.items, attachment->resource_names.count)
		strings_add(&devices->arena, &pod->resources, *name);
	for_each(link, attachment->links, attachment->link_count) {
		for_each(device, devices->items, devices->count) {
			if (!device->link && str_eq(link->function_id, device->member.id))
				device->link = link;
		}
	}
}

/* The snapshot may be older than another plugin's ADD. Listing the folder asks no firmware. */
static bool has_netdev_on_host(const struct function *function, const char *host_root)
{
	scoped(arena) struct arena arena = { 0 };
	const char *folder = arena_printf(&arena, "%s/%s/net", host_root, function->path);

	return sysfs_list(AT_FDCWD, folder, &arena).count;
}

/*
 * The journal knows nothing of other CNI plugins, nor of a pod on the host's network, so having no
 * link there is not proof enough.
 */
static bool is_unattached(const struct container_device *device, const struct pod_links *pod,
			  const char *host_root)
{
	const struct function *function = device->member.function;
	const struct pool_config *config = device->pool->config;
	const struct rdma_port *port = member_port(&device->member);

	if (device->link || !port || port->link_type != LINK_ETHER)
		return false;

	/* The members of a bond have one link between them. */
	if (!pool_is_exclusive(device->pool)) {
		const struct netdev *netdev = function_netdev(function, port->number);

		return strings_have(&pod->resources, config->resource_name) &&
		       !(netdev && netdev->master_stands_in);
	}
	return (pod->any || config->multus_networks.count) && !function->host_use &&
	       has_netdev_on_host(function, host_root);
}

void interfaces_note(struct container_devices *devices, const struct allocation *row,
		     const struct attachment_summaries *journal, const char *host_root)
{
	struct pod_links pod = { 0 };

	for_each(attachment, journal->items, journal->count) {
		if (attachment->finished && attachment_is_of_pod(attachment, row))
			note_links(devices, attachment, &pod);
	}
	for_each(device, devices->items, devices->count)
		device->unattached = is_unattached(device, &pod, host_root);
}

static int refuse(const struct container_device *device, const struct allocation *row,
		  bool others_attached, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const char *networks = strings_join(&arena, &device->pool->config->multus_networks, " or ");

	if (others_attached)
		error_set(err, -ENETDOWN,
			  "its network attaches one unit at a time; name it once for each unit in "
			  "the annotation k8s.v1.cni.cncf.io/networks, or name %s, and create the "
			  "pod again",
			  networks);
	else
		error_set(err, -ENETDOWN,
			  "name %s in the pod's annotation k8s.v1.cni.cncf.io/networks, and create "
			  "the pod again without hostNetwork",
			  networks);
	return error_wrap(err,
			  "pod %s/%s holds %s of %s, but has no interface on it, which RoCE needs",
			  row->pod_namespace, row->pod_name, device->member.id, row->resource);
}

int interfaces_require(const struct container_devices *devices, const struct allocation *row,
		       struct error *err)
{
	const struct container_device *lacking = NULL;
	bool others_attached = false;

	/* PodResources leaves out plain init containers, so their devices may stay unattached. */
	if (!row->pod_name || !row->needs_interfaces || !allocation_is_exclusive(row))
		return 0;
	for_each(device, devices->items, devices->count) {
		const struct pool_config *config = device->pool->config;

		if (!str_eq(config->resource_name, row->resource) || !config->multus_networks.count)
			continue;
		if (device->unattached && !lacking)
			lacking = device;
		others_attached |= !device->unattached;
	}
	return lacking ? refuse(lacking, row, others_attached, err) : 0;
}
