/* Our own format: "pools" and "rails". Every mistake in it is an error. */
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "pkg/common/ipam_network.h"
#include "pkg/daemon/model/config/formats.h"

enum { FORMAT_VERSION = 1, DEFAULT_SLOTS = 63 };

#define DEFAULT_PREFIX "nvidia.com"

/* In the order of their enums. */
static const char *const modes[] = { "shared", "sriov", "hostdev", NULL };
static const char *const allocations[] = { "spread", "pack", "bundle", "gpu", "ordered", NULL };
static const char *const purposes[] = { "compute", "storage", NULL };
static const char *const apis[] = { "devicePlugin", "dra", NULL };

/* The last two are listed only as suggestions: a file that has one is in another format. */
static const char *const top_keys[] = {
	"version", "rails",          "pools",      "topologyFile", "periodicUpdateInterval",
	"memlock", "multusNetworks", "configList", "resourceList", NULL,
};

static const char *const pool_keys[] = {
	"resourceName", "resourcePrefix",  "mode",    "selectors",
	"rails",        "allocation",      "strict",  "rdmaHcaMax",
	"management",   "excludeTopology", "network", "purpose",
	"namespaces",   "multusNetworks",  "memlock", "api",
	NULL,
};

const char *pool_mode_name(enum pool_mode mode)
{
	return modes[mode];
}

const char *allocation_name(enum allocation_policy allocation)
{
	return allocations[allocation];
}

const char *purpose_name(enum pool_purpose purpose)
{
	return purposes[purpose];
}

const char *pool_api_name(enum pool_api api)
{
	return apis[api];
}

static unsigned kinds_of(const struct pool_config *pool)
{
	unsigned kinds = pool->selectors.count ? 0 : KIND(FUNCTION_VF);

	if (pool->mode != POOL_SRIOV)
		return KIND(FUNCTION_PF);
	for (size_t i = 0; i < pool->selectors.count; i++)
		kinds |= KIND(pool->selectors.items[i].aux_types.count ? FUNCTION_SF : FUNCTION_VF);
	return kinds;
}

static void add_pool(struct reader *reader, struct pool_config pool)
{
	struct config *config = reader->config;

	pool.traits = &own_pool_traits;
	pool.kinds = kinds_of(&pool);
	if (pool.mode == POOL_SHARED && !pool.slots)
		pool.slots = DEFAULT_SLOTS;
	*arena_push(reader->arena, config->pools, config->pool_count) = pool;
}

static void add_default_shared(struct reader *reader, const char *name, enum link_type link_type)
{
	struct selector *selector = arena_new(reader->arena, struct selector, 1);
	struct strings *link_types = &selector->link_types;

	*arena_push(reader->arena, link_types->items, link_types->count) =
		link_type_name(link_type);
	add_pool(reader, (struct pool_config){ .resource_name = name,
					       .mode = POOL_SHARED,
					       .memlock = reader->memlock,
					       .selectors = { selector, 1 } });
}

void own_format_add_defaults(struct reader *reader)
{
	const char *vfs = arena_printf(reader->arena, "%s/" DEFAULT_VF_POOL,
				       str_or(reader->prefix, DEFAULT_PREFIX));

	add_default_shared(reader, DEFAULT_ETHER_POOL, LINK_ETHER);
	add_default_shared(reader, DEFAULT_INFINIBAND_POOL, LINK_INFINIBAND);
	add_pool(reader, (struct pool_config){ .resource_name = vfs,
					       .mode = POOL_SRIOV,
					       .memlock = reader->memlock,
					       .multus_networks = reader->networks,
					       .one_link_type = true });
}

static int read_choices(struct reader *reader, const json_t *object, struct pool_config *pool,
			struct error *err)
{
	int mode = -1, allocation = ALLOCATION_SPREAD, purpose = PURPOSE_COMPUTE;
	int api = POOL_API_DEVICE_PLUGIN;

