#include "pkg/daemon/container/variables.h"

#include <string.h>
#include <sys/socket.h>

/* What needs no quoting in a shell, and is no separator to NCCL, UCX or NVSHMEM. */
#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.+@-"

enum { UCX_DEFAULT_RNDV_RAILS = 2, NCCL_MAX_DEVICES = 32 };

/*
 * NCCL reads the file that NCCL_CONF_FILE names in place of ~/.nccl.conf, and lets no file override
 * the environment. So the user's own file is exported first, or our defaults would hide it.
 */
static const char load_users_file[] =
	"# Your own NCCL config file comes first.\n"
	"rdma_file=${NCCL_CONF_FILE-}\n"
	"case $rdma_file in '' | " RUN_RDMA "/" NCCL_CONF
	") rdma_file=${HOME-}/.nccl.conf ;; esac\n"
	"if [ -f \"$rdma_file\" ] && [ -r \"$rdma_file\" ]; then\n"
	"\twhile IFS= read -r rdma_line || [ -n \"$rdma_line\" ]; do\n"
	"\t\tcase ${rdma_line%%=*} in\n"
	"\t\t\"$rdma_line\" | *[!A-Za-z0-9_]*) ;;\n"
	"\t\tNCCL_*) eval \"[ -n \\\"\\${${rdma_line%%=*}+set}\\\" ]\" || export \"$rdma_line\" "
	";;\n"
	"\t\tesac\n"
	"\tdone <\"$rdma_file\"\n"
	"fi\n"
	"unset rdma_file rdma_line\n";

struct ports {
	struct container_port *items;
	size_t count;
};

struct output {
	struct arena *arena;
	struct text *env;
	struct text *nccl_conf;
};

/* A variable that the pod has set, even to nothing, keeps its value. */
static void set_default(const struct output *out, const char *name, const char *value)
{
	text_printf(out->env, "export %s=\"${%s-%s}\"\n", name, name, value);
	if (str_after(name, "NCCL_"))
		text_printf(out->nccl_conf, "%s=%s\n", name, value);
}

/* NVSHMEM has NCCL's code for choosing a GID, and the same settings under its own prefix. */
static void set_for_nccl_and_nvshmem(const struct output *out, const char *setting,
				     const char *value)
{
	set_default(out, arena_printf(out->arena, "NCCL_IB_%s", setting), value);
	set_default(out, arena_printf(out->arena, "NVSHMEM_IB_%s", setting), value);
}

/* UCX does not start with both an index and subnets, so each yields to the pod's other one. */
static void set_ucx_gid(const struct output *out, const char *name, const char *value,
			const char *rival)
{
	text_printf(out->env, "[ -n \"${%s+set}\" ] || ", rival);
	set_default(out, name, value);
}

static const char *decimal(const struct output *out, size_t number)
{
	return arena_printf(out->arena, "%zu", number);
}

/* Whether the libraries' own search could find someone else's GID in place of the pod's. */
static bool needs_steering(const struct container_port *items, size_t count)
{
	for_each(port, items, count) {
		if (port->shared && !port->storage && port->gid_index >= 0)
			return true;
	}
	return false;
}

/* No setting that picks the pod's GID can work on a shared port where the pod has none. */
static const char *reason_to_leave_out(const struct container_port *port, bool steered)
{
	if (port->storage)
		return "it is for storage";
	if (port->unattached || (steered && port->roce && port->shared && !port->attached))
		return "this pod has no link on it";
	return NULL;
}

static struct ports usable_ports(const struct output *out, const struct container_port *items,
				 size_t count, bool *left_out)
{
	const bool steered = needs_steering(items, count);
	struct ports usable = { 0 };

	for_each(port, items, count) {
		const char *reason = reason_to_leave_out(port, steered);

		*left_out |= reason != NULL;
		if (port->device[strspn(port->device, PLAIN_CHARACTERS)])
			continue;
		if (reason)
			text_printf(out->env, "# %s:%d is left out: %s.\n", port->device,
				    port->number, reason);
		else
			*arena_push(out->arena, usable.items, usable.count) = *port;
	}
	return usable;
}

