/*
 * Data Direct: a card reaches its GPU through a second PCI function, in another part of the tree.
 * sysfs has no link between the two. Their product data has the same V3 keyword, which is how
 * rdma-core's rdma_topo matches them.
 */
#include "pkg/daemon/host/inventory/internal.h"

#include "pkg/kernel/sysfs/pcie.h"

#define CARD_KEYWORD "V3"

enum { VENDOR_MELLANOX = 0x15b3, DEVICE_DATA_DIRECT = 0x2100 };

void scan_dma_function(struct scan *scan, int dir, const char *address)
{
	if (sysfs_number(dir, "vendor", 16, 0) != VENDOR_MELLANOX ||
	    sysfs_number(dir, "device", 16, 0) != DEVICE_DATA_DIRECT)
		return;

	const struct dma_function function = {
		.pci_address = arena_strdup(scan->arena, address),
		.path = sysfs_resolve(scan->root, PCI_DEVICES, address, scan->arena),
		.card = pcie_vpd_keyword(dir, CARD_KEYWORD, scan->arena),
	};

	if (function.card)
		*arena_push(scan->arena, scan->dma_functions, scan->dma_count) = function;
}

const struct dma_function *scan_data_direct(struct scan *scan, int dir)
{
	/* Product data is slow to read, so other hosts are spared it. */
	if (!scan->dma_count || sysfs_number(dir, "vendor", 16, 0) != VENDOR_MELLANOX)
		return NULL;

	const char *card = pcie_vpd_keyword(dir, CARD_KEYWORD, &scan->scratch);

	for_each(function, scan->dma_functions, scan->dma_count) {
		if (str_eq(function->card, card))
			return function;
	}
	return NULL;
}
