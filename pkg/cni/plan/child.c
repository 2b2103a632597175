#include "pkg/cni/plan/child.h"

#include <errno.h>
#include <linux/if_link.h>

#include "pkg/base/log.h"
#include "pkg/cni/nic/netdev.h"
#include "pkg/cni/nic/port.h"
#include "pkg/cni/plan/vf.h"
#include "pkg/kernel/netlink/route.h"

enum {
	MOST_STACKED_MASTERS = 4,
	IPOIB_FLAG_CONNECTED = 0x80, /* in the first byte of an IPoIB address */
};

static bool is_bond_or_bridge(const char *kind)
{
	return str_eq(kind, "bond") || str_eq(kind, "team") || str_eq(kind, "bridge");
}

/*
 * Why the link can have no child, or NULL. The kernel takes any link of type InfiniBand for one of
 * IPoIB's own, and crashes on a bond. Before Linux 5.9 a parent has no kind.
 */
static const char *why_childless(const struct link *link)
{
	if (link->infiniband && *link->kind && !str_eq(link->kind, "ipoib"))
		return "is a bond of IPoIB links, which cannot have a child; name one of its "
		       "members";
	if (link_is_ipoib_child(link))
		return "is an IPoIB child itself; name its parent, and the partition as \"pkey\"";
	if (link->infiniband)
		return NULL;
	if (!link->ethernet)
		return "is neither an Ethernet nor an IPoIB link";
	if (str_eq(link->kind, "vrf"))
		return "is a VRF, which carries no frames; name one of its members";
	if (is_bond_or_bridge(link->master_kind))
		return "is a port of a bond or bridge, which takes all its frames; name that link";
	if (str_eq(link->master_kind, "openvswitch") || str_eq(link->name, "ovs-system"))
		return "belongs to Open vSwitch, which takes all its frames; name the switch's "
		       "bridge";
	return NULL;
}

/* An older daemon names whatever its PF is enslaved to, and a bond may itself be in a bridge. */
static int find_stand_in(const struct subject *subject, struct error *err)
{
	const struct unit_device *resolved = subject->link->resolved;
	struct netlink *route = &subject->preflight->host->route;
	struct link *master = &subject->site->link;
	struct nic nic;

	if (!nic_find(resolved->id, subject->preflight->arena, &nic))
		return 0;
	if (netdev_of(route, &nic, resolved->port, 0, master, err) < 0)
		return err->code;
	for (int i = 0;
	     i < MOST_STACKED_MASTERS && master->ethernet && is_bond_or_bridge(master->master_kind);
	     i++) {
		if (link_get_by_index(route, master->master_index, master, err) < 0)
			return err->code;
	}
	return 0;
}

static int find_master(const struct subject *subject, struct error *err)
{
	const struct link_settings *settings = subject->settings;
	struct netns *netns =
		settings->link_in_container ? subject->preflight->pod : subject->preflight->host;
	struct link *master = &subject->site->link;
	int index = 0;

	if (!settings->master) {
		if (route_default_link(&netns->route, &index, err) < 0)
			return error_wrap(err, "key \"master\" is missing");
		return link_get_by_index(&netns->route, index, master, err);
	}
	if (link_get(&netns->route, settings->master, master, err) < 0)
		return error_wrap(err, "key \"master\"");
	if (subject->link->resolved && !settings->link_in_container && why_childless(master))
		return find_stand_in(subject, err);
	return 0;
}

int child_identify(struct preflight *preflight, size_t position, struct error *err)
{
	const struct subject subject = subject_at(preflight, position);
	const struct link *master = &subject.site->link;

	if (find_master(&subject, err) < 0)
		return err->code;
	if (subject.link->attach == ATTACH_MACVLAN && master->infiniband)
		return error_set(err, -EINVAL,
				 "master \"%s\" is an InfiniBand link, which cannot have a "
				 "macvlan; use \"type\": \"ipoib\" or \"rdma-cni\"",
				 master->name);
	if (subject.link->attach == ATTACH_IPVLAN && master->infiniband)
		return error_set(
			err, -EINVAL,
			"master \"%s\" is an InfiniBand link, which cannot have an ipvlan; "
			"remove \"attach\"",
			master->name);
	if (subject.link->attach == ATTACH_IPOIB && !master->infiniband)
		return error_set(err, -EINVAL,
				 "master \"%s\" is not an IPoIB link; use \"type\": \"macvlan\" or "
				 "\"rdma-cni\"",
				 master->name);
	if (why_childless(master))
		return error_set(err, -EINVAL, "master \"%s\" %s", master->name,
				 why_childless(master));
	if (master->infiniband && subject.settings->link_in_container)
		return error_set(err, -EOPNOTSUPP,
				 "\"linkInContainer\" applies to a macvlan, not to a child of %s",
				 master->name);
	if (subject.link->attach == ATTACH_IPVLAN)
		subject.saved->role = ROLE_IPVLAN;
	else
		subject.saved->role = master->infiniband ? ROLE_IPOIB : ROLE_MACVLAN;
	subject.saved->master = arena_strdup(preflight->arena, master->name);
	return 0;
}

