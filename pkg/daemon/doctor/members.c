/*
 * The checks "parent", "partition", "no-fabric", "uverbs" and "smi": what would go wrong when a
 * pool's members reach a pod. Each is left out where no pool has a member that it applies to.
 */
#include "pkg/daemon/doctor/exam.h"

#include <errno.h>
#include <stdint.h>

#include "pkg/kernel/sysfs/netdev.h"
#include "pkg/kernel/sysfs/pkey.h"

static bool is_vrf(struct exam *exam, const char *name)
{
	scoped(fd) int netdev = sysfs_openf(exam->root, "sys/class/net/%s", name);

	return sysfs_netdev_is_vrf(netdev);
}

static void judge_parent(struct exam *exam, const struct netdev *netdev)
{
	bool ipoib = netdev->link_type == LINK_INFINIBAND;
	const char *name = netdev->name, *child = ipoib ? "an IPoIB child" : "a macvlan";

	if (ipoib && netdev->admin_down)
		report(exam, FINDING_WARN,
		       phrase(exam,
			      "run \"ip link set %s up\"; if it goes down again, tell the host's "
			      "network manager to keep it up",
			      name),
		       "%s is down, so its children in pods receive nothing: IP and rdma_cm fail",
		       name);
	else if (!netdev->master || netdev->master_stands_in)
		report(exam, FINDING_OK, NULL, "pods get %s of %s", child,
		       str_or(netdev->master, name));
	else if (is_vrf(exam, netdev->master))
		report(exam, FINDING_OK, NULL,
		       "pods get %s of %s itself, outside its VRF %s: their routes must come from "
		       "their network",
		       child, name, netdev->master);
	else if (ipoib)
		report(exam, FINDING_WARN,
		       "if the bond is the host's alone, leave its ports out of the pool with "
		       "\"selectors\" or \"rails\"",
		       "%s is in the IPoIB bond %s, which can have no children: pods get a child "
		       "of %s itself, with no failover",
		       name, netdev->master, name);
	else
		report(exam, FINDING_WARN,
		       phrase(exam, "take it out of %s, or give its pods VFs", netdev->master),
		       "%s is a port of %s, which is no Linux bond or bridge: the kernel refuses a "
		       "macvlan on it",
		       name, netdev->master);
}

void check_parents(struct exam *exam)
{
	for_each(function, exam->inventory->functions, exam->inventory->function_count) {
		const struct pool *pool = pool_holding(exam, function, POOL_SHARED);
		const struct rdma_port *port =
			pool && !function->no_fabric ? member_port(pool_member(pool, function->id))
						     : NULL;
		const struct netdev *netdev = port ? function_netdev(function, port->number) : NULL;

		/* An uncabled port is no pod's parent. */
		if (!netdev || port->state != PORT_ACTIVE)
			continue;
		exam->subject = function_subject(exam, function);
		judge_parent(exam, netdev);
	}
}

/* A key of a pool's network, where an entry of "rails" overrides the top level. */
static const json_t *network_key(const struct pool *pool, const struct member *member,
				 const char *key)
{
	const json_t *network = pool->config->network, *entry;
	size_t i;

	json_array_foreach(json_object_get(network, "rails"), i, entry) {
		if (member->rail && str_eq(json_text_at(entry, "rail"), member->rail->name) &&
		    json_object_get(entry, key))
			return json_object_get(entry, key);
	}
	return json_object_get(network, key);
}

/* 0 without one. A VF that gets its GUID at attachment gets its partitions only then. */
static int wanted_pkey(const struct pool *pool, const struct member *member)
{
	const json_t *value = network_key(pool, member, "pkey");
	long long pkey = json_integer_value(value);

	if (json_is_string(value) && !str_to_long(json_string_value(value), 16, 0, 0xffff, &pkey))
		return 0;
	return network_key(pool, member, "guid") ? 0 : (int)(pkey & PKEY_PARTITION_BITS);
}

/* As sysfs_port_in_partition. Only an active port's table comes from the subnet manager. */
static int member_in_partition(struct exam *exam, const struct member *member, int pkey)
{
	const struct rdma_port *port = member_port(member);

	if (!port || port->link_type != LINK_INFINIBAND || member->function->no_fabric)
		return -ENOENT;

	scoped(fd) int dir =
		sysfs_openf(exam->root, "sys/class/infiniband/%s/ports/%d",
			    function_verbs_device(member->function)->name, port->number);

	return sysfs_number(dir, "state", 10, 0) == PORT_ACTIVE ? sysfs_port_in_partition(dir, pkey)
								: -ENOENT;
}

