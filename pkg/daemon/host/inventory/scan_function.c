/* One function's own attributes. A VF takes from its PF whatever must be equal. */
#include "pkg/daemon/host/inventory/internal.h"

#include <limits.h>
#include <string.h>

#include "pkg/kernel/sysfs/pcie.h"

enum { SIDEBAND_WIDTH = 4 };

/*
 * A guest is not told that a function is a VF. A VF has no link of its own, though some
 * hypervisors invent one; its driver or its device ID may also give it away.
 */
static bool looks_like_vf(int dir, const struct function *function)
{
	static const char *ids[] = { "1004", "1012", "1014", "1016", "1018",
				     "101a", "101c", "101e", "a2d3" };
	const struct strings connectx_vfs = { ids, ARRAY_SIZE(ids) };
	size_t driver_len = function->driver ? strlen(function->driver) : 0;

	if (function->total_vfs || function->num_vfs)
		return false;
	if (file_exists(dir, "physfn") ||
	    (driver_len > 2 && str_eq(function->driver + driver_len - 2, "vf")))
		return true;
	return (function->rdma_count || function->rdma_elsewhere) &&
	       (strings_have(&connectx_vfs, function->device) ||
		sysfs_number(dir, "current_link_width", 10, -1) == 0);
}

static const char *read_user_node(struct scan *scan, int dir, const char *driver)
{
	if (driver && strstr(driver, "vfio")) {
		const char *group = sysfs_link_name(dir, "iommu_group", &scan->scratch);
		const char *name = sysfs_text(dir, "iommu_group/name", &scan->scratch);
		const char *prefix = str_eq(name, "vfio-noiommu") ? "noiommu-" : "";

		return group ? arena_printf(scan->arena, "/dev/vfio/%s%s", prefix, group) : NULL;
	}
	if (driver && strstr(driver, "uio")) {
		struct strings names = sysfs_list(dir, "uio", &scan->scratch);

		return names.count ? arena_printf(scan->arena, "/dev/%s", names.items[0]) : NULL;
	}
	return NULL;
}

static void read_interfaces(struct scan *scan, int dir, const char *net_directory,
			    struct function *function)
{
	scan_netdevs(scan, dir, str_or(net_directory, "net"), function);
	scan_rdma(scan, dir, function);

	const struct rdma_device *device = function_main_device(function);

	if (device && device->port_count)
		function->link_type = device->ports[0].link_type;
	if (!function->link_type && function->netdev_count)
		function->link_type = function->netdevs[0].link_type;
	if (!function->link_type && function->pf)
		function->link_type = function->pf->link_type;
}

static void read_binding(struct scan *scan, int dir, struct function *function)
{
	const char *driver = sysfs_link_name(dir, "driver", &scan->scratch);

	function->driver = function->pf && str_eq(driver, function->pf->driver)
				   ? function->pf->driver
				   : arena_strdup(scan->arena, driver);
	function->user_node = read_user_node(scan, dir, driver);
	function->acpi_index = sysfs_text(dir, "acpi_index", scan->arena);
}

static void read_pf(struct scan *scan, int dir, const struct pci_entry *seen, struct function *pf)
{
	const char *path = sysfs_resolve(scan->root, PCI_DEVICES, seen->address, scan->arena);
	struct pcie_link link = pcie_link_most(dir);

	*pf = (struct function){
		.id = path_base(path),
		.pci_address = path_base(path),
		.vendor = scan_pci_id(scan, dir, "vendor"),
		.device = scan_pci_id(scan, dir, "device"),
		.path = path,
		.numa_node = scan_numa_node(dir),
		.index = -1,
		/* Reading sriov_numvfs would wait for whoever is writing it. */
		.num_vfs = seen->vfs_seen,
		.total_vfs = sysfs_number(dir, "sriov_totalvfs", 10, 0),
		.pcie_mts = link.speed_mts < INT_MAX / 64 ? link.speed_mts * link.width : 0,
	};
	read_binding(scan, dir, pf);
	read_interfaces(scan, dir, seen->net_directory, pf);
	pf->kind = looks_like_vf(dir, pf) ? FUNCTION_VF : FUNCTION_PF;
	pf->data_direct = scan_data_direct(scan, dir);

	/* Product data is slow to read, and a network adapter has more lanes than this. */
	pf->no_fabric = pf->kind == FUNCTION_PF && pf->link_type == LINK_INFINIBAND &&
			pcie_link_now(dir).width <= SIDEBAND_WIDTH && pcie_vpd_has(dir, "SW_MNG");
}

static void read_vf(struct scan *scan, int dir, const struct pci_entry *seen, struct function *vf)
{
	const struct function *pf = seen->pf->function;
	int parent_len = (int)(path_base(pf->path) - pf->path);
	const char *path = arena_printf(scan->arena, "%.*s%s", parent_len, pf->path, seen->address);

	if (!seen->pf->vf_device || str_eq(seen->pf->vf_device, "0000"))
		seen->pf->vf_device = scan_pci_id(scan, dir, "device");
	*vf = (struct function){
		.id = path + parent_len,
		.pci_address = path + parent_len,
		.vendor = pf->vendor,
		.device = seen->pf->vf_device,
		.path = path,
		.kind = FUNCTION_VF,
		.numa_node = pf->numa_node,
		.pf = pf,
		.index = seen->index,
		.no_fabric = pf->no_fabric,
	};
	read_binding(scan, dir, vf);
	read_interfaces(scan, dir, NULL, vf);
}

static void read_subfunction(struct scan *scan, int pf_dir, const struct function *pf,
			     const char *name, struct function *sf)
{
	scoped(fd) int dir = sysfs_open(pf_dir, name);

	if (dir < 0)
		return;

	const char *path = arena_printf(scan->arena, "%s/%s", pf->path, name);

	*sf = (struct function){
		.id = path_base(path),
		.pci_address = pf->pci_address,
		.vendor = pf->vendor,
		.device = pf->device,
		.driver = pf->driver,
		.acpi_index = pf->acpi_index,
		.path = path,
		.kind = FUNCTION_SF,
		.numa_node = pf->numa_node,
		.pf = pf,
		.index = sysfs_number(dir, "sfnum", 10, -1),
		.no_fabric = pf->no_fabric,
	};
	read_interfaces(scan, dir, NULL, sf);
}

void scan_function(struct scan *scan, const struct bus *bus, struct pci_entry *seen)
{
	scoped(fd) int dir = sysfs_open(bus->dir, seen->address);

	if (dir < 0 || (seen->pf && !seen->pf->function->id))
		return; /* unplugged since the first pass */
	if (seen->pf)
		read_vf(scan, dir, seen, seen->function);
	else
		read_pf(scan, dir, seen, seen->function);
	for (size_t i = 0; i < seen->subfunctions.count; i++)
		read_subfunction(scan, dir, seen->function, seen->subfunctions.items[i],
				 &seen->function[1 + i]);
}