/* A missing or empty list means every device. UCX's limits TCP too, so it gets the pod's link. */
static void write_no_devices(const struct output *out)
{
	set_default(out, "NCCL_IB_HCA", "=none");
	set_default(out, "UCX_NET_DEVICES", "eth0");
	set_default(out, "NVSHMEM_HCA_LIST", "none");
}

/* NVSHMEM passes over a device whose name lacks a prefix, and udev may have renamed them. */
static const char *common_prefix(const struct ports *ports, struct arena *arena)
{
	const char *first = ports->items[0].device;
	size_t len = strcspn(first, "_");

	for_each(port, ports->items, ports->count) {
		while (strncmp(first, port->device, len) != 0)
			len--;
	}
	return arena_printf(arena, "%.*s", (int)len, first);
}

/* How many earlier ports are on the same plane of the same rail. */
static size_t rank_in_plane(const struct ports *ports, const struct container_port *port)
{
	size_t rank = 0;

	for (const struct container_port *other = ports->items; other < port; other++)
		rank += port->has_plane && other->has_plane && other->rail == port->rail &&
			other->plane == port->plane;
	return rank;
}

/* NCCL reads 32 entries and no more, so every plane has one before any has two. */
static const char *nccl_list(const struct output *out, const struct ports *ports)
{
	struct strings entries = { 0 };

	for (size_t rank = 0; entries.count < ports->count; rank++) {
		for_each(port, ports->items, ports->count) {
			if (rank_in_plane(ports, port) != rank)
				continue;

			/* Before 2.30.7, NCCL passes over what follows the port. */
			const char *place = port->has_plane ? arena_printf(out->arena, ":%d:%d",
									   port->rail, port->plane)
							    : "";

			strings_add(out->arena, &entries,
				    arena_printf(out->arena, "%s:%d%s", port->device, port->number,
						 place));
		}
	}
	if (entries.count > NCCL_MAX_DEVICES)
		text_printf(out->env, "# NCCL uses only the first %d of these %zu ports.\n",
			    NCCL_MAX_DEVICES, entries.count);

	/* Without '=', NCCL takes each name for a prefix. */
	return arena_printf(out->arena, "=%s", strings_join(out->arena, &entries, ","));
}

static void write_lists(const struct output *out, const struct ports *ports)
{
	struct strings names = { 0 };

	for_each(port, ports->items, ports->count)
		strings_add(out->arena, &names,
			    arena_printf(out->arena, "%s:%d", port->device, port->number));

	const char *list = strings_join(out->arena, &names, ",");

	set_default(out, "NCCL_IB_HCA", nccl_list(out, ports));
	set_default(out, "UCX_NET_DEVICES", list);
	if (ports->count > UCX_DEFAULT_RNDV_RAILS)
		set_default(out, "UCX_MAX_RNDV_RAILS", decimal(out, ports->count));
	set_default(out, "NVSHMEM_HCA_LIST", list);
	set_default(out, "NVSHMEM_ENABLE_NIC_PE_MAPPING", "1");
	set_default(out, "NVSHMEM_HCA_PREFIX", common_prefix(ports, out->arena));
}

static void write_traffic_class(const struct output *out, const struct ports *ports)
{
	int agreed = -1;

	for_each(port, ports->items, ports->count) {
		if (port->traffic_class < 0)
			continue;
		if (agreed >= 0 && agreed != port->traffic_class)
			return;
		agreed = port->traffic_class;
	}
	if (agreed < 0)
		return;

	const char *class = decimal(out, (size_t)agreed);

	set_default(out, "NCCL_IB_TC", class);
	set_default(out, "UCX_IB_TRAFFIC_CLASS", class);
	set_default(out, "NVSHMEM_IB_TRAFFIC_CLASS", class);
}