/* Stops at the first port that lacks its key, because that takes a whole table to find out. */
static void judge_partitions(struct exam *exam, const struct pool *pool)
{
	size_t judged = 0;

	for_each(member, pool->members, pool->member_count) {
		int pkey = member->function ? wanted_pkey(pool, member) : 0;
		int found = pkey ? member_in_partition(exam, member, pkey) : -ENOENT;

		if (found == 0) {
			report(exam, FINDING_FAIL,
			       "add the port's GUID to that partition at the subnet manager, or "
			       "correct the network's \"pkey\"",
			       "its network has \"pkey\" 0x%04x, but %s is not in that partition",
			       pkey, function_subject(exam, member->function));
			return;
		}
		judged += found > 0;
	}
	if (judged)
		report(exam, FINDING_OK, NULL, "%zu active ports are in its network's partition",
		       judged);
}

void check_partitions(struct exam *exam)
{
	for_each(pool, exam->pools->items, exam->pools->count) {
		exam->subject = pool->config->resource_name;
		judge_partitions(exam, pool);
	}
}

static const char *user_of(struct exam *exam, const struct function *function)
{
	const struct plane *plane = rails_plane_of(exam->rails, function);

	if (plane)
		return plane->title;
	for_each(pool, exam->pools->items, exam->pools->count) {
		if (!pool->foreign && pool_member(pool, function->id))
			return pool->config->resource_name;
	}
	return NULL;
}

void check_no_fabric(struct exam *exam)
{
	size_t count = 0;

	for_each(function, exam->inventory->functions, exam->inventory->function_count) {
		const char *user = function->no_fabric ? user_of(exam, function) : NULL;

		if (user) {
			report(exam, FINDING_WARN,
			       "narrow the selectors that name it, unless these pods run Fabric "
			       "Manager",
			       "%s manages NVSwitches and leads to no network, but is in %s",
			       function_subject(exam, function), user);
			return;
		}
		count += function->no_fabric;
	}
	if (count)
		report(exam, FINDING_OK, NULL,
		       "%zu functions that manage NVSwitches are in no rail, pool or verdict",
		       count);
}

static int uverbs_number(const char *name)
{
	const char *digits = name ? str_after(name, "uverbs") : NULL;
	long long number;

	return digits && str_to_long(digits, 10, 0, INT32_MAX, &number) ? (int)number : -1;
}

/* The class lists the nodes of every namespace's devices. */
static int lowest_free_uverbs(struct exam *exam)
{
	struct strings names = sysfs_list(exam->root, "sys/class/infiniband_verbs", exam->scratch);
	int lowest = 0;

	for (size_t i = 0; i < names.count; i++)
		lowest += uverbs_number(names.items[i]) == lowest;
	return lowest;
}

/* The daemon corrects the nodes of its own pools when a container starts. */
static bool is_handed_out_by_path(const struct exam *exam, const struct function *function)
{
	const struct pool *pool = pool_holding(exam, function, POOL_SRIOV);

	if (!pool)
		pool = pool_holding(exam, function, POOL_HOSTDEV);
	return pool && !pool->config->traits->run_rdma && !exam->options->use_cdi;
}

/* An RDMA device that changes namespace gets a new verbs node, with the lowest free number. */
void check_uverbs(struct exam *exam)
{
	if (!exam->inventory->netns_exclusive)
		return;

	int gap = lowest_free_uverbs(exam);

	for_each(function, exam->inventory->functions, exam->inventory->function_count) {
		const struct rdma_device *device = function_verbs_device(function);

		if (!device || function->rdma_recalled || uverbs_number(device->uverbs) < gap ||
		    !is_handed_out_by_path(exam, function))
			continue;
		report(exam, FINDING_FAIL,
		       "turn on CDI (--use-cdi, or the chart's useCdi), or write the pool under "
		       "\"pools\"",
		       "uverbs%d is free, so %s would lose %s on its move into a pod, which then "
		       "cannot start",
		       gap, function_subject(exam, function), device->uverbs);
		return;
	}
	report(exam, FINDING_OK, NULL, "no pod would be handed a verbs node that a move renumbers");
}

static const struct rdma_device *smi_device(const struct function *function)
{
	for_each(device, function->rdma, function->rdma_count) {
		if (!device->uverbs && function_verbs_device(function))
			return device;
	}
	return NULL;
}

/* An SMI device holds a reference on its parent, for which a move would wait for ever. */
void check_smi(struct exam *exam)
{
	for_each(function, exam->inventory->functions, exam->inventory->function_count) {
		const struct rdma_device *smi = smi_device(function);
		const struct pool *pool = exam->inventory->netns_exclusive
						  ? pool_holding(exam, function, POOL_HOSTDEV)
						  : NULL;

		if (!pool)
			continue;
		exam->subject = function_subject(exam, function);
		if (smi)
			report(exam, FINDING_FAIL,
			       phrase(exam, "run \"rdma dev delete %s\", or give its pods VFs",
				      smi->name),
			       "it cannot move into a pod of %s: the kernel would hang on its SMI "
			       "device %s",
			       pool->config->resource_name, smi->name);
		else
			report(exam, FINDING_OK, NULL,
			       "no SMI device keeps it from moving into a pod");
	}
}
