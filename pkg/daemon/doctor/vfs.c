/* The checks "sriov", "vf-link" and "node-guid": whether a rail's VFs exist and would work. */
#include "pkg/daemon/doctor/exam.h"

struct tally {
	int count;
	const struct function *first;
};

typedef bool vf_test(const struct function *vf);

/* In a guest the rail is itself a VF. One that the daemon is preparing is not judged yet. */
static struct tally count_vfs(const struct exam *exam, const struct plane *plane, vf_test *test)
{
	struct tally tally = { 0 };

	for_each(vf, exam->inventory->functions, exam->inventory->function_count) {
		if (vf->kind == FUNCTION_VF && (vf->pf == plane->pf || vf == plane->pf) &&
		    !vf->being_prepared && test(vf) && !tally.count++)
			tally.first = vf;
	}
	return tally;
}

static bool lacks_driver(const struct function *vf)
{
	return !vf->driver;
}

static bool has_rdma(const struct function *vf)
{
	return function_main_device(vf);
}

static bool lacks_guid(const struct function *vf)
{
	return has_rdma(vf) && function_main_device(vf)->lacks_guid;
}

static bool lacks_infiniband_guid(const struct function *vf)
{
	return vf->link_type == LINK_INFINIBAND && lacks_guid(vf);
}

/* A pod's network may set the link state of the VF that it holds. */
static bool is_idle(const struct function *vf)
{
	return vf->pf && !vf->netdev_recalled && !vf->rdma_recalled;
}

static bool is_disabled(const struct function *vf)
{
	return is_idle(vf) && vf->link_disabled;
}

static enum port_state idle_state(const struct function *vf)
{
	const struct rdma_port *port = is_idle(vf) ? function_port(vf, 1) : NULL;

	return port ? port->state : PORT_UNKNOWN;
}

static bool is_active(const struct function *vf)
{
	return idle_state(vf) == PORT_ACTIVE;
}

/* A missing GUID also keeps a port down, and has a finding of its own. */
static bool is_inactive(const struct function *vf)
{
	return idle_state(vf) != PORT_UNKNOWN && !is_active(vf) && !lacks_guid(vf);
}

static bool sriov_pool_names(const struct config *config, const struct rail *rail)
{
	for_each(pool, config->pools, config->pool_count) {
		if (pool->mode == POOL_SRIOV && strings_have(&pool->rails, rail->name))
			return true;
	}
	return false;
}

static int most_vfs(const struct rails *rails, const struct plane *plane)
{
	int most = 0;

	for_each(other, rails->planes, rails->plane_count) {
		if (same_fabric(plane, other) && other->pf->num_vfs > most)
			most = other->pf->num_vfs;
	}
	return most;
}

/* Returns whether it found fault. */
static bool report_vf_count(struct exam *exam, const struct plane *plane)
{
	const struct function *pf = plane->pf;
	int wanted = plane->setup ? plane->setup->num_vfs : 0, most = most_vfs(exam->rails, plane);
	bool bond_forbids = bond_forbids_vfs(exam->inventory, pf);
	const char *set_count = bond_forbids
					? "give its pods a shared pool instead of VFs, or put the "
					  "bond's PFs in switchdev mode before the bond is made"
					: "set \"numVfs\" for it under \"rails\"";
	const bool is_offered = plane_is_offered(plane);

	if (wanted && !pf->num_vfs && bond_forbids)
		report(exam, FINDING_FAIL, set_count,
		       "\"numVfs\" is %d, but it is in a hardware bond, whose RDMA device VFs "
		       "would destroy in legacy mode",
		       wanted);
	else if (wanted > pf->total_vfs && wanted != pf->num_vfs)
		report(exam, FINDING_FAIL,
		       phrase(exam,
			      "lower \"numVfs\", or enable SR-IOV in the BIOS and the firmware "
			      "(\"mstconfig -d %s set SRIOV_EN=1 NUM_OF_VFS=%d\") and reboot",
			      pf->pci_address, wanted),
		       "\"numVfs\" is %d, but the adapter allows %d", wanted, pf->total_vfs);
	else if (plane_awaits_resize(exam->inventory, plane))
		report(exam, FINDING_WARN,
		       "let the pods that hold its VFs end; the daemon's log says if anything else "
		       "is in the way",
		       "\"numVfs\" is %d, but %s", wanted,
		       plane_vfs_obstacle(exam->inventory, plane, exam->scratch));
	else if (wanted && wanted != pf->num_vfs)
		report(exam, FINDING_WARN,
		       pf->num_vfs ? phrase(exam,
					    "set \"resize\": \"whenIdle\" for it, or drain the "
					    "node and write 0 to "
					    "/sys/bus/pci/devices/%s/sriov_numvfs; the daemon then "
					    "makes them anew",
					    pf->pci_address)
				   : "the daemon makes them; its log says why it could not",
		       "it has %d VFs, but \"numVfs\" is %d", pf->num_vfs, wanted);
	else if (is_offered && !pf->num_vfs && sriov_pool_names(exam->config, plane->rail))
		report(exam, FINDING_WARN, set_count,
		       "it has no VFs, but a pool takes VFs from it");
	else if (is_offered && !wanted && pf->num_vfs < most &&
		 (pf->num_vfs || plane->rail->gpu_count))
		report(exam, FINDING_WARN, set_count, "it has %d VFs, but another rail has %d",
		       pf->num_vfs, most);
	else
		return false;
	return true;
}

