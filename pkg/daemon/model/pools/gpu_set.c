#include "pkg/daemon/model/pools/gpu_set.h"

#include <string.h>

#include "pkg/base/pci.h"
#include "pkg/daemon/model/pools/dra_names.h"

/* A driver's own attributes may be written with its name in front, or without. */
static const char *attribute(const json_t *device, const char *domain, const char *name)
{
	const json_t *attributes = json_object_get(device, "attributes");
	scoped(mem) char *qualified = xprintf("%s/%s", domain, name);

	return str_or(json_text_at(json_object_get(attributes, qualified), "string"),
		      json_text_at(json_object_get(attributes, name), "string"));
}

/* A PCI address or a UUID, which for a MIG device are its parent's. Or NULL. */
static const char *identity_of(const json_t *device, const char *driver)
{
	const char *address = attribute(device, "resource.kubernetes.io", "pciBusID");
	const char *uuid =
		str_or(attribute(device, driver, "parentUUID"), attribute(device, driver, "uuid"));
	char parsed[PCI_ADDRESS_SIZE];

	if (address && pci_address_parse(address, parsed))
		return address;
	return uuid && str_after(uuid, "GPU-") ? uuid : NULL;
}

static bool is_superseded(const json_t *spec, const json_t *slices)
{
	const json_t *pool = json_object_get(spec, "pool");
	const char *name = NULL;
	json_t *slice = NULL;

	json_object_foreach((json_t *)slices, name, slice) {
		const json_t *other = json_object_get(slice, "spec");
		const json_t *others = json_object_get(other, "pool");

		if (json_int_at(others, "generation", 0) > json_int_at(pool, "generation", 0) &&
		    str_eq(json_text_at(others, "name"), json_text_at(pool, "name")) &&
		    str_eq(json_text_at(other, "driver"), json_text_at(spec, "driver")))
			return true;
	}
	return false;
}

static void note_devices(const json_t *spec, const char *driver, json_t *names)
{
	const json_t *device = NULL;
	size_t i = 0;

	json_array_foreach(json_object_get(spec, "devices"), i, device) {
		const char *name = json_text_at(device, "name");
		const char *identity = identity_of(device, driver);

		if (!name || !identity)
			continue;
		/* A name that two pools give to different devices says nothing. */
		if (json_object_get(names, name) && !str_eq(json_text_at(names, name), identity))
			json_object_set(names, name, json_null());
		else
			json_put_text(names, name, identity);
	}
}

void gpu_names_update(json_t *published, const json_t *slices)
{
	scoped(json) json_t *drivers = must(json_object());
	const char *name = NULL;
	json_t *slice = NULL;

	json_object_foreach((json_t *)slices, name, slice) {
		const json_t *spec = json_object_get(slice, "spec");
		const char *driver = json_text_at(spec, "driver");

		if (!driver || is_superseded(spec, slices))
			continue;
		if (!json_object_get(drivers, driver))
			json_object_set_new(drivers, driver, must(json_object()));
		note_devices(spec, driver, json_object_get(drivers, driver));
	}
	json_object_update(published, drivers);
}

struct tally {
	const struct gpu_lookup *lookup;
	size_t *users; /* for each GPU of the inventory, how many of the containers have it */
	bool *has;     /* likewise, for the container that is being counted */
	struct strings unplaced;
};

static struct tally tally_new(const struct gpu_lookup *lookup)
{
	const size_t count = lookup->inventory->gpu_count;

	return (struct tally){ .lookup = lookup,
			       .users = arena_new(lookup->arena, size_t, count),
			       .has = arena_new(lookup->arena, bool, count) };
}

static void note_gpu(struct tally *tally, const struct gpu *gpu)
{
	if (gpu)
		tally->has[gpu - tally->lookup->inventory->gpus] = true;
}

static void end_container(struct tally *tally)
{
	for (size_t i = 0; i < tally->lookup->inventory->gpu_count; i++) {
		tally->users[i] += tally->has[i];
		tally->has[i] = false;
	}
}

/* Many plugins number their devices, so a bare index is a GPU only under a name that says so. */
static void note_plugged(struct tally *tally, const struct assignment *held)
{
	const bool names_gpus = strcasestr(held->resource, "gpu");

	if (pools_find(tally->lookup->pools, held->resource))
		return;
	for_each(id, held->ids.items, held->ids.count) {
		size_t digits = strspn(*id, "0123456789");
		bool is_index = digits && (!(*id)[digits] || str_after(*id + digits, "::"));

		if (!is_index || names_gpus)
			note_gpu(tally, inventory_find_gpu(tally->lookup->inventory, *id));
	}
}

static const struct gpu *claimed_gpu(const struct gpu_lookup *lookup, const char *driver,
				     const char *device)
{
	const char *identity = json_text_at(json_object_get(lookup->published, driver), device);
	const struct gpu *gpu = inventory_find_gpu(lookup->inventory, identity);

	if (gpu || (identity && !str_after(identity, "GPU-")))
		return gpu;

	/* The host shows no UUID until the GPU has been initialised. */
	gpu = inventory_find_dra_gpu(lookup->inventory, driver, device);
	return gpu && identity && gpu->uuid ? NULL : gpu;
}

