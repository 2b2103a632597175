/* Tells GPUs from the other display devices and accelerators that servers have. */
#include "pkg/daemon/host/inventory/internal.h"

#include <limits.h>
#include <string.h>

enum {
	CLASS_VGA = 0x0300,
	CLASS_3D = 0x0302,
	CLASS_OTHER_DISPLAY = 0x0380,
	CLASS_ACCELERATOR = 0x1200,

	VENDOR_AMD = 0x1002,
	VENDOR_NVIDIA = 0x10de,
	VENDOR_HUAWEI = 0x19e5,
	VENDOR_HABANA = 0x1da3,
	VENDOR_INTEL = 0x8086,

	INFORMATION_BYTES = 4096,
	DISTANCE_ROW_BYTES = 4 * 1024 + 1, /* the kernel has at most 1,024 nodes */
	FARTHEST_NODE = 255,
};

#define NUMA_NODES "sys/devices/system/node"

static bool is_gpu(int pci_class, int vendor, const char *driver, const char *address)
{
	bool discrete_intel = vendor == VENDOR_INTEL && !str_after(address, "0000:00:");

	switch (pci_class) {
	case CLASS_VGA: /* Most are a BMC's, and old BMCs have a chip with AMD's ID. */
		return vendor == VENDOR_NVIDIA || str_eq(driver, "amdgpu") || discrete_intel;
	case CLASS_OTHER_DISPLAY:
		return vendor == VENDOR_NVIDIA || vendor == VENDOR_AMD || discrete_intel;
	case CLASS_ACCELERATOR: /* FPGAs and offload engines have this class too. */
		return vendor == VENDOR_NVIDIA || vendor == VENDOR_AMD || vendor == VENDOR_HABANA ||
		       vendor == VENDOR_HUAWEI;
	default:
		return pci_class == CLASS_3D;
	}
}

/* The word after a label in the driver's description of a GPU, or NULL. */
static const char *word_after(const char *information, const char *label, struct arena *arena)
{
	const char *line = strstr(information, label);

	if (!line)
		return NULL;

	const char *word = line + strlen(label);

	word += strspn(word, " \t");

	size_t len = strcspn(word, " \t\r\n");

	/* The driver prints question marks until it has initialised the GPU. */
	return len && !memchr(word, '?', len) ? arena_printf(arena, "%.*s", (int)len, word) : NULL;
}

static void read_information(struct scan *scan, struct gpu *gpu)
{
	const char *path = arena_printf(&scan->scratch, "proc/driver/nvidia/gpus/%s/information",
					gpu->pci_address);
	char information[INFORMATION_BYTES];
	long long minor = 0;

	sysfs_value(scan->root, path, information, sizeof(information));
	gpu->uuid = word_after(information, "GPU UUID:", scan->arena);
	gpu->minor =
		str_to_long(str_or(word_after(information, "Device Minor:", &scan->scratch), ""),
			    10, 0, INT_MAX, &minor)
			? (int)minor
			: -1;
}

/* A node's row has an entry for each node that is online, and their numbers can have gaps. */
static void read_numa_distances(struct scan *scan, struct gpu *gpu)
{
	struct strings names = sysfs_list(scan->root, NUMA_NODES, &scan->scratch);
	char row[DISTANCE_ROW_BYTES], *rest = row;

	sysfs_value(scan->root,
		    arena_printf(&scan->scratch, NUMA_NODES "/node%d/distance", gpu->numa_node),
		    row, sizeof(row));
	rest += strspn(rest, " "); /* it starts with a space where there is no node 0 */
	for_each(name, names.items, names.count) {
		long long node = 0, distance = 0;

		if (!str_to_long(str_or(str_after(*name, "node"), ""), 10, 0, INT_MAX, &node))
			continue;
		if (!rest || !str_to_long(strsep(&rest, " "), 10, 1, FARTHEST_NODE, &distance)) {
			gpu->numa_distance_count = 0;
			return;
		}
		*arena_push(scan->arena, gpu->numa_distances, gpu->numa_distance_count) =
			(struct numa_distance){ (int)node, (int)distance };
	}
	if (rest)
		gpu->numa_distance_count = 0;
}

void scan_gpu(struct scan *scan, int dir, const char *address, int pci_class)
{
	struct inventory *inventory = scan->inventory;
	int kind = pci_class >> 8;

	if (kind >> 8 != CLASS_VGA >> 8 && kind != CLASS_ACCELERATOR)
		return;

	const char *driver = sysfs_link_name(dir, "driver", &scan->scratch);

	if (!is_gpu(kind, sysfs_number(dir, "vendor", 16, 0), driver, address) ||
	    file_exists(dir, "physfn"))
		return;

	struct gpu gpu = {
		.pci_address = arena_strdup(scan->arena, address),
		.vendor = scan_pci_id(scan, dir, "vendor"),
		.path = sysfs_resolve(scan->root, PCI_DEVICES, address, scan->arena),
		.numa_node = scan_numa_node(dir),
		.passed_through = driver && strstr(driver, "vfio"),
	};

	read_information(scan, &gpu);
	read_numa_distances(scan, &gpu);
	*arena_push(scan->arena, inventory->gpus, inventory->gpu_count) = gpu;
}
