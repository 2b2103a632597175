#include "pkg/cni/plan/representor.h"

#include <errno.h>

#include "pkg/base/log.h"
#include "pkg/cni/nic/representor.h"
#include "pkg/common/ovsdb/change.h"

struct search {
	const struct subject *subject;
	struct arena *arena;
	struct link representor;
	struct link uplink;
	struct ovs_port wanted;
	bool is_demanded; /* the network or the rail says something about the port */
};

static const char *named_bridge(const struct subject *subject)
{
	const struct unit_device *resolved = subject->link->resolved;

	return str_or(subject->settings->bridge, resolved ? resolved->bridge : NULL);
}

static struct ovs_port wanted_port(const struct subject *subject, const char *name)
{
	const struct link_settings *settings = subject->settings;
	const struct unit_device *resolved = subject->link->resolved;

	return (struct ovs_port){
		.name = name,
		.bridge = named_bridge(subject),
		.type = str_or(settings->interface_type,
			       resolved ? resolved->interface_type : NULL),
		.access = settings->vf.has[VF_VLAN] && !settings->trunk,
		.tag = settings->vf.vlan,
		.trunks = settings_trunks(settings),
		.owner = RECORD_PORT_OWNER,
		.holder = subject->preflight->record->key,
	};
}

static int do_without_bridge(const struct search *search, struct error *err)
{
	const char *name = search->representor.name;

	if (search->is_demanded)
		return error_set(
			err, -EINVAL,
			"no bridge of Open vSwitch has %s, so the representor %s has no port "
			"to set; name a \"bridge\"",
			search->uplink.name, name);
	log_warning("%s: %s is in switchdev mode, and no bridge has it or the representor %s, so "
		    "the pod may reach nothing; give the rail or the network a \"bridge\"",
		    search->subject->link->ifname, search->uplink.name, name);
	return 0;
}

/* With a kernel bond, the bridge has the bond, or in some datapaths just one of its members. */
static int find_uplinks_bridge(struct search *search, struct ovsdb *db, struct error *err)
{
	const int bond = search->uplink.master_index;
	struct links links = { &search->uplink, 1 };

	if (str_eq(search->uplink.master_kind, "bond") &&
	    link_list(&search->subject->preflight->host->route, search->arena, &links, err) < 0)
		return err->code;
	for_each(link, links.items, links.count) {
		struct ovs_port port = { 0 };

		if (link->index != bond && link->master_index != bond)
			continue;
		if (ovs_find_port(db, link->name, search->arena, &port, err) < 0)
			return err->code;
		search->wanted.bridge = str_or(search->wanted.bridge, port.bridge);
	}
	return 0;
}

/* A site may wire its representors itself. Another program's port is some earlier pod's. */
static int share_port(const struct search *search, const struct ovsdb *db,
		      const struct ovs_port *found, struct error *err)
{
	const char *vlans = ovs_port_vlans(found, search->arena);
	const bool fits = str_eq(str_or(search->wanted.bridge, found->bridge), found->bridge) &&
			  str_eq(vlans, ovs_port_vlans(&search->wanted, search->arena));

	if (found->owner || (search->is_demanded && !fits))
		return ovsdb_fail(db, err, -EBUSY,
				  "%s is on bridge %s already, with %.64s, in a port of %.64s; "
				  "remove that port, or make the network match it",
				  found->name, found->bridge, vlans,
				  str_or(found->owner, "the site's own"));
	search->subject->site->bridged = search->is_demanded;
	return 0;
}

static void note_port(const struct search *search)
{
	const struct subject *subject = search->subject;

	subject->site->bridged = true;
	subject->site->port = search->wanted;
	subject->site->representor_index = search->representor.index;
	subject->preflight->record->ovs_socket = subject->preflight->ovs_socket;
	subject->saved->port = (struct saved_port){
		.name = search->wanted.name,
		.bridge = search->wanted.bridge,
		.vlans = ovs_port_vlans(&search->wanted, search->arena),
		.mtu = search->representor.mtu,
		.up = search->representor.up,
	};
}

