/*
 * One scan. A first pass over the PCI bus finds the network functions, so that their array can be
 * made once and at its final size. A second reads them.
 */
#include "pkg/daemon/host/inventory/internal.h"

#include <errno.h>
#include <string.h>

static void read_functions(struct scan *scan, const struct bus *bus)
{
	struct function *place = arena_new(scan->arena, struct function, bus->function_count);

	scan->inventory->functions = place;
	for_each(seen, bus->items, bus->count) {
		if (!seen->is_network)
			continue;
		seen->function = place;
		place += 1 + seen->subfunctions.count;
		scan_function(scan, bus, seen);
	}

	/* A function that was unplugged between the two passes has left its place empty. */
	scan->inventory->function_count = bus->function_count;
	inventory_close_gaps(scan->inventory);
}

static int check_shortage(struct error *err)
{
	const int shortage = sysfs_take_shortage();

	return shortage ? error_set(err, shortage, "cannot read sys: %s", strerror(-shortage)) : 0;
}

static int scan_functions(struct scan *scan, struct error *err)
{
	struct strings names;
	int rc = dir_list(scan->root, PCI_DEVICES, &scan->scratch, &names);

	if (rc < 0 && rc != -ENOENT)
		return error_set(err, rc, "cannot list " PCI_DEVICES ": %s", strerror(-rc));

	scoped(fd) int dir = sysfs_open(scan->root, PCI_DEVICES);
	struct bus bus = { .dir = dir };

	scan_bus(scan, &bus, &names);
	read_functions(scan, &bus);
	return check_shortage(err);
}

static int scan_links(struct scan *scan, struct error *err)
{
	scoped(netlink) struct netlink route = { 0 };

	if (!scan->inventory->function_count)
		return 0;
	scan_software_rdma(scan);
	if (netlink_open(&route, NETLINK_ROUTE, err) < 0 || scan_host_use(scan, &route, err) < 0)
		return err->code;
	if (scan->extras.eswitches && scan_eswitches(scan, &route, err) < 0)
		return err->code;
	if (scan->extras.vf_links)
		scan_vf_links(scan, &route);
	return check_shortage(err);
}

static void read_host_facts(struct scan *scan)
{
	struct inventory *inventory = scan->inventory;

	inventory->netns_exclusive = sysfs_rdma_is_exclusive(scan->root);
	inventory->has_uverbs = file_exists(scan->root, "sys/class/infiniband_verbs");
	inventory->has_rdma_cm = file_exists(scan->root, "dev/infiniband/rdma_cm");
	inventory->has_vhost_net =
		file_exists(scan->root, "dev/vhost-net") && file_exists(scan->root, "dev/net/tun");
	scan->has_ucm = file_exists(scan->root, "sys/class/infiniband_cm");
}

int inventory_scan(const char *host_root, struct scan_extras extras, struct inventory **out,
		   struct error *err)
{
	scoped(fd) int root = sysfs_open(AT_FDCWD, host_root);

	if (root < 0)
		return error_errno(err, "cannot open the host root %s", host_root);
	if (!file_exists(root, "sys"))
		return error_set(err, -ENOENT, "the host root %s has no sys; check --host-root",
				 host_root);

	scoped(inventory) struct inventory *inventory = xcalloc(1, sizeof(*inventory));
	struct scan scan = {
		.root = root, .inventory = inventory, .arena = &inventory->arena, .extras = extras
	};

	sysfs_take_shortage();
	read_host_facts(&scan);

	int rc = scan_functions(&scan, err);

	if (rc == 0)
		rc = scan_links(&scan, err);
	drop_arena(&scan.scratch);
	if (rc < 0)
		return error_wrap(err, "host root %s", host_root);
	*out = take(inventory);
	return 0;
}
