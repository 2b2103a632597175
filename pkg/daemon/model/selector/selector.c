#include "pkg/daemon/model/selector/selector.h"

/* Every test below returns true for a match. Otherwise it explains, unless why is NULL. */

static bool lacks(const char *what, const char *value, const char *key, struct text *why)
{
	if (why && value)
		text_printf(why, "%s %s is not in \"%s\"", what, value, key);
	else if (why)
		text_printf(why, "it has no %s to match \"%s\"", what, key);
	return false;
}

static bool listed(const struct strings *list, const char *what, const char *value, const char *key,
		   struct text *why)
{
	return !list->count || strings_have(list, value) || lacks(what, value, key, why);
}

static bool has_netdev(const struct strings *names, const struct function *function,
		       struct text *why)
{
	for (size_t i = 0; i < function->netdev_count; i++) {
		if (strings_have(names, function->netdevs[i].name))
			return true;
	}
	return !names->count ||
	       lacks("netdev", function->netdev_count ? function->netdevs[0].name : NULL, "ifNames",
		     why);
}

static bool has_rdma_device(const struct strings *names, const struct function *function,
			    struct text *why)
{
	for (size_t i = 0; i < function->rdma_count; i++) {
		if (strings_have(names, function->rdma[i].name))
			return true;
	}
	return !names->count ||
	       lacks("RDMA device", function->rdma_count ? function->rdma[0].name : NULL,
		     "rdmaDevices", why);
}

static bool has_index(const struct pf_choice *choice, int index)
{
	for (size_t i = 0; i < choice->range_count; i++) {
		if (index >= choice->ranges[i].first && index <= choice->ranges[i].last)
			return true;
	}
	return !choice->range_count;
}

/* One of the two keys that choose by PF. */
struct pf_key {
	const char *name;
	const char *what;
	const char *(*pf_name)(const struct selector *selector, const struct function *pf,
			       size_t n);
};

static const char *nth_netdev(const struct selector *selector, const struct function *pf, size_t n)
{
	return n < pf->netdev_count && !(n && selector->first_pf_netdev) ? pf->netdevs[n].name
									 : NULL;
}

static const char *nth_address(const struct selector *selector, const struct function *pf, size_t n)
{
	(void)selector;
	return n ? NULL : pf->pci_address;
}

static const struct pf_key pf_names = { "pfNames", "PF netdev", nth_netdev };
static const struct pf_key root_devices = { "rootDevices", "PF", nth_address };

static bool has_pf(const struct selector *selector, const struct pf_choices *choices,
		   const struct pf_key *key, const struct function *function, struct text *why)
{
	const struct function *pf = function->pf ? function->pf : function;
	const char *name = NULL, *named = NULL;

	if (!choices->count)
		return true;
	if (!function->pf && selector->pf_keys_need_vf)
		return lacks("parent PF", NULL, key->name, why);
	for (size_t n = 0; (name = key->pf_name(selector, pf, n)); n++) {
		for (size_t i = 0; i < choices->count; i++) {
			if (!str_eq_nocase(choices->items[i].pf, name))
				continue;
			if (has_index(&choices->items[i], function->index))
				return true;
			named = name;
		}
	}
	if (!named)
		return lacks(key->what, key->pf_name(selector, pf, 0), key->name, why);
	if (!function->pf)
		return lacks("VF number", NULL, key->name, why);
	if (why)
		text_printf(why, "number %d of %s is outside the ranges in \"%s\"", function->index,
			    named, key->name);
	return false;
}

static bool has_kind(const struct selector *selector, const struct function *function,
		     struct text *why)
{
	bool subfunction = function->kind == FUNCTION_SF;

	if (subfunction == (selector->aux_types.count > 0))
		return true;
	if (why)
		text_printf(why, subfunction ? "a subfunction needs \"auxTypes\""
					     : "\"auxTypes\" matches only subfunctions");
	return false;
}

/*
 * In exclusive mode a VF inside a pod shows neither its netdev nor its RDMA device. After a switch
 * from another plugin the ledger has never seen them either, so its PF speaks for it.
 */
static bool has_rdma(const struct function *function, struct text *why)
{
	bool in_pod = function->driver && !function->user_node &&
		      (!function->netdev_count || function->netdev_recalled);

	if (function->rdma_count || (in_pod && function->pf && function->pf->rdma_count))
		return true;
	return lacks("RDMA device", NULL, "isRdma", why);
}

/* A function that leads to no network matches only a selector that names it or its PF. */
static bool has_fabric(const struct selector *selector, const struct function *function,
		       struct text *why)
{
	if (!function->no_fabric || selector->pci_addresses.count || selector->if_names.count ||
	    selector->rdma_devices.count || selector->pf_names.count ||
	    selector->root_devices.count)
		return true;
	if (why)
		text_printf(why,
			    "it manages NVLink and leads to no network; a selector must name it");
	return false;
}

static bool names_device(const struct selector *selector, const struct function *function,
			 struct text *why)
{
	return has_kind(selector, function, why) &&
	       listed(&selector->pci_addresses, "address", function->pci_address, "pciAddresses",
		      why) &&
	       has_pf(selector, &selector->pf_names, &pf_names, function, why) &&
	       has_pf(selector, &selector->root_devices, &root_devices, function, why) &&
	       has_netdev(&selector->if_names, function, why) &&
	       has_rdma_device(&selector->rdma_devices, function, why) &&
	       listed(&selector->acpi_indexes, "ACPI index", function->acpi_index, "acpiIndexes",
		      why);
}

/* The keys that name devices come first, so that a reason is about the narrowest key. */
static bool matches(const struct selector *selector, const struct function *function,
		    struct text *why)
{
	return names_device(selector, function, why) &&
	       listed(&selector->vendors, "vendor", function->vendor, "vendors", why) &&
	       listed(&selector->devices, "device ID", function->device,
		      str_or(selector->devices_key, "devices"), why) &&
	       listed(&selector->drivers, "driver", function->driver, "drivers", why) &&
	       listed(&selector->link_types, "link type", link_type_name(function->link_type),
		      "linkTypes", why) &&
	       listed(&selector->pkeys, "partition key", function->pkey, "pKeys", why) &&
	       (!selector->is_rdma || has_rdma(function, why)) &&
	       has_fabric(selector, function, why);
}

const struct selector *selectors_match(const struct selectors *selectors,
				       const struct function *function, struct text *why)
{
	static const struct selector anything = { 0 };

	if (!selectors->count)
		return has_fabric(&anything, function, why) ? &anything : NULL;
	for (size_t i = 0; i < selectors->count; i++) {
		if (matches(&selectors->items[i], function, NULL))
			return &selectors->items[i];
	}
	for (size_t i = 0; why && i < selectors->count; i++) {
		if (selectors->count > 1)
			text_printf(why, "%sselectors[%zu]: ", i ? "; " : "", i);
		matches(&selectors->items[i], function, why);
	}
	return NULL;
}

bool selectors_name(const struct selectors *selectors, const struct function *function)
{
	for_each(selector, selectors->items, selectors->count) {
		if (names_device(selector, function, NULL))
			return true;
	}
	return false;
}

const char *selectors_only_link_type(const struct selectors *selectors)
{
	const struct selector *only = selectors->count == 1 ? selectors->items : NULL;

	if (!only || only->link_types.count != 1 || only->vendors.count || only->devices.count ||
	    only->drivers.count || only->pci_addresses.count || only->if_names.count ||
	    only->rdma_devices.count || only->acpi_indexes.count || only->pkeys.count ||
	    only->aux_types.count || only->pf_names.count || only->root_devices.count)
		return NULL;
	return only->link_types.items[0];
}
