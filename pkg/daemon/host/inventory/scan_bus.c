/* The first pass: which entries of the PCI bus are network functions, and whose VFs they are. */
#include "pkg/daemon/host/inventory/internal.h"

#include <limits.h>
#include <string.h>

#include "pkg/base/pci.h"

enum { BASE_CLASS_NETWORK = 0x02, CLASS_INFINIBAND_BUS = 0x0c06 };

static int compare_pci_entries(const void *a, const void *b)
{
	return pci_address_compare(((const struct pci_entry *)a)->address,
				   ((const struct pci_entry *)b)->address);
}

static struct pci_entry *find_pci_entry(const struct bus *bus, const char *address)
{
	const struct pci_entry key = { .address = address };

	return address ? bsearch(&key, bus->items, bus->count, sizeof(key), compare_pci_entries)
		       : NULL;
}

static void adopt(struct pci_entry *pf, struct pci_entry *vf, int index)
{
	vf->is_network = true;
	vf->pf = pf;
	vf->index = index;
	pf->vfs_seen++;
}

/* One listing of a PF shows its VFs with their numbers, its subfunctions and its virtio device. */
static void scan_bus_children(struct scan *scan, const struct bus *bus, struct pci_entry *pf,
			      int dir)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings names = sysfs_list(dir, ".", &arena);

	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i], *number = str_after(name, "virtfn");
		long long index = 0;

		if (number && str_to_long(number, 10, 0, INT_MAX, &index)) {
			struct pci_entry *vf =
				find_pci_entry(bus, sysfs_link_name(dir, name, &arena));

			if (vf && vf > pf)
				adopt(pf, vf, (int)index);
		} else if (strstr(name, ".sf.")) {
			strings_add(&scan->scratch, &pf->subfunctions,
				    arena_strdup(&scan->scratch, name));
		} else if (str_after(name, "virtio")) {
			pf->net_directory = arena_printf(&scan->scratch, "%s/net", name);
		}
	}
}

static bool is_network(int dir, int pci_class)
{
	return pci_class >> 16 == BASE_CLASS_NETWORK || pci_class >> 8 == CLASS_INFINIBAND_BUS ||
	       file_exists(dir, "infiniband") || (pci_class == 0 && file_exists(dir, "net"));
}

static void scan_bus_device(struct scan *scan, const struct bus *bus, struct pci_entry *device)
{
	scoped(fd) int dir = sysfs_open(bus->dir, device->address);
	int pci_class = sysfs_number(dir, "class", 16, 0);

	if (!is_network(dir, pci_class)) {
		scan_gpu(scan, dir, device->address, pci_class);
		scan_dma_function(scan, dir, device->address);
		return;
	}

	/* A VF that is being made has physfn before its PF has the virtfn link. */
	struct pci_entry *pf = find_pci_entry(bus, sysfs_link_name(dir, "physfn", &scan->scratch));

	device->is_network = true;
	if (pf && pf < device && pf->is_network)
		adopt(pf, device, pf->vfs_seen);
	else
		scan_bus_children(scan, bus, device, dir);
}

void scan_bus(struct scan *scan, struct bus *bus, const struct strings *names)
{
	char address[PCI_ADDRESS_SIZE];

	bus->items = arena_new(&scan->scratch, struct pci_entry, names->count);
	for (size_t i = 0; i < names->count; i++) {
		if (pci_address_parse(names->items[i], address))
			bus->items[bus->count++].address = names->items[i];
	}
	qsort(bus->items, bus->count, sizeof(*bus->items), compare_pci_entries);
	for (size_t i = 0; i < bus->count; i++) {
		if (!bus->items[i].pf)
			scan_bus_device(scan, bus, &bus->items[i]);
		if (bus->items[i].is_network)
			bus->function_count += 1 + bus->items[i].subfunctions.count;
	}
}