static void note_claimed(struct tally *tally, const char *driver, const char *device)
{
	struct arena *arena = tally->lookup->arena;

	if (!driver || !device || str_eq(driver, DRA_DRIVER))
		return;

	const struct gpu *gpu = claimed_gpu(tally->lookup, driver, device);

	note_gpu(tally, gpu);
	if (gpu || !strcasestr(driver, "gpu"))
		return;

	const char *why =
		arena_printf(arena, "device %s of the DRA driver %s is none of this node's GPUs",
			     device, driver);

	if (!strings_have(&tally->unplaced, why))
		strings_add(arena, &tally->unplaced, why);
}

/* A GPU that more of the containers have comes first, and otherwise they are in address order. */
static struct gpu_set set_of(const struct tally *tally, size_t containers)
{
	const struct inventory *inventory = tally->lookup->inventory;
	struct gpu_set set = { .unplaced_count = tally->unplaced.count,
			       .unplaced =
				       tally->unplaced.count ? tally->unplaced.items[0] : NULL };

	for (size_t users = containers; users; users--) {
		for (size_t i = 0; i < inventory->gpu_count; i++) {
			if (tally->users[i] == users)
				*arena_push(tally->lookup->arena, set.items, set.count) =
					&inventory->gpus[i];
		}
	}
	return set;
}

static bool is_of_pod(const struct assignment *held, const struct allocation *row)
{
	return row->listed && held->source == SOURCE_LISTED &&
	       str_eq(held->pod_name, row->pod_name) &&
	       str_eq(held->pod_namespace, row->pod_namespace);
}

static bool shows_any(const struct gpu_lookup *lookup, const struct assignment *held,
		      const struct gpu_set *set)
{
	for_each(id, held->ids.items, held->ids.count) {
		const struct gpu *gpu = claimed_gpu(lookup, held->resource, *id);

		for (size_t i = 0; i < set->count; i++) {
			if (set->items[i] == gpu)
				return true;
		}
	}
	return false;
}

/*
 * PodResources shows a container the whole claim even if it names one request. That is likely where
 * two containers are shown the same GPUs, and each has slots for only some of them.
 */
static const char *doubt_about(const struct gpu_lookup *lookup, const struct assignments *report,
			       const struct allocation *row, const struct gpu_set *set)
{
	struct strings rivals = { 0 };

	if (!allocation_is_exclusive(row) || row->ids.count >= set->count)
		return NULL;
	for_each(held, report->items, report->count) {
		if (is_of_pod(held, row) && str_eq(held->resource, row->resource) &&
		    !str_eq(held->container, row->container))
			strings_add(lookup->arena, &rivals, held->container);
	}
	for_each(held, report->items, report->count) {
		if (held->dynamic && is_of_pod(held, row) &&
		    strings_have(&rivals, held->container) && shows_any(lookup, held, set))
			return arena_printf(
				lookup->arena,
				"containers %s and %s use one claim, and the kubelet does "
				"not show which of its GPUs each has; give each a claim of "
				"its own",
				row->container, held->container);
	}
	return NULL;
}

struct gpu_set gpus_of_container(const struct gpu_lookup *lookup, const struct assignments *report,
				 const struct allocation *row)
{
	struct tally tally = tally_new(lookup);

	for_each(held, report->items, report->count) {
		if (!is_of_pod(held, row) || !str_eq(held->container, row->container))
			continue;
		if (!held->dynamic)
			note_plugged(&tally, held);
		for (size_t i = 0; held->dynamic && i < held->ids.count; i++)
			note_claimed(&tally, held->resource, held->ids.items[i]);
	}
	end_container(&tally);

	struct gpu_set set = set_of(&tally, 1);

	set.doubt = doubt_about(lookup, report, row, &set);
	return set;
}

static void note_use(struct tally *tally, const struct pod_devices *pod,
		     const struct request_use *use)
{
	const json_t *result = NULL;
	size_t i = 0;

	json_array_foreach(json_object_get(pod->results, use->claim), i, result) {
		if (use_covers(use, use->claim, json_text_at(result, "request")))
			note_claimed(tally, json_text_at(result, "driver"),
				     json_text_at(result, "device"));
	}
}

/* A container of NULL stands for them all. */
static void note_container(struct tally *tally, const struct pod_devices *pod,
			   const char *container)
{
	for_each(held, pod->plugged, pod->plugged_count) {
		if (!container || str_eq(held->container, container))
			note_plugged(tally, held);
	}
	for_each(use, pod->uses, pod->use_count) {
		if (!container || str_eq(use->container, container))
			note_use(tally, pod, use);
	}
	if (!container)
		note_use(tally, pod, &(const struct request_use){ .claim = pod->claim });
	end_container(tally);
}

struct gpu_set gpus_of_request(const struct gpu_lookup *lookup, const struct pod_devices *pod,
			       const char *request)
{
	struct strings containers = pod_devices_containers(pod, request, lookup->arena);
	struct tally tally = tally_new(lookup);

	if (!containers.count)
		strings_add(lookup->arena, &containers, NULL);
	for_each(container, containers.items, containers.count)
		note_container(&tally, pod, *container);

	struct gpu_set set = set_of(&tally, containers.count);

	set.doubt = set.count > 1 ? pod->doubt : NULL;
	return set;
}
