#include "pkg/daemon/model/rails/switching.h"

#include <errno.h>

#include "pkg/daemon/model/rails/rails.h"
#include "pkg/daemon/model/rails/switching_params.h"

#define CUTS_OFF "a bridge would cut the host off from its default route"
#define CUTS_OFF_FIX "correct the rail's selectors, or move the route"

struct judge {
	const struct inventory *inventory;
	struct arena *arena;
	struct strings uplinks;
};

static bool has_bridge(const struct rail_config *rail)
{
	return rail->plane_count && rail->planes[0].bridge.name;
}

bool switching_is_asked(const struct rail_config *rail)
{
	return rail->eswitch || rail->devlink_params || has_bridge(rail);
}

void switching_add_extras(const struct config *config, struct scan_extras *extras,
			  struct arena *arena)
{
	const char *name = NULL;
	json_t *value = NULL;

	for (size_t i = 0; config && i < config->rail_count; i++) {
		extras->eswitches |= switching_is_asked(&config->rails[i]);
		json_object_foreach(config->rails[i].devlink_params, name, value) {
			if (!strings_have(&extras->devlink_params, name))
				strings_add(arena, &extras->devlink_params,
					    arena_strdup(arena, name));
		}
	}
}

bool switching_needs_bridges(const struct config *config)
{
	for (size_t i = 0; config && i < config->rail_count; i++) {
		if (has_bridge(&config->rails[i]))
			return true;
	}
	return false;
}

const char *switching_uplink(const struct function *pf)
{
	const struct netdev *netdev = function_netdev(pf, 1);

	if (!netdev || pf->netdev_recalled)
		return NULL;
	return netdev->master_stands_in ? netdev->master : netdev->name;
}

static void block(struct switching *out, const char *cause, const char *fix)
{
	out->outlook = SWITCHING_BLOCKED;
	out->cause = cause;
	out->fix = fix;
}

/* Where devlink does not answer, sysfs tells. */
static enum eswitch_mode mode_of(const struct function *pf)
{
	if (pf->eswitch->mode)
		return pf->eswitch->mode;
	return pf->switchdev ? ESWITCH_SWITCHDEV : ESWITCH_LEGACY;
}

static bool has_subfunctions(const struct inventory *inventory, const struct function *pf)
{
	for_each(function, inventory->functions, inventory->function_count) {
		if (function->pf == pf && function->kind == FUNCTION_SF)
			return true;
	}
	return false;
}

/* A change of mode destroys all that stands on the switch, so the PF's VFs go first. */
static void judge_mode_change(const struct judge *judge, struct plane *plane)
{
	const struct rail_config *rail = plane->rail->setup;
	const struct function *pf = plane->pf, *first = plane->rail->planes[0].pf;
	struct switching *out = &plane->switching;
	const char *obstacle = NULL, *fix = NULL;
	struct arena *arena = judge->arena;

	if (pf->eswitch->mode_error) {
		obstacle = arena_printf(arena, "devlink cannot reach its switch: %s",
					pf->eswitch->mode_error->text);
		fix = "use an Ethernet PF that has SR-IOV on and manages its own switch (on a "
		      "BlueField, NIC mode), and give the daemon CAP_NET_ADMIN";
	} else if (pf->netdev_recalled) {
		obstacle = "a pod has it";
	} else if (has_bridge(rail) && pf->has_default_route) {
		obstacle = CUTS_OFF;
		fix = CUTS_OFF_FIX;
	} else if (has_subfunctions(judge->inventory, pf)) {
		obstacle = "the change would destroy its subfunctions";
		fix = "delete them";
	} else if (pf->num_vfs && (!rail->resize_when_idle || !rail->planes[0].num_vfs ||
				   plane->setup->num_vfs > pf->total_vfs)) {
		obstacle = arena_printf(arena, "its %d VFs must go first", pf->num_vfs);
		fix = arena_printf(arena,
				   "set \"resize\": \"whenIdle\" and a \"numVfs\" that the adapter "
				   "allows, or drain the node and write 0 to "
				   "/sys/bus/pci/devices/%s/sriov_numvfs",
				   pf->id);
	} else if (rail_balances_in_hardware(plane->rail) && plane->number && pf->switchdev &&
		   first && first->num_vfs) {
		obstacle = arena_printf(
			arena, "the VFs of %s, which send through it, must go first", first->id);
		fix = arena_printf(
			arena,
			"unless the daemon is replacing them, drain the node and write 0 "
			"to /sys/bus/pci/devices/%s/sriov_numvfs",
			first->id);
	} else if (pf->num_vfs) {
		out->cause = arena_printf(
			arena, "%s; its %d VFs are withdrawn, and go once none is in use",
			out->cause, pf->num_vfs);
		out->fix = "let the pods that hold its VFs end, and stop the host's use of any";
	}
	if (obstacle)
		block(out, arena_printf(arena, "%s; %s", out->cause, obstacle), fix);
}

