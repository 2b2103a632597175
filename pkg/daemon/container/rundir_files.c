#include "pkg/daemon/container/rundir_files.h"

#include <sys/socket.h>

#include "pkg/base/json.h"
#include "pkg/common/gid.h"
#include "pkg/daemon/container/variables.h"
#include "pkg/kernel/sysfs/sysfs.h"

struct description {
	const struct node_source *source;
	json_t *root; /* of devices.json */
	struct container_port *ports;
	size_t port_count;
};

void drop_rundir_files(struct rundir_files *files)
{
	drop_text(&files->devices_json);
	drop_text(&files->env);
	drop_text(&files->nccl_conf);
}

static const char *gpu_of(const struct container_device *device)
{
	const struct rail *rail = device->member.rail;

	if (device->gpu)
		return device->gpu;
	return rail && rail->gpu_count ? rail->gpus[0]->pci_address : NULL;
}

/* Outside a gpu pool nothing was aligned, but "gpu" must still not pass a guess off as fact. */
static void put_alignment(json_t *entry, const struct container_device *device)
{
	const struct rail *rail = device->member.rail;
	const char *note = device->misaligned;

	if (!device->bound)
		note = rail && rail->gpu_count ? rail_guess(rail, rail->gpus[0]) : NULL;
	if (device->bound || note)
		json_object_set_new(entry, "aligned", json_boolean(!note));
	json_put_text(entry, "note", note);
}

static struct ip preferred_address(const struct attached_link *link)
{
	for_each(address, link->addresses, link->address_count) {
		if (address->family == AF_INET)
			return *address;
	}
	return link->address_count ? link->addresses[0] : (struct ip){ 0 };
}

/*
 * The host does not see the table of a device that has moved, nor a pod's GIDs under some drivers.
 */
static int find_gid(const struct node_source *source, const struct container_port *port)
{
	scoped(fd) int dir = sysfs_openf(AT_FDCWD, "%s/sys/class/infiniband/%s/ports/%d",
					 source->host_root, port->device, port->number);

	return dir < 0 ? -1 : gid_index_of(dir, &port->address);
}

static void add_port(struct description *description, const struct container_device *device,
		     const struct rdma_port *rdma_port, json_t *entry)
{
	const struct attached_link *link = device->link;
	const struct plane *plane = device->member.plane;
	struct container_port port = {
		.device = function_verbs_device(device->member.function)->name,
		.number = rdma_port->number,
		.has_plane = plane_is_told(plane),
		.rail = plane ? plane->rail->place : 0,
		.plane = plane ? plane->number : 0,
		.roce = rdma_port->link_type == LINK_ETHER,
		.shared = !pool_is_exclusive(device->pool),
		.attached = link,
		.unattached = device->unattached,
		.storage = device->pool->config->purpose == PURPOSE_STORAGE,
		.unrouted = link && link->unrouted,
		.address = link ? preferred_address(link) : (struct ip){ 0 },
		.gid_index = -1,
		.traffic_class = link ? link->traffic_class : -1,
	};

	if (port.roce && port.address.family)
		port.gid_index = find_gid(description->source, &port);
	/* A link is on one port, and the journal names only its function. */
	if (port.gid_index < 0 && rdma_port != member_port(&device->member)) {
		port.attached = false;
		port.unattached |= link && port.roce && !port.shared;
		port.address = (struct ip){ 0 };
	}
	if (port.address.family)
		json_put_text(entry, "address", ip_text(&port.address).text);
	if (port.gid_index >= 0)
		json_put_int(entry, "gidIndex", port.gid_index);
	*arena_push(description->source->arena, description->ports, description->port_count) = port;
}

static void describe(struct description *description, const struct container_device *device,
		     const struct rdma_port *port)
{
	const struct function *function = device->member.function;
	const struct rdma_device *rdma = function_verbs_device(function);
	const struct netdev *netdev = function_netdev(function, port ? port->number : 1);
	const char *ifname = netdev ? netdev->name : NULL;
	json_t *entry = json_append_object(description->root, "devices");

	json_put_text(entry, "resourceName", device->pool->config->resource_name);
	if (device->pool->config->purpose == PURPOSE_STORAGE)
		json_put_text(entry, "purpose", "storage");
	json_put_text(entry, "rail", device->member.rail ? device->member.rail->name : NULL);
	if (plane_is_told(device->member.plane))
		json_put_int(entry, "plane", device->member.plane->number);
	json_put_text(entry, "rdmaDevice", rdma ? rdma->name : NULL);
	json_put_int(entry, "port", port ? port->number : 1);
	json_put_text(entry, "linkType",
		      link_type_name(port ? port->link_type : function->link_type));
	json_put_text(entry, "uverbs", node_uverbs(description->source, function));
	json_put_text(entry, "netdev", device->link ? device->link->ifname : ifname);
	if (device->unattached && pool_is_exclusive(device->pool))
		json_object_set_new(entry, "attached", json_false());
	json_put_text(entry, "pciAddress", function->pci_address);
	if (function->numa_node >= 0)
		json_put_int(entry, "numaNode", function->numa_node);
	json_put_text(entry, "gpu", gpu_of(device));
	put_alignment(entry, device);
	if (device->link && device->link->traffic_class >= 0)
		json_put_int(entry, "trafficClass", device->link->traffic_class);
	if (port)
		add_port(description, device, port, entry);
}

static void add_device(struct description *description, const struct container_device *device)
{
	const struct rdma_device *rdma = function_verbs_device(device->member.function);
	const struct rdma_port *main_port = member_port(&device->member);

	describe(description, device, main_port);
	for (size_t i = 0; main_port && i < rdma->port_count; i++) {
		const struct rdma_port *port = &rdma->ports[i];

		if (port != main_port && port->link_type == main_port->link_type)
			describe(description, device, port);
	}
}

void rundir_files_render(const struct node_source *source, const struct container_devices *devices,
			 struct rundir_files *out)
{
	scoped(json) json_t *root =
		must(json_pack("{s:i, s:[]}", "version", DEVICES_JSON_VERSION, "devices"));
	struct description description = { .source = source, .root = root };

	for (size_t i = 0; i < devices->count; i++)
		add_device(&description, &devices->items[i]);
	json_render(root, JSON_INDENT(2), &out->devices_json);
	variables_render(description.ports, description.port_count, &out->env, &out->nccl_conf);
}