/* NCCL looks for an IPv4 GID unless it is told otherwise, and with none takes entry 0. */
static void write_family(const struct output *out, const struct ports *roce)
{
	for_each(port, roce->items, roce->count) {
		if (port->address.family != AF_INET6)
			return;
	}
	set_for_nccl_and_nvshmem(out, "ADDR_FAMILY", "AF_INET6");
}

/*
 * UCX takes every RoCE address for reachable from every port, and pairs two pods' ports in the
 * order in which each kernel lists them. Between rails that no router joins, such a pair cannot
 * connect.
 */
static void write_reach(const struct output *out, const struct ports *roce)
{
	for_each(port, roce->items, roce->count) {
		if (!port->unrouted)
			return;
	}
	if (roce->count > 1)
		set_default(out, "UCX_IB_ROCE_LOCAL_SUBNET", "y");
}

/* -1 unless the pod's GID has one index on all of the ports. */
static int common_index(const struct ports *roce)
{
	for_each(port, roce->items, roce->count) {
		if (port->gid_index != roce->items[0].gid_index)
			return -1;
	}
	return roce->items[0].gid_index;
}

/* "10.1.0.2/32,10.2.0.2/32", or NULL if an address is not known. */
static const char *own_ranges(const struct output *out, const struct ports *roce)
{
	struct strings ranges = { 0 };

	for_each(port, roce->items, roce->count) {
		if (!port->address.family)
			return NULL;
		strings_add(out->arena, &ranges,
			    arena_printf(out->arena, "%s/%zu", ip_text(&port->address).text,
					 8 * ip_size(&port->address)));
	}
	return strings_join(out->arena, &ranges, ",");
}

/*
 * The kernel shows every namespace's GIDs to every pod, each library takes the first that fits, and
 * the kernel then sends from the namespace of that GID. NCCL takes one range or one index for all
 * of its RoCE ports. UCX takes an index, which it applies to InfiniBand too, or from 1.18 on a list
 * of ranges.
 */
static void write_gid_choice(const struct output *out, const struct ports *roce,
			     bool has_infiniband)
{
	const char *ranges = own_ranges(out, roce);
	const int index = common_index(roce);

	if (roce->count == 1)
		set_for_nccl_and_nvshmem(out, "ADDR_RANGE", ranges);
	else if (index >= 0)
		set_for_nccl_and_nvshmem(out, "GID_INDEX", decimal(out, (size_t)index));
	else
		text_printf(
			out->env,
			"# This pod's GID does not have one index on all of its ports (see "
			"gidIndex in devices.json),\n"
			"# and NCCL and NVSHMEM take only one. They may send as the host or as "
			"another pod.\n"
			"# Give each process one port with its index, or use an SR-IOV pool.\n");
	if (index >= 0 && !has_infiniband)
		set_ucx_gid(out, "UCX_IB_GID_INDEX", decimal(out, (size_t)index),
			    "UCX_IB_ROCE_SUBNETS");
	else if (ranges)
		set_ucx_gid(out, "UCX_IB_ROCE_SUBNETS", ranges, "UCX_IB_GID_INDEX");
}

void variables_render(const struct container_port *ports, size_t count, struct text *env,
		      struct text *nccl_conf)
{
	scoped(arena) struct arena arena = { 0 };
	const struct output out = { &arena, env, nccl_conf };
	struct ports roce = { 0 };
	bool left_out = false;

	text_printf(env, "# Defaults for this container's RDMA devices: . /run/rdma/env\n%s",
		    load_users_file);

	const struct ports usable = usable_ports(&out, ports, count, &left_out);

	if (!usable.count) {
		if (left_out)
			write_no_devices(&out);
		return;
	}
	write_lists(&out, &usable);
	write_traffic_class(&out, &usable);
	for_each(port, usable.items, usable.count) {
		if (port->roce)
			*arena_push(&arena, roce.items, roce.count) = *port;
	}
	if (!roce.count)
		return;
	write_family(&out, &roce);
	write_reach(&out, &roce);
	if (needs_steering(roce.items, roce.count))
		write_gid_choice(&out, &roce, roce.count < usable.count);
}