static void ask_for_params(const struct judge *judge, struct plane *plane,
			   enum switching_stage stage, struct param_changes changes)
{
	plane->switching = (struct switching){
		.stage = stage,
		.cause = arena_printf(judge->arena,
				      "%s does not have the %s that \"devlinkParams\" gives",
				      plane->pf->id, changes.items[0].name),
		.params = changes.items,
		.param_count = changes.count,
	};
	if (stage == SWITCHING_LATE_PARAMS && plane->pf->setup_failure)
		plane->switching.fix = "list every PF of the adapter as a plane, and apply the "
				       "Spectrum-X profile of NVIDIA's NIC configuration operator";
}

static void judge_mode(const struct judge *judge, struct plane *plane,
		       const struct param_work *params)
{
	const enum eswitch_wish wish = plane->rail->setup->eswitch;
	const enum eswitch_mode mode = mode_of(plane->pf);
	const enum eswitch_mode goal =
		wish == ESWITCH_TO_SWITCHDEV ? ESWITCH_SWITCHDEV : ESWITCH_LEGACY;
	struct switching *out = &plane->switching;

	if (params->early.count)
		ask_for_params(judge, plane, SWITCHING_MODE, params->early);
	out->leave_switchdev = params->needs_legacy && mode != ESWITCH_LEGACY;
	if (out->leave_switchdev)
		out->cause =
			arena_printf(judge->arena, "%s can be given another %s only in legacy mode",
				     plane->pf->id, params->needs_legacy);
	if (!wish && out->leave_switchdev)
		block(out, out->cause, "set \"eswitch\", so that the daemon may change the mode");
	if (!wish || (mode == goal && !out->leave_switchdev))
		return;
	out->stage = SWITCHING_MODE;
	out->mode = goal;
	if (mode != goal)
		out->cause = arena_printf(judge->arena, "%s is in %s mode, but \"eswitch\" is %s",
					  plane->pf->id, eswitch_mode_name(mode),
					  eswitch_mode_name(goal));
	judge_mode_change(judge, plane);
}

/* Every parameter is checked before any change, so that a bad one leaves the PF as it is. */
static void judge_devlink(const struct judge *judge, struct plane *plane)
{
	const struct function *pf = plane->pf;
	struct switching *out = &plane->switching;
	struct param_work params;
	struct error err;

	if (!pf->eswitch) {
		error_set(&err, -EAGAIN, "devlink has not been asked yet");
	} else if (params_compare(plane->rail->setup->devlink_params, pf->eswitch, judge->arena,
				  &params, &err) == 0) {
		judge_mode(judge, plane, &params);
		if (!out->stage && params.late.count)
			ask_for_params(judge, plane, SWITCHING_LATE_PARAMS, params.late);
		return;
	}
	out->stage = SWITCHING_MODE;
	block(out, arena_printf(judge->arena, "%s: %s", pf->id, err.text),
	      arena_printf(judge->arena,
			   "name only what \"devlink dev param show pci/%s\" lists with cmode "
			   "runtime; set the others with the vendor's tools",
			   pf->id));
	if (err.code == -EAGAIN)
		*out = (struct switching){ SWITCHING_MODE, SWITCHING_WAITS, .cause = out->cause };
}

static const struct wiring *wiring_of(const struct judge *judge, const struct plane *plane)
{
	const struct rail *rail = plane->rail;
	const struct bridge_config *types = &rail->setup->planes[0].bridge;
	struct wiring *wiring = arena_new(judge->arena, struct wiring, 1);

	*wiring = (struct wiring){
		.pf_id = plane->pf->id,
		.uplink = switching_uplink(plane->pf),
		.bridge = plane->setup->bridge.name,
		.datapath_type = types->datapath_type,
		.interface_type = types->interface_type,
		.mtu = rail->setup->mtu,
		.plane_group = rail_balances_in_hardware(rail) ? rail->name : NULL,
		.plane = plane->number,
		.uplinks = judge->uplinks,
	};
	return wiring;
}