	if (reader_choice(reader, object, "api", apis, &api, err) < 0 ||
	    reader_choice(reader, object, "mode", modes, &mode, err) < 0 ||
	    reader_choice(reader, object, "allocation", allocations, &allocation, err) < 0 ||
	    reader_choice(reader, object, "purpose", purposes, &purpose, err) < 0)
		return err->code;
	if (mode < 0)
		return error_set(err, -EINVAL,
				 "key \"mode\" is missing; set it to shared, sriov or hostdev");
	pool->api = (enum pool_api)api;
	pool->mode = (enum pool_mode)mode;
	pool->allocation = (enum allocation_policy)allocation;
	pool->purpose = (enum pool_purpose)purpose;
	return 0;
}

static int check_dra(const struct pool_config *pool, struct error *err)
{
	if (strlen(pool->resource_name) > CONFIG_MAX_DRA_NAME)
		return error_set(
			err, -EINVAL,
			"key \"resourceName\": \"%s\" is too long for \"api\": \"dra\"; use "
			"up to %d characters, with the prefix",
			pool->resource_name, CONFIG_MAX_DRA_NAME);
	if (pool->slots > CONFIG_MAX_DRA_SLOTS)
		return error_set(
			err, -EINVAL,
			"key \"rdmaHcaMax\": %d is too many for \"api\": \"dra\"; use up to %d",
			pool->slots, CONFIG_MAX_DRA_SLOTS);
	return 0;
}

static int check_mix(const struct pool_config *pool, struct error *err)
{
	bool shared = pool->mode == POOL_SHARED;

	if (pool->api == POOL_API_DRA && check_dra(pool, err) < 0)
		return err->code;
	if (!shared && pool->slots)
		return error_set(err, -EINVAL,
				 "key \"rdmaHcaMax\" counts a shared pool's slots, but \"mode\" is "
				 "\"%s\"; remove it",
				 modes[pool->mode]);
	if (shared && pool->allocation != ALLOCATION_SPREAD && pool->allocation != ALLOCATION_GPU)
		return error_set(
			err, -EINVAL,
			"key \"allocation\": \"%s\" does not go with \"mode\": \"shared\", where "
			"each slot gives every PF; remove it",
			allocations[pool->allocation]);
	if (pool->strict && pool->allocation != ALLOCATION_GPU)
		return error_set(err, -EINVAL, "key \"strict\" needs \"allocation\": \"gpu\"");
	if (pool->mode == POOL_SRIOV)
		return 0;
	return selectors_require_pfs(&pool->selectors, shared ? "a shared pool" : "a hostdev pool",
				     err);
}

/* whereabouts frees the addresses that Multus has not reported, and there is no Multus here. */
static int check_ipam(const json_t *network, struct error *err)
{
	const json_t *type = document_get(document_get(network, "ipam"), "type");

	if (str_eq(json_string_value(type), "whereabouts"))
		return error_set(
			err, -EINVAL,
			"IPAM \"whereabouts\" frees addresses that Multus has not reported; "
			"use another IPAM plugin, or attach with Multus");
	return 0;
}

static int check_network_rails(struct reader *reader, const json_t *network, struct error *err)
{
	scoped(json) json_t *rails = NULL;
	struct strings names = { 0 };

	if (reader_objects(network, "rails", NETWORK_MAX_RAIL_ENTRIES, &rails, err) < 0)
		return err->code;
	for (size_t i = 0; i < json_array_size(rails); i++) {
		const json_t *rail = json_array_get(rails, i);
		const char *name = reader_word(reader, document_get(rail, "rail"));

		if (check_ipam(rail, err) < 0)
			return err->code;
		if (!name)
			continue;
		/* A rail may have an entry of its own, and one for each plane. */
		if (!document_get(rail, "plane"))
			strings_add(reader->arena, &names, name);
		else if (rail_list_check(reader->config, &(struct strings){ &name, 1 }, err) < 0)
			return err->code;
	}
	return rail_list_check(reader->config, &names, err);
}

/* The CNI checks the rest; these are the mistakes that would otherwise wait for a pod to show. */
static int read_network(struct reader *reader, const json_t *object, json_t **out,
			struct error *err)
{
	json_t *network = document_get(object, "network");

