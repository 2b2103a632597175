/*
 * The checks "switchdev" and "spectrum-x": whether a rail has the mode, parameters and bridge that
 * it asks for, and what only the vendor's tools can provide.
 */
#include "pkg/daemon/doctor/exam.h"

#define PROFILE_FIX                                                                                \
	"apply the Spectrum-X profile of NVIDIA's NIC configuration operator, and reboot"

const char *bridge_of_uplink(struct exam *exam, const struct function *pf)
{
	const char *uplink = switching_uplink(pf);

	if (!exam->bridges)
		exam->bridges = exam->inventory->bridges
					? exam->inventory->bridges
					: bridges_read(exam->options->ovs_socket, exam->scratch);

	const struct bridge_link *link = uplink ? bridges_find_link(exam->bridges, uplink) : NULL;

	return link && link->taken ? link->bridge : NULL;
}

void check_switchdev(struct exam *exam, const struct plane *plane)
{
	const struct switching *switching = &plane->switching;

	if (switching->stage)
		report(exam, switching_needs_help(plane) ? FINDING_FAIL : FINDING_WARN,
		       str_or(switching->fix,
			      "the daemon sets it up; its log says why it could not"),
		       "%s offers no VFs: %s", plane->title, switching->cause);
	else if (plane->rail->setup && switching_is_asked(plane->rail->setup))
		report(exam, FINDING_OK, NULL,
		       "it has what \"eswitch\", \"devlinkParams\" and \"bridge\" ask");
}

static const struct plane *absent_plane(const struct rail *rail)
{
	for_each(plane, rail->planes, rail->plane_count) {
		if (!plane->pf_address)
			return plane;
	}
	return NULL;
}

static bool asks_for_multiport(const struct rail_config *rail)
{
	const json_t *value = json_object_get(rail->devlink_params, "esw_multiport");

	return json_is_true(value) || str_eq(json_string_value(value), "true");
}

static void check_rail_planes(struct exam *exam, const struct rail *rail)
{
	const struct plane *absent = absent_plane(rail);

	exam->subject = phrase(exam, "rail %s", rail->name);
	if (absent && rail->planes[0].pf)
		report(exam, FINDING_FAIL, "correct its selectors, or " PROFILE_FIX,
		       "plane %d has never had a PF; only firmware can split an adapter into "
		       "planes",
		       absent->number);
	else if (!rail_balances_in_hardware(rail) || !switching_follows_uplink(rail->planes))
		return;
	else if (!asks_for_multiport(rail->setup))
		report(exam, FINDING_WARN, "add \"esw_multiport\": true to its \"devlinkParams\"",
		       "its VFs reach only the first plane unless the adapter's switches are "
		       "joined");
	else if (rail->setup->planes[0].bridge.name)
		report(exam, FINDING_UNKNOWN,
		       "run NVIDIA's xplane service, and see its flows with \"ovs-ofctl "
		       "dump-flows " PLANES_BRIDGE "\"",
		       PLANES_BRIDGE " forwards nothing until NVIDIA's xplane service programs it");
}

static bool asks_for_doca(const struct config *config)
{
	for_each(rail, config->rails, config->rail_count) {
		if (str_eq(rail->planes[0].bridge.interface_type, "doca"))
			return true;
	}
	return false;
}

static void check_open_vswitch(struct exam *exam, const struct bridges *bridges)
{
	exam->subject = "Open vSwitch";
	if (asks_for_doca(exam->config) && !bridges->has_doca)
		report(exam, FINDING_FAIL,
		       "install DOCA's Open vSwitch, run \"ovs-vsctl set Open_vSwitch . "
		       "other_config:doca-init=true\" and restart it",
		       "\"interfaceType\" is doca, but DOCA is not turned on");
	else if (bridges->is_behind)
		report(exam, FINDING_WARN, "if that lasts, see that ovs-vswitchd runs on the node",
		       "ovs-vswitchd has not applied the last change to its database");
	else if (!bridges->offloads)
		report(exam, FINDING_WARN,
		       "run \"ovs-vsctl set Open_vSwitch . other_config:hw-offload=true\" and "
		       "restart it",
		       "it offloads no flows, so the VFs' traffic goes through the CPU");
	else
		report(exam, FINDING_OK, NULL, "it offloads flows to the adapters");
}

void check_spectrum_x(struct exam *exam)
{
	const struct bridges *bridges = exam->inventory->bridges;
	bool any = false;

	for_each(rail, exam->rails->items, exam->rails->count) {
		any |= switching_follows_uplink(rail->planes) && rail_has_planes(rail);
		if (rail_has_planes(rail))
			check_rail_planes(exam, rail);
	}
	if (bridges && !bridges->error)
		check_open_vswitch(exam, bridges);
	exam->subject = "node";
	if (any)
		report(exam, FINDING_UNKNOWN, "unless that has been done, " PROFILE_FIX,
		       "congestion control and adaptive routing are firmware settings, which it "
		       "cannot see");
}