static int choose_bridge(struct search *search, struct ovsdb *db, struct error *err)
{
	const char *bridge = search->wanted.bridge;
	const int rc =
		bridge ? ovs_has_bridge(db, bridge, err) : find_uplinks_bridge(search, db, err);

	if (rc < 0)
		return rc;

	/* The daemon makes a rail's bridge, and may be about to. */
	if (bridge && !rc)
		return ovsdb_fail(db, err, search->subject->settings->bridge ? -EINVAL : -EAGAIN,
				  "there is no bridge %s", bridge);
	if (!search->wanted.bridge)
		return do_without_bridge(search, err);
	note_port(search);
	return 0;
}

static int ask_ovs(struct search *search, struct error *err)
{
	scoped(ovsdb) struct ovsdb db = { 0 };
	struct ovs_port found = { 0 };
	const int rc =
		ovsdb_open(&db, search->subject->preflight->ovs_socket, OVSDB_SHORT_WAIT_MS, err);

	if (rc == -ENOENT && !search->is_demanded && !search->representor.master_index &&
	    !str_eq(search->uplink.master_kind, "openvswitch"))
		return do_without_bridge(search, err);
	if (rc < 0 || ovs_find_port(&db, search->wanted.name, search->arena, &found, err) < 0)
		return err->code;
	if (found.name && !str_eq(found.owner, RECORD_PORT_OWNER))
		return share_port(search, &db, &found, err);

	/* This call has claimed the function, so a port of ours is one whose record was lost. */
	if (found.name && ovs_remove_ports(&db, found.owner, found.holder, found.name, err) < 0)
		return err->code;
	return choose_bridge(search, &db, err);
}

static int check_needs_none(const struct subject *subject, const struct nic *nic, struct error *err)
{
	const char *key = link_settings_port_key(subject->settings);

	if (key)
		return error_set(
			err, -EOPNOTSUPP,
			"\"%s\" applies to a VF in switchdev mode, and %s has no representor", key,
			nic ? nic->id : subject->site->link.name);
	if (nic && named_bridge(subject) && nic_uplink(nic))
		return error_set(
			err, -EAGAIN,
			"%s has no representor for bridge %s; its PF is not in switchdev mode",
			nic->id, named_bridge(subject));
	return 0;
}

int representor_inspect(const struct subject *subject, const struct nic *nic, struct error *err)
{
	struct netlink *route = &subject->preflight->host->route;
	struct search search = { .subject = subject, .arena = subject->preflight->arena };
	const bool is_expected = named_bridge(subject) || link_settings_port_key(subject->settings);

	/* The plugins that we replace leave representors to whoever calls them. */
	if (subject->link->network->persona != PERSONA_OWN)
		return 0;

	const char *name = nic ? nic_representor(nic) : NULL;

	if (!name && nic && is_expected)
		name = nic_virtual_representor(nic);

	const char *uplink = name ? nic_uplink(nic) : NULL;

	if (!uplink)
		return check_needs_none(subject, nic, err);
	search.wanted = wanted_port(subject, name);
	search.is_demanded = is_expected || subject->settings->vf.vlan;
	if (link_get(route, name, &search.representor, err) < 0 ||
	    link_get(route, uplink, &search.uplink, err) < 0)
		return err->code;
	if (search.representor.master_index &&
	    !str_eq(search.representor.master_kind, "openvswitch"))
		return !is_expected
			       ? 0
			       : error_set(err, -EINVAL,
					   "the representor %s is a port of a Linux %s, so Open "
					   "vSwitch cannot have it",
					   name, search.representor.master_kind);
	if (ask_ovs(&search, err) == 0)
		return 0;
	return ovsdb_is_away(err->code) ? error_set(err, -EAGAIN, "%s", err->text) : err->code;
}