	if (!network)
		return 0;
	if (!json_is_object(network) || document_get(network, "plugins"))
		return document_refuse("network", network, "one plugin's CNI config in { }", err);
	if (check_ipam(network, err) < 0 || ipam_network_check(network, err) < 0 ||
	    check_network_rails(reader, network, err) < 0)
		return error_wrap(err, "key \"network\"");
	*out = network;
	return 0;
}

static int read_pool(struct reader *reader, const json_t *object, struct pool_config *pool,
		     struct error *err)
{
	const struct key_set keys = { .known = pool_keys, .inside = own_selector_keys };
	const struct key_set selector_keys = { .known = own_selector_keys, .outside = pool_keys };

	if (reader_check_keys(reader, object, &keys, err) < 0 ||
	    resource_name_read(reader, object, str_or(reader->prefix, DEFAULT_PREFIX), "_-./",
			       &pool->resource_name, err) < 0 ||
	    read_choices(reader, object, pool, err) < 0 ||
	    selectors_read(reader, object, &selector_keys, &pool->selectors, err) < 0 ||
	    reader_words(reader, object, "rails", &pool->rails, err) < 0 ||
	    rail_list_check(reader->config, &pool->rails, err) < 0 ||
	    document_int(object, "rdmaHcaMax", 1, CONFIG_MAX_SLOTS, &pool->slots, err) < 0 ||
	    document_bool(object, "strict", &pool->strict, err) < 0 ||
	    document_bool(object, "management", &pool->management, err) < 0 ||
	    document_bool(object, "excludeTopology", &pool->exclude_topology, err) < 0 ||
	    holders_read_namespaces(reader, object, &pool->namespaces, err) < 0 ||
	    holders_read_networks(reader, object, &pool->multus_networks, err) < 0 ||
	    holders_read_memlock(reader, object, &pool->memlock, err) < 0 ||
	    read_network(reader, object, &pool->network, err) < 0)
		return err->code;
	return check_mix(pool, err);
}

static int read_pools(struct reader *reader, struct error *err)
{
	const json_t *document = reader->config->document;
	scoped(json) json_t *objects = NULL;

	if (!document_get(document, "pools")) {
		if (holders_read_networks(reader, document, &reader->networks, err) < 0)
			return err->code;
		own_format_add_defaults(reader);
		return 0;
	}
	if (document_get(document, "multusNetworks"))
		return error_set(err, -EINVAL,
				 "key \"multusNetworks\" is for the default pools here; "
				 "move it into one of \"pools\"");
	if (reader_objects(document, "pools", CONFIG_MAX_POOLS, &objects, err) < 0)
		return err->code;
	if (!json_array_size(objects))
		return error_set(
			err, -EINVAL,
			"key \"pools\" is empty; list a pool, or remove the key to get the "
			"default pools");
	for (size_t i = 0; i < json_array_size(objects); i++) {
		struct pool_config pool = { .memlock = reader->memlock };

		reader_at(reader, "pools[%zu]", i);
		if (read_pool(reader, json_array_get(objects, i), &pool, err) < 0)
			return err->code;
		add_pool(reader, pool);
	}
	return 0;
}

int own_format_read(struct reader *reader, struct error *err)
{
	const struct key_set keys = { .known = top_keys };
	struct config *config = reader->config;
	int version = FORMAT_VERSION;

	/* The version comes first: a later one may have keys that this one lacks. */
	if (document_int(config->document, "version", 1, INT_MAX, &version, err) < 0)
		return err->code;
	if (version != FORMAT_VERSION)
		return error_set(err, -EINVAL, "key \"version\": this release reads %d, not %d",
				 FORMAT_VERSION, version);
	if (reader_check_keys(reader, config->document, &keys, err) < 0 ||
	    document_string(config->document, "topologyFile", &config->topology_file, err) < 0 ||
	    holders_read_memlock(reader, config->document, &reader->memlock, err) < 0 ||
	    rail_list_read(reader, err) < 0)
		return err->code;
	config->topology_file = str_or(config->topology_file, NULL);
	return read_pools(reader, err);
}
