/* The parts of one scan. Private to this package. */
#pragma once

#include "pkg/daemon/host/inventory/inventory.h"
#include "pkg/kernel/netlink/socket.h"
#include "pkg/kernel/sysfs/sysfs.h"

struct scan {
	int root;
	struct inventory *inventory;
	struct arena *arena;  /* the inventory's */
	struct arena scratch; /* lasts for the scan */
	bool has_ucm;
	struct scan_extras extras;
	struct dma_function *dma_functions; /* complete after scan_bus */
	size_t dma_count;
};

/* One entry of the bus. */
struct pci_entry {
	const char *address;
	struct pci_entry *pf;
	int index;
	int vfs_seen;
	bool is_network;
	struct strings subfunctions;
	const char *net_directory; /* NULL for "net" */
	const char *vf_device;
	struct function *function; /* its place in the inventory; its subfunctions' follow */
};

struct bus {
	int dir;
	struct pci_entry *items; /* in address order, so a PF comes before its VFs */
	size_t count;
	size_t function_count;
};

/* Fills in the bus from the names in its directory, and adds the GPUs to the inventory. */
void scan_bus(struct scan *scan, struct bus *bus, const struct strings *names);

/* Fills in its places, unless it is gone. Call it for a PF before its VFs. */
void scan_function(struct scan *scan, const struct bus *bus, struct pci_entry *seen);

/* dir is the function's directory, and subdirectory its "net" or a virtio device's. */
void scan_netdevs(struct scan *scan, int dir, const char *subdirectory, struct function *function);

/* The interfaces directly beneath a bond, bridge, VLAN, macvlan or IPoIB child. */
struct strings scan_lower_netdevs(struct scan *scan, const char *name);

/* Call it after scan_netdevs, and for a PF before its VFs. */
void scan_rdma(struct scan *scan, int dir, struct function *function);

/* Gives each software RDMA device to the function of its netdev. */
void scan_software_rdma(struct scan *scan);

/* Adds the device in dir to the inventory if it is a GPU. */
void scan_gpu(struct scan *scan, int dir, const char *address, int pci_class);

/* Notes the device in dir if it is the DMA function of a Data Direct card. */
void scan_dma_function(struct scan *scan, int dir, const char *address);

/* The DMA function of the card whose PF is in dir, or NULL. */
const struct dma_function *scan_data_direct(struct scan *scan, int dir);

int scan_host_use(struct scan *scan, struct netlink *route, struct error *err);

/* Asks each PF which of its VFs are disabled. Call it once every RDMA device is known. */
void scan_vf_links(struct scan *scan, struct netlink *route);

/* Call it once every function is known. */
int scan_eswitches(struct scan *scan, struct netlink *route, struct error *err);

/* Removes the functions that have no id. */
void inventory_close_gaps(struct inventory *inventory);

/* Four hex digits from a file such as "vendor", in the inventory's arena; "0000" if unreadable. */
static inline const char *scan_pci_id(struct scan *scan, int dir, const char *file)
{
	return arena_printf(scan->arena, "%04x", sysfs_number(dir, file, 16, 0));
}

static inline int scan_numa_node(int dir)
{
	int node = sysfs_number(dir, "numa_node", 10, -1);

	return node < 0 ? -1 : node;
}

#define PCI_DEVICES "sys/bus/pci/devices"
#define VIRTUAL_DEVICES "sys/devices/virtual"

/* How many devices may stand on one another: the kernel's own limit. */
enum { MAX_NETDEV_NESTING = 8 };