/* What to do about a VF's setting: command, unless the daemon makes that setting itself. */
static const char *setting_fix(struct exam *exam, const struct function *vf, const char *command)
{
	const struct pool *pool = pool_holding(exam, vf, POOL_SRIOV);

	if (!vf->pf)
		return phrase(exam, "at the hypervisor, %s", command);
	if (pool && pool->config->traits->prepares_devices)
		return phrase(exam,
			      "the daemon corrects idle VFs of %s, and its log says why it could "
			      "not; or %s",
			      pool->config->resource_name, command);
	return command;
}

static const char *ip_link_set(struct exam *exam, const struct function *vf, const char *setting)
{
	const struct netdev *netdev = vf->pf ? function_netdev(vf->pf, 1) : NULL;

	return netdev ? phrase(exam, "\"ip link set %s vf %d %s\"", netdev->name, vf->index,
			       setting)
		      : phrase(exam, "\"ip link set PF vf N %s\"", setting);
}

void check_sriov(struct exam *exam, const struct plane *plane)
{
	const struct function *pf = plane->pf;
	struct tally no_guid = count_vfs(exam, plane, lacks_infiniband_guid);
	struct tally no_driver = count_vfs(exam, plane, lacks_driver);

	if (no_guid.count)
		report(exam, FINDING_FAIL,
		       setting_fix(exam, no_guid.first,
				   "set node_guid and port_guid, with one \"ip link set\" each, "
				   "and rebind the VF"),
		       "VFs without a GUID cannot join the fabric: %d, the first being %s",
		       no_guid.count, no_guid.first->id);
	else if (plane_in_guest(plane))
		report(exam, FINDING_OK, NULL, "it is itself a VF, whose PF the hypervisor keeps");
	else if (report_vf_count(exam, plane))
		return;
	else if (no_driver.count)
		report(exam, FINDING_WARN,
		       "set the PF's sriov_drivers_autoprobe to 1 and bind them; dmesg says why a "
		       "probe failed",
		       "VFs without a driver cannot be offered: %d, the first being %s",
		       no_driver.count, no_driver.first->id);
	else
		report(exam, FINDING_OK, NULL, "it has %d VFs of a possible %d", pf->num_vfs,
		       pf->total_vfs);
}

/* Our own pools withhold such a VF. In another plugin's pool, a network may set its link state. */
static enum finding_status dead_link_status(const struct exam *exam, const struct function *vf)
{
	const struct pool *pool = pool_holding(exam, vf, POOL_SRIOV);

	return pool && pool->config->traits->prepares_devices ? FINDING_FAIL : FINDING_WARN;
}

void check_vf_link(struct exam *exam, const struct plane *plane)
{
	const struct rdma_port *port = function_port(plane->pf, plane->port);
	struct tally disabled = count_vfs(exam, plane, is_disabled);
	struct tally inactive = count_vfs(exam, plane, is_inactive);
	struct tally active = count_vfs(exam, plane, is_active);

	if (disabled.count)
		report(exam, dead_link_status(exam, disabled.first),
		       setting_fix(exam, disabled.first,
				   phrase(exam,
					  "run %s, or give the network \"link_state\": \"auto\"",
					  ip_link_set(exam, disabled.first, "state auto"))),
		       "VFs at link state \"disable\" have no link: %d, the first being %s",
		       disabled.count, disabled.first->id);
	else if (!port || port->state != PORT_ACTIVE)
		return; /* the VFs follow their PF, which the check "port" reports */
	else if (inactive.count)
		report(exam, dead_link_status(exam, inactive.first),
		       "turn on the subnet manager's virtualization (virt_enabled 2 in NVIDIA's "
		       "OpenSM), and see that each VF has a port GUID of its own",
		       "VFs whose ports are not active, though their PF's is: %d, the first being "
		       "%s (%s)",
		       inactive.count, inactive.first->id,
		       port_state_name(idle_state(inactive.first)));
	else if (active.count)
		report(exam, FINDING_OK, NULL, "%d idle VFs have an active port", active.count);
}

/* mlx5 derives a RoCE VF's node GUID from the MAC address that its PF gives it, when it binds. */
void check_node_guid(struct exam *exam, const struct plane *plane)
{
	struct tally no_guid = count_vfs(exam, plane, lacks_guid);

	if (plane->pf->link_type != LINK_ETHER)
		return;
	if (no_guid.count)
		report(exam, FINDING_WARN,
		       setting_fix(exam, no_guid.first,
				   phrase(exam, "run %s and rebind the VF",
					  ip_link_set(exam, no_guid.first, "mac ADDRESS"))),
		       "librdmacm cannot use RoCE VFs whose node GUID is zero: %d, the first being "
		       "%s",
		       no_guid.count, no_guid.first->id);
	else if (count_vfs(exam, plane, has_rdma).count)
		report(exam, FINDING_OK, NULL, "every RoCE VF has a node GUID");
}
