/* A function's own network interfaces, and how interfaces stand on one another. */
#include "pkg/daemon/host/inventory/internal.h"

#include <net/if.h>
#include <net/if_arp.h>

#include "pkg/kernel/sysfs/netdev.h"

static enum link_type link_type_of(int type)
{
	if (type == ARPHRD_ETHER)
		return LINK_ETHER;
	return type == ARPHRD_INFINIBAND ? LINK_INFINIBAND : LINK_UNKNOWN;
}

/* False if it is not the function's own. */
static bool read_netdev(int netdev, struct function *function, struct netdev *out)
{
	if (netdev < 0 || sysfs_netdev_is_child(netdev))
		return false;
	if (!function->pf && sysfs_netdev_is_representor(netdev)) {
		function->switchdev = true;
		return false;
	}

	const int type = sysfs_netdev_type(netdev);

	out->link_type = link_type_of(type);
	out->port = sysfs_netdev_port(netdev, type);
	out->index = sysfs_number(netdev, "ifindex", 10, 0);
	if (!function->pf) {
		out->admin_down = !(sysfs_number(netdev, "flags", 16, IFF_UP) & IFF_UP);
		out->no_carrier = out->admin_down || !sysfs_number(netdev, "carrier", 10, 1);
		out->mtu = sysfs_number(netdev, "mtu", 10, 0);
	}
	return true;
}

/* The usual VF has one interface, of the same type as its PF's only one. */
static bool follows_pf(const struct function *function, size_t netdev_count)
{
	const struct function *pf = function->pf;

	return pf && netdev_count == 1 && pf->netdev_count <= 1 && pf->link_type == LINK_ETHER;
}

/* A team, which is a kind of bond, has no DEVTYPE. Nor have a VRF and Open vSwitch's datapath. */
static bool is_bond_or_bridge(int dir, const char *path, const char *name, struct arena *arena)
{
	scoped(fd) int netdev = sysfs_open(dir, path);
	const char *uevent = str_or(sysfs_text(netdev, "uevent", arena), "");

	if (file_exists(netdev, "bonding") || str_after(uevent, "DEVTYPE=bridge"))
		return true;
	return str_after(uevent, "INTERFACE=") && !sysfs_netdev_is_vrf(netdev) &&
	       !str_eq(name, "ovs-system");
}

void scan_netdevs(struct scan *scan, int dir, const char *subdirectory, struct function *function)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings names = sysfs_list(dir, subdirectory, &arena);

	for (size_t i = 0; i < names.count; i++) {
		const char *path = arena_printf(&arena, "%s/%s", subdirectory, names.items[i]);
		struct netdev found = { .link_type = LINK_ETHER, .port = 1 };

		if (!follows_pf(function, names.count)) {
			scoped(fd) int netdev = sysfs_open(dir, path);

			if (!read_netdev(netdev, function, &found))
				continue;
		}
		found.name = arena_strdup(scan->arena, names.items[i]);
		path = arena_printf(&arena, "%s/master", path);
		found.master = sysfs_link_name(dir, path, scan->arena);

		/* The kernel crashes when it is asked for an IPoIB child of a bond. */
		found.master_stands_in = found.master && found.link_type == LINK_ETHER &&
					 is_bond_or_bridge(dir, path, found.master, &arena);
		*arena_push(scan->arena, function->netdevs, function->netdev_count) = found;
	}
}

/* An IPoIB child that was made through netlink has only its iflink to show its parent. */
static const char *ipoib_parent(const struct inventory *inventory, int netdev)
{
	if (sysfs_netdev_type(netdev) != ARPHRD_INFINIBAND)
		return NULL;

	const int parent = sysfs_number(netdev, "iflink", 10, 0);

	if (!parent || parent == sysfs_number(netdev, "ifindex", 10, 0))
		return NULL;
	for_each(function, inventory->functions, inventory->function_count) {
		for_each(own, function->netdevs, function->netdev_count) {
			if (own->index == parent)
				return own->name;
		}
	}
	return NULL;
}

struct strings scan_lower_netdevs(struct scan *scan, const char *name)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(fd) int netdev = sysfs_openf(scan->root, "sys/class/net/%s", name);
	struct strings entries = sysfs_list(netdev, ".", &arena), lowers = { 0 };
	const char *parent = ipoib_parent(scan->inventory, netdev);

	if (parent)
		strings_add(&scan->scratch, &lowers, parent);
	for (size_t i = 0; i < entries.count; i++) {
		const char *lower = str_eq(entries.items[i], "parent")
					    ? sysfs_text(netdev, "parent", &arena)
					    : str_after(entries.items[i], "lower_");

		if (lower)
			strings_add(&scan->scratch, &lowers, arena_strdup(&scan->scratch, lower));
	}
	return lowers;
}
