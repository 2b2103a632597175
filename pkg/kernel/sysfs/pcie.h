/* What a PCI device's directory says of its link and its configuration space. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "pkg/base/mem.h"

/* A field is 0 where it is not known. */
struct pcie_link {
	int speed_mts; /* megatransfers a second on each lane */
	int width;
};

struct pcie_link pcie_link_now(int device);
struct pcie_link pcie_link_most(int device);

/* Which peer-to-peer traffic a bridge sends up to the root complex. */
struct pcie_acs {
	bool known; /* reading it needs CAP_SYS_ADMIN */
	bool redirects_requests;
	bool redirects_completions;
};

struct pcie_acs pcie_acs(int device);

/* Whether the vital product data holds this text. Slow: the device gives four bytes at a time. */
bool pcie_vpd_has(int device, const char *text);

/* The value of a two-letter keyword in its read-only section, in the arena; or NULL. As slow. */
const char *pcie_vpd_keyword(int device, const char *keyword, struct arena *arena);

/* The same from memory. An empty value counts as none. */
const char *vpd_keyword(const uint8_t *bytes, size_t len, const char *keyword, struct arena *arena);
