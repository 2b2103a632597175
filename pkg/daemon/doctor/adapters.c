/* The checks "port", "planes" and "dpu": the state of each rail's adapter. */
#include "pkg/daemon/doctor/exam.h"

static int rate_of(const struct plane *plane)
{
	const struct rdma_port *port = plane->pf ? function_port(plane->pf, plane->port) : NULL;

	return port ? port->rate_mbps : 0;
}

static int mtu_of(const struct plane *plane)
{
	const struct netdev *netdev = plane->pf ? function_netdev(plane->pf, plane->port) : NULL;

	return netdev ? netdev->mtu : 0;
}

static int expected_rate(const struct rails *rails, const struct plane *plane)
{
	int best = plane->rate.mbps;

	for (size_t i = 0; i < rails->plane_count; i++) {
		if (same_fabric(plane, &rails->planes[i]) && rate_of(&rails->planes[i]) > best)
			best = rate_of(&rails->planes[i]);
	}
	return best;
}

/* Its policy's, or the commonest among the rails; of two as common, the larger. */
static int expected_mtu(const struct rails *rails, const struct plane *plane)
{
	size_t most = 0;
	int usual = 0;

	if (plane->rail->setup && plane->rail->setup->mtu)
		return plane->rail->setup->mtu;
	for (size_t i = 0; i < rails->plane_count; i++) {
		int mtu = same_fabric(plane, &rails->planes[i]) ? mtu_of(&rails->planes[i]) : 0;
		size_t alike = 0;

		for (size_t j = 0; mtu && j < rails->plane_count; j++)
			alike += same_fabric(plane, &rails->planes[j]) &&
				 mtu_of(&rails->planes[j]) == mtu;
		if (alike > most || (alike == most && mtu > usual)) {
			most = alike;
			usual = mtu;
		}
	}
	return usual;
}

static void report_inactive(struct exam *exam, const struct plane *plane,
			    const struct rdma_port *port)
{
	const struct netdev *netdev = function_netdev(plane->pf, plane->port);
	const char *fix = "check the cable and the switch port; if this port is not meant to be a "
			  "rail, list the others under \"rails\"";

	if (port->state != PORT_DOWN)
		fix = "the link is up but no subnet manager has configured it: start one, or see "
		      "why it skips this port";
	else if (port->link_type == LINK_ETHER && netdev && netdev->admin_down)
		fix = phrase(exam, "run \"ip link set %s up\", or list the rail under \"rails\"",
			     netdev->name);
	report(exam, FINDING_FAIL, fix, "%s: the state of port %d is %s", plane->title, plane->port,
	       port_state_name(port->state));
}

/* IPoIB silently lowers an MTU to that of its broadcast group, less 4 bytes of header. */
static const char *mtu_fix(struct exam *exam, const struct plane *plane, int mtu, int expected)
{
	int group = mtu + 4;

	if (plane->pf->link_type != LINK_INFINIBAND || mtu > expected || group > 4096 ||
	    (group & (group - 1)))
		return "give every rail the same \"mtu\", which the switch must allow";
	if (group == 4096)
		return "set \"mtu\" to 4092: a partition's MTU caps IPoIB's, and is at most 4096";
	return phrase(exam,
		      "the partition's MTU caps IPoIB's, and seems to be %d: raise it at the "
		      "subnet manager (mtu=5 in OpenSM's partitions.conf is 4096), or give every "
		      "rail \"mtu\": %d",
		      group, mtu);
}

/* An adapter that balances over its planes itself leaves only the first PF an RDMA device. */
static bool is_joined(const struct plane *plane)
{
	return !plane_is_offered(plane) && plane->pf->netdev_count &&
	       (!plane->pf->rdma_count || plane->pf->rdma_recalled);
}

static void report_active(struct exam *exam, const struct plane *plane)
{
	scoped(text) struct text faults = { 0 };
	scoped(text) struct text fixes = { 0 };
	int rate = rate_of(plane), best = expected_rate(exam->rails, plane);
	int mtu = mtu_of(plane), usual = expected_mtu(exam->rails, plane);

	if (rate && rate < best) {
		text_join(&faults, " and ",
			  phrase(exam, "runs at %g Gb/s instead of %g", rate / 1e3, best / 1e3));
		text_join(&fixes, "; ",
			  "check the cable, the transceiver and the switch port's speed");
	}
	if (mtu && mtu != usual) {
		text_join(&faults, " and ", phrase(exam, "has MTU %d instead of %d", mtu, usual));
		text_join(&fixes, "; ", mtu_fix(exam, plane, mtu, usual));
	}
	if (faults.len)
		report(exam, FINDING_WARN, text_str(&fixes), "%s %s", plane->title,
		       text_str(&faults));
	else if (!rate && is_joined(plane))
		report(exam, FINDING_OK, NULL, "%s has a link, MTU %d", plane->title, mtu);
	else if (!rate)
		report(exam, FINDING_UNKNOWN, "run \"ibv_devinfo -v\" on the host",
		       "%s is active, but its rate cannot be read", plane->title);
	else
		report(exam, FINDING_OK, NULL, "%s is active at %g Gb/s%s", plane->title,
		       rate / 1e3, mtu ? phrase(exam, ", MTU %d", mtu) : "");
}