static const struct {
	const char *name;
	enum link_role role;
	int mode;
} child_modes[] = {
	{ "bridge", ROLE_MACVLAN, MACVLAN_MODE_BRIDGE },
	{ "private", ROLE_MACVLAN, MACVLAN_MODE_PRIVATE },
	{ "vepa", ROLE_MACVLAN, MACVLAN_MODE_VEPA },
	{ "passthru", ROLE_MACVLAN, MACVLAN_MODE_PASSTHRU },
	{ "l2", ROLE_IPVLAN, IPVLAN_MODE_L2 },
	{ "l3", ROLE_IPVLAN, IPVLAN_MODE_L3 },
	{ "l3s", ROLE_IPVLAN, IPVLAN_MODE_L3S },
	{ "datagram", ROLE_IPOIB, IPOIB_MODE_DATAGRAM },
	{ "connected", ROLE_IPOIB, IPOIB_MODE_CONNECTED },
};

static const char *const modes_of_role[] = {
	[ROLE_MACVLAN] = "bridge, private, vepa or passthru",
	[ROLE_IPVLAN] = "l2, l3 or l3s",
	[ROLE_IPOIB] = "datagram or connected",
};

static int usual_mode(const struct subject *subject)
{
	if (subject->saved->role == ROLE_IPOIB)
		return subject->site->link.ipoib_mode;
	return subject->saved->role == ROLE_IPVLAN ? IPVLAN_MODE_L2 : MACVLAN_MODE_BRIDGE;
}

static int choose_mode(const struct subject *subject, struct error *err)
{
	const char *mode = subject->settings->mode;

	subject->site->child_mode = usual_mode(subject);
	for (size_t i = 0; mode && i < ARRAY_SIZE(child_modes); i++) {
		if (child_modes[i].role == subject->saved->role &&
		    str_eq_nocase(mode, child_modes[i].name)) {
			subject->site->child_mode = child_modes[i].mode;
			return 0;
		}
	}
	if (!mode)
		return 0;
	return error_set(err, -EINVAL, "key \"mode\": expected %s, found \"%.64s\"",
			 modes_of_role[subject->saved->role], mode);
}

static void note_parent_function(const struct subject *subject)
{
	const struct unit_device *resolved = subject->link->resolved;
	struct record_link *saved = subject->saved;
	struct arena *arena = subject->preflight->arena;
	struct nic nic;

	if (resolved) {
		saved->function_id = nic_id_parse(resolved->id, arena);
		saved->rdma.name = resolved->rdma_device;
		saved->rdma.port = resolved->port ? resolved->port : 1;
	} else if (!subject->settings->link_in_container &&
		   nic_find_rdma_below(saved->master, arena, &nic)) {
		saved->function_id = nic.id;
		saved->rdma.name = nic_rdma(&nic);
		saved->rdma.port = nic_netdev_port(saved->master, arena);
	}
}

static int inspect_ipoib(const struct subject *subject, struct error *err)
{
	struct site *site = subject->site;
	const struct link *master = &site->link;
	const int pkey = subject->settings->pkey;

	if (site->child_mode == IPOIB_MODE_CONNECTED &&
	    !(master->address.bytes[0] & IPOIB_FLAG_CONNECTED))
		return error_set(err, -EOPNOTSUPP,
				 "\"mode\": the driver of %s has no \"connected\" mode, as mlx5's "
				 "enhanced IPoIB has none; use \"datagram\"",
				 master->name);

	/* The two modes' MTUs have nothing in common: about 4 KiB at most, and 64 KiB. */
	site->inherited_mtu = site->child_mode == master->ipoib_mode ? master->mtu : 0;
	if (!pkey || !plan_link_needs_fabric(subject->link))
		return 0;

	/* The kernel would make the child all the same, and it would never get carrier. */
	scoped(fd) int port = port_open(subject->saved, subject->preflight->pod->fd);

	if (port >= 0 && port_check_partition(port, pkey, err) < 0)
		return error_set(err, -EINVAL, "\"pkey\" on %s: %s", master->name, err->text);
	return 0;
}

static int inspect_ipvlan(const struct subject *subject, struct error *err)
{
	const struct link_settings *settings = subject->settings;

	if (settings->mac.len)
		return error_set(err, -EOPNOTSUPP,
				 "\"mac\": %s does not apply to an ipvlan, which has that of %s",
				 hwaddr_text(&settings->mac).text, subject->site->link.name);
	if (settings->broadcast_queue)
		return error_set(err, -EOPNOTSUPP, "\"bcqueuelen\" does not apply to an ipvlan");
	if (subject->site->child_mode != IPVLAN_MODE_L2)
		log_warning("%s: in \"mode\": \"%s\" a link resolves no neighbours, and RoCE needs "
			    "them; use \"l2\"",
			    subject->link->ifname, settings->mode);
	return 0;
}

int child_inspect(struct preflight *preflight, size_t position, struct error *err)
{
	const struct subject subject = subject_at(preflight, position);
	const struct link *master = &subject.site->link;
	const char *key =
		str_or(vf_key_in(subject.settings), link_settings_port_key(subject.settings));
	struct link namesake;

	if (key)
		return error_set(err, -EOPNOTSUPP, "\"%s\" applies to a VF, not to a child of %s",
				 key, master->name);
	if (link_settings_check_type(subject.settings, master->infiniband, err) < 0 ||
	    choose_mode(&subject, err) < 0)
		return err->code;
	note_parent_function(&subject);
	if (master->infiniband)
		return inspect_ipoib(&subject, err);
	if (subject.saved->role == ROLE_IPVLAN && inspect_ipvlan(&subject, err) < 0)
		return err->code;
	if (subject.settings->mtu > master->mtu)
		return error_set(err, -EINVAL, "\"mtu\": %d is above the MTU of master %s, %d",
				 subject.settings->mtu, master->name, master->mtu);
	subject.site->name_taken_on_host =
		link_get(&preflight->host->route, subject.link->ifname, &namesake, err) == 0;
	return 0;
}
