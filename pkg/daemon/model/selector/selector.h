/* Which functions a config means. AND between keys, OR inside a list; an empty list allows all. */
#pragma once

#include "pkg/daemon/host/inventory/inventory.h"

enum { SELECTOR_MAX_RANGES = 256 };

struct index_range {
	int first;
	int last;
};

/* "ens1f0#0,2-7": a PF by name or address, and which of its VFs. No ranges means all. */
struct pf_choice {
	const char *pf;
	struct index_range *ranges;
	size_t range_count;
};

struct pf_choices {
	struct pf_choice *items;
	size_t count;
};

/* Values are already in the kernel's spelling. */
struct selector {
	struct strings vendors;
	struct strings devices;
	struct strings drivers;
	struct strings pci_addresses;
	struct strings acpi_indexes;
	struct strings link_types;
	struct strings pkeys;
	struct strings aux_types; /* only a selector with these matches subfunctions */
	struct strings if_names;
	struct strings rdma_devices;
	struct pf_choices pf_names;
	struct pf_choices root_devices;
	const char *devices_key; /* for reasons, where the file does not call it "devices" */
	bool pf_keys_need_vf;    /* pfNames and rootDevices never match the PF itself */
	bool first_pf_netdev;    /* pfNames knows a PF with two ports by its first netdev only */
	bool is_rdma;
	bool need_vhost_net;
};

/* Alternatives. With none, every function matches. */
struct selectors {
	struct selector *items;
	size_t count;
};

/* *out lives in the arena. An error says which part of the text is wrong. */
int pf_choice_parse(const char *text, struct arena *arena, struct pf_choice *out,
		    struct error *err);

/*
 * The first alternative that matches (a static empty one if there are none), or NULL. In that
 * case, and if why is not NULL, it adds the reason there: `vendor 8086 is not in "vendors"`.
 */
const struct selector *selectors_match(const struct selectors *selectors,
				       const struct function *function, struct text *why);

/* Whether an alternative passes the function on the keys that name devices, such as "pfNames". */
bool selectors_name(const struct selectors *selectors, const struct function *function);

/* The link type, if they ask for one and for nothing else; or NULL. */
const char *selectors_only_link_type(const struct selectors *selectors);