static void judge_bridge(const struct judge *judge, struct plane *plane)
{
	const struct bridges *bridges = judge->inventory->bridges;
	const struct wiring *wiring = wiring_of(judge, plane);
	struct switching out = { .stage = SWITCHING_BRIDGE, .wiring = wiring };
	struct arena *arena = judge->arena;
	struct rewiring work;
	struct error err;

	if (!plane->pf->switchdev) {
		block(&out,
		      arena_printf(arena, "%s is in legacy mode, where \"bridge\" is of no use",
				   plane->pf->id),
		      "set \"eswitch\": \"switchdev\" for it");
	} else if (!wiring->uplink) {
		block(&out, arena_printf(arena, "%s has no netdev on the host", plane->pf->id),
		      NULL);
	} else if (!bridges) {
		out.outlook = SWITCHING_WAITS;
		out.cause = "Open vSwitch has not been asked yet";
	} else if (wiring_compare(wiring, bridges, arena, &work, &err) < 0) {
		block(&out, arena_strdup(arena, err.text),
		      err.code == -EEXIST
			      ? "change \"bridge\", or remove what is in the way with ovs-vsctl"
			      : "see that ovsdb-server and ovs-vswitchd run on the node, and that "
				"--ovs-socket is their socket");
	} else if (rewiring_is_empty(&work)) {
		return;
	} else if (plane->pf->has_default_route) {
		block(&out, arena_printf(arena, "%s: " CUTS_OFF, wiring->uplink), CUTS_OFF_FIX);
	} else {
		out.cause = arena_printf(arena, "%s is not on bridge %s as \"bridge\" asks",
					 wiring->uplink,
					 wiring->plane_group ? PLANES_BRIDGE : wiring->bridge);
	}
	plane->switching = out;
}

/* The adapter joins its switches only when all of them are in switchdev mode. */
static void await_other_planes(struct plane *plane, struct arena *arena)
{
	for_each(other, plane->rail->planes, plane->rail->plane_count) {
		if (plane->switching.stage != SWITCHING_LATE_PARAMS ||
		    other->switching.stage != SWITCHING_MODE)
			continue;
		plane->switching.outlook = SWITCHING_WAITS;
		plane->switching.cause =
			arena_printf(arena, "%s waits for the mode of %s",
				     plane->switching.params[0].name, other->pf->id);
	}
}

void switching_compute(struct rails *rails, const struct inventory *inventory, struct arena *arena)
{
	struct judge judge = { .inventory = inventory, .arena = arena };

	for_each(pf, inventory->functions, inventory->function_count) {
		if (inventory->bridges && !pf->pf && switching_uplink(pf))
			strings_add(arena, &judge.uplinks, switching_uplink(pf));
	}
	for_each(plane, rails->planes, rails->plane_count) {
		const struct rail_config *rail = plane->rail->setup;
		struct switching *out = &plane->switching;

		if (!rail || !switching_is_asked(rail) || !plane->pf || !plane->pf->driver)
			continue;
		judge_devlink(&judge, plane);
		if (!out->stage && has_bridge(rail))
			judge_bridge(&judge, plane);
		if (out->stage && out->outlook == SWITCHING_DUE && plane->pf->setup_failure)
			out->cause = arena_printf(arena, "%s: %s", plane->pf->id,
						  plane->pf->setup_failure);
	}
	for_each(plane, rails->planes, rails->plane_count)
		await_other_planes(plane, arena);
}

/* The VFs of a rail that balances in hardware send through all of its PFs. */
static bool depends_on(const struct plane *plane, const struct plane *other)
{
	return other == plane || rail_balances_in_hardware(plane->rail);
}

const struct plane *switching_culprit(const struct plane *plane)
{
	for_each(other, plane->rail->planes, plane->rail->plane_count) {
		if (other->switching.stage && depends_on(plane, other))
			return other;
	}
	return NULL;
}

bool switching_renews(const struct plane *plane, const struct plane *affected)
{
	const struct switching *work = &plane->switching;

	return work->outlook != SWITCHING_BLOCKED && (work->stage == SWITCHING_LATE_PARAMS ||
						      (work->mode && depends_on(affected, plane)));
}

bool switching_will_renew(const struct plane *plane)
{
	for_each(other, plane->rail->planes, plane->rail->plane_count) {
		if (switching_renews(other, plane))
			return true;
	}
	return false;
}

bool switching_allows_vfs(const struct plane *plane)
{
	for_each(other, plane->rail->planes, plane->rail->plane_count) {
		const enum switching_stage stage = other->switching.stage;

		if (stage && stage < SWITCHING_BRIDGE && depends_on(plane, other))
			return false;
	}
	return true;
}

bool switching_needs_help(const struct plane *plane)
{
	const struct switching *switching = &plane->switching;

	return switching->stage &&
	       (switching->outlook == SWITCHING_BLOCKED ||
		(switching->outlook == SWITCHING_DUE && plane->pf->setup_failure));
}

bool switching_follows_uplink(const struct plane *plane)
{
	const struct rail_config *rail = plane->rail->setup;

	return rail && (rail->eswitch == ESWITCH_TO_SWITCHDEV || has_bridge(rail));
}

/* A bond's other port may carry the traffic, so a PF that is in one is never taken for cut off. */
bool switching_has_uplink(const struct plane *plane)
{
	for_each(other, plane->rail->planes, plane->rail->plane_count) {
		const struct netdev *netdev = other->pf ? function_netdev(other->pf, 1) : NULL;

		if (netdev && depends_on(plane, other) &&
		    (!netdev->no_carrier || netdev->master_stands_in))
			return true;
	}
	return false;
}