static void check_carrier(struct exam *exam, const struct plane *plane)
{
	if (plane->pf->netdevs->no_carrier)
		report(exam, FINDING_FAIL, "check the cable and the switch port", "%s has no link",
		       plane->title);
	else
		report_active(exam, plane);
}

void check_port(struct exam *exam, const struct plane *plane)
{
	const struct rdma_port *port = function_port(plane->pf, plane->port);

	if (is_joined(plane))
		check_carrier(exam, plane);
	else if (plane->pf->rdma_recalled || plane->pf->rdma_elsewhere)
		report(exam, FINDING_UNKNOWN, "run rdma-check in the pod that holds it",
		       "%s: the host does not show its RDMA device now", plane->title);
	else if (!port)
		report(exam, FINDING_FAIL,
		       "load the adapter's RDMA driver, and look in dmesg if it is loaded",
		       "%s has no RDMA device", plane->title);
	else if (port->state == PORT_UNKNOWN)
		report(exam, FINDING_UNKNOWN, "look in dmesg for firmware errors",
		       "%s: the state of port %d cannot be read", plane->title, plane->port);
	else if (port->state != PORT_ACTIVE)
		report_inactive(exam, plane, port);
	else
		report_active(exam, plane);
}

static void report_planes(struct exam *exam, const struct rail *rail, const struct health *health)
{
	const struct rail_health verdict = rail_health(rail, health, exam->inventory);
	const char *trouble = rail_trouble(rail, health, exam->inventory, exam->scratch);
	const char *fix = verdict.fault == FAULT_NOT_SET_UP ? "see the check \"switchdev\""
							    : "see the check \"port\"";

	exam->subject = phrase(exam, "rail %s", rail->name);
	if (!trouble)
		report(exam, FINDING_OK, NULL, "its %zu planes work", rail->plane_count);
	else if (verdict.fault == FAULT_NONE)
		report(exam, FINDING_WARN, fix, "%s; it is degraded, and still offered", trouble);
	else
		report(exam, FINDING_FAIL, fix, "%s; it is %s, and no new pod gets it", trouble,
		       verdict.degraded ? "degraded" : "down");
}

void check_lost_planes(struct exam *exam)
{
	scoped(health) struct health health = { 0 };

	health_observe_all(&health, exam->inventory, 0, 0);
	for_each(rail, exam->rails->items, exam->rails->count) {
		if (rail_has_planes(rail))
			report_planes(exam, rail, &health);
	}
}

void check_rails_exist(struct exam *exam)
{
	if (!exam->rails->plane_count)
		report(exam, FINDING_UNKNOWN,
		       "\"rdma-device-plugin inspect\" lists the node's functions",
		       "the node has no rail, so no port was examined");
	for (size_t i = 0; i < exam->rails->plane_count; i++) {
		const struct plane *plane = &exam->rails->planes[i];

		if (plane->pf)
			continue;
		exam->subject = plane_subject(exam, plane);
		report(exam, FINDING_FAIL,
		       plane->rail->setup
			       ? "compare its selectors with \"rdma-device-plugin inspect\""
			       : "look in dmesg and reseat the card; if it is gone for good, "
				 "list the others under \"rails\"",
		       "%s", plane->problem);
	}
}

static bool is_bluefield(const struct function *function)
{
	static const char *ids[] = { "a2d2", "a2d6", "a2d9", "a2dc", "a2df" };
	const struct strings bluefields = { ids, ARRAY_SIZE(ids) };

	return strings_have(&bluefields, function->device);
}

void check_dpu(struct exam *exam, const struct plane *plane)
{
	const char *address = plane->pf_address;
	const struct rdma_port *port = function_port(plane->pf, plane->port);
	const char *ask_mode =
		phrase(exam,
		       "run \"mstconfig -d %s query INTERNAL_CPU_OFFLOAD_ENGINE\": ENABLED is DPU "
		       "mode, where the Arm side must forward the traffic of the PF and its VFs",
		       address);
	const char *bridge = plane->pf->switchdev ? bridge_of_uplink(exam, plane->pf) : NULL;

	if (bridge)
		report(exam, FINDING_OK, NULL,
		       "it is in switchdev mode, with its uplink on bridge %s", bridge);
	else if (plane->pf->switchdev && plane->switching.stage == SWITCHING_BRIDGE)
		return; /* the check "switchdev" says why it has none */
	else if (plane->pf->switchdev)
		report(exam, FINDING_WARN,
		       phrase(exam,
			      "give its rail a \"bridge\", connect the representors with tc, or "
			      "run "
			      "\"devlink dev eswitch set pci/%s mode legacy\"",
			      address),
		       "it is in switchdev mode, and no bridge of Open vSwitch has its uplink: a "
		       "VF passes "
		       "traffic only if something else connects its representor");
	else if (!is_bluefield(plane->pf))
		report(exam, FINDING_OK, NULL, "it is not a BlueField, and not in switchdev mode");
	else if (port && port->state == PORT_DOWN)
		report(exam, FINDING_WARN, ask_mode,
		       "it is a BlueField with no link: in DPU mode its Arm side may be "
		       "restarting");
	else
		report(exam, FINDING_UNKNOWN, ask_mode,
		       "it is a BlueField, and sysfs does not say whether in DPU or NIC mode");
}
