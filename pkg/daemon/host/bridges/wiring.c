#include "pkg/daemon/host/bridges/wiring.h"

#include <errno.h>

struct comparison {
	const struct wiring *wiring;
	const struct bridges *bridges;
	struct arena *arena;
	struct rewiring *out;
};

const struct wiring *wiring_copy(const struct wiring *wiring, struct arena *arena)
{
	struct wiring *copy = arena_new(arena, struct wiring, 1);

	*copy = (struct wiring){
		.pf_id = arena_strdup(arena, wiring->pf_id),
		.uplink = arena_strdup(arena, wiring->uplink),
		.bridge = arena_strdup(arena, wiring->bridge),
		.datapath_type = arena_strdup(arena, wiring->datapath_type),
		.interface_type = arena_strdup(arena, wiring->interface_type),
		.mtu = wiring->mtu,
		.plane_group = arena_strdup(arena, wiring->plane_group),
		.plane = wiring->plane,
		.uplinks = strings_copy(arena, &wiring->uplinks),
	};
	return copy;
}

static int compare_bridge(const struct comparison *c, const char *name, struct error *err)
{
	const struct bridge *bridge = bridges_find(c->bridges, name);
	const struct bridge_link *namesake = bridges_find_link(c->bridges, name);
	const char *type = c->wiring->datapath_type;

	if (!bridge && namesake)
		return error_set(err, -EEXIST, "%s is the name of a port on bridge %s", name,
				 namesake->bridge);
	if (!bridge)
		strings_add(c->arena, &c->out->bridges, name);
	else if (type && !str_eq(type, bridge->datapath_type))
		return error_set(err, -EEXIST,
				 "bridge %s has the datapath type %s, but \"datapathType\" is %s",
				 name, bridge->datapath_type, type);
	return 0;
}

/* A second uplink would join two rails or planes, and can make a loop. */
static int check_no_other_uplink(const struct comparison *c, struct error *err)
{
	const struct wiring *wiring = c->wiring;

	for_each(link, c->bridges->links, c->bridges->link_count) {
		if (str_eq(link->bridge, wiring->bridge) && link != c->out->stale &&
		    !str_eq(link->name, wiring->uplink) &&
		    (link->uplink_of || strings_have(&wiring->uplinks, link->name)))
			return error_set(err, -EEXIST, "bridge %s has another uplink, %s",
					 link->bridge, link->name);
	}
	return 0;
}

/* A plain netdev gets its MTU from the daemon too, unless Open vSwitch is told another. */
static bool has_other_mtu(const struct wiring *wiring, const struct bridge_link *link)
{
	return wiring->mtu && link->mtu_request != wiring->mtu &&
	       (link->mtu_request || !str_eq(link->type, "system"));
}

static int compare_link(const struct comparison *c, struct wanted_link wanted, struct error *err)
{
	const struct bridge_link *link = bridges_find_link(c->bridges, wanted.name);
	const char *type = wanted.peer ? "patch" : c->wiring->interface_type;

	if (!link) {
		*arena_push(c->arena, c->out->links, c->out->link_count) = wanted;
		return 0;
	}

	const bool other_type = type && !str_eq(type, link->type);

	if (!str_eq(link->bridge, wanted.bridge))
		return error_set(err, -EEXIST, "%s%s is on bridge %s, not on %s",
				 wanted.peer ? "" : "the uplink ", link->name, link->bridge,
				 wanted.bridge);
	if (other_type && (wanted.peer || !link->ours))
		return error_set(err, -EEXIST, "%s has the type %s on bridge %s, not %s",
				 link->name, link->type, link->bridge, type);
	if (!wanted.peer && (other_type || has_other_mtu(c->wiring, link)))
		c->out->retune = link;
	else if (!link->taken)
		return error_set(err, -EAGAIN, "ovs-vswitchd has not taken %s on bridge %s%s%.300s",
				 link->name, link->bridge, link->error ? ": " : "",
				 str_or(link->error, ""));
	return 0;
}

/* The names are those that NVIDIA's operator gives, so that its bridges are taken as they are. */
static int compare_patch(const struct comparison *c, struct error *err)
{
	const char *bridge = c->wiring->bridge;
	const char *down = arena_printf(c->arena, "patch-xplane-to-%s", bridge);
	const char *up = arena_printf(c->arena, "patch-%s-to-xplane", bridge);

	if (compare_link(c, (struct wanted_link){ down, PLANES_BRIDGE, up }, err) < 0)
		return err->code;
	return compare_link(c, (struct wanted_link){ up, bridge, down }, err);
}

int wiring_compare(const struct wiring *wiring, const struct bridges *bridges, struct arena *arena,
		   struct rewiring *out, struct error *err)
{
	const struct comparison c = { wiring, bridges, arena, out };
	const char *home = wiring->plane_group ? PLANES_BRIDGE : wiring->bridge;

	*out = (struct rewiring){ 0 };
	if (bridges->error)
		return error_set(err, -EIO, "%s", bridges->error);
	for_each(link, bridges->links, bridges->link_count) {
		if (link->ours && str_eq(link->uplink_of, wiring->pf_id) &&
		    !str_eq(link->name, wiring->uplink))
			out->stale = link;
	}
	if (check_no_other_uplink(&c, err) < 0 || compare_bridge(&c, home, err) < 0 ||
	    compare_link(&c, (struct wanted_link){ wiring->uplink, home, NULL }, err) < 0)
		return err->code;
	if (!wiring->plane_group || !wiring->bridge)
		return 0;
	return compare_bridge(&c, wiring->bridge, err) < 0 ? err->code : compare_patch(&c, err);
}
