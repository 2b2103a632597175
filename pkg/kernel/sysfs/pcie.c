#include "pkg/kernel/sysfs/pcie.h"

#include <endian.h>
#include <linux/pci_regs.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "pkg/kernel/sysfs/sysfs.h"

enum { WIDEST_LINK = 32, VPD_BYTES = 1024 };

/* Product data is a list of tagged resources, and the read-only one is a list of keywords. */
enum { VPD_LARGE_TAG = 0x80, VPD_READ_ONLY_TAG = 0x90, VPD_HEADER_BYTES = 3 };

static struct pcie_link read_link(int device, const char *speed, const char *width)
{
	int lanes = sysfs_number(device, width, 10, 0);

	/* A device that does not answer reads as all ones. */
	return (struct pcie_link){ sysfs_thousandths(device, speed),
				   lanes > 0 && lanes <= WIDEST_LINK ? lanes : 0 };
}

struct pcie_link pcie_link_now(int device)
{
	return read_link(device, "current_link_speed", "current_link_width");
}

struct pcie_link pcie_link_most(int device)
{
	return read_link(device, "max_link_speed", "max_link_width");
}

static bool read_register(int config, unsigned offset, uint32_t *out)
{
	uint32_t stored = 0;

	if (pread(config, &stored, sizeof(stored), offset) != sizeof(stored))
		return false;
	*out = le32toh(stored);
	return *out != UINT32_MAX;
}

struct pcie_acs pcie_acs(int device)
{
	scoped(fd) int config = sysfs_open_file(device, "config");
	unsigned offset = PCI_CFG_SPACE_SIZE;
	uint32_t value = 0;

	/* The bound ends a list that loops. */
	for (int left = PCI_CFG_SPACE_EXP_SIZE / 8; left; left--) {
		if (!read_register(config, offset, &value))
			break;
		if (PCI_EXT_CAP_ID(value) == PCI_EXT_CAP_ID_ACS) {
			if (!read_register(config, offset + PCI_ACS_CAP, &value))
				break;
			return (struct pcie_acs){ .known = true,
						  .redirects_requests = (value >> 16) & PCI_ACS_RR,
						  .redirects_completions =
							  (value >> 16) & PCI_ACS_CR };
		}
		offset = PCI_EXT_CAP_NEXT(value);
		if (offset < PCI_CFG_SPACE_SIZE)
			return (struct pcie_acs){ .known = true };
	}
	return (struct pcie_acs){ 0 };
}

static size_t read_vpd(int device, uint8_t bytes[VPD_BYTES])
{
	scoped(fd) int vpd = sysfs_open_file(device, "vpd");
	ssize_t len = vpd < 0 ? 0 : read(vpd, bytes, VPD_BYTES);

	return len > 0 ? (size_t)len : 0;
}

bool pcie_vpd_has(int device, const char *text)
{
	uint8_t bytes[VPD_BYTES];
	size_t len = read_vpd(device, bytes);

	return len && memmem(bytes, len, text, strlen(text));
}

static const char *find_keyword(const uint8_t *fields, size_t len, const char *keyword,
				struct arena *arena)
{
	for (size_t at = 0; at + VPD_HEADER_BYTES <= len;) {
		const uint8_t *field = fields + at, *value = field + VPD_HEADER_BYTES;
		int size = field[2];

		at += VPD_HEADER_BYTES + (size_t)size;
		if (at <= len && size && *value && memcmp(field, keyword, 2) == 0)
			return arena_printf(arena, "%.*s", size, (const char *)value);
	}
	return NULL;
}

const char *vpd_keyword(const uint8_t *bytes, size_t len, const char *keyword, struct arena *arena)
{
	/* The only small tag in product data is the one that ends it. */
	for (size_t at = 0; at + VPD_HEADER_BYTES <= len && bytes[at] & VPD_LARGE_TAG;) {
		size_t start = at + VPD_HEADER_BYTES;
		size_t size = bytes[at + 1] | (size_t)bytes[at + 2] << 8;

		if (bytes[at] == VPD_READ_ONLY_TAG)
			return find_keyword(bytes + start, size < len - start ? size : len - start,
					    keyword, arena);
		at = start + size;
	}
	return NULL;
}

const char *pcie_vpd_keyword(int device, const char *keyword, struct arena *arena)
{
	uint8_t bytes[VPD_BYTES];

	return vpd_keyword(bytes, read_vpd(device, bytes), keyword, arena);
}
