#include <errno.h>

#include "pkg/base/json.h"
#include "pkg/daemon/model/ledger/ledger.h"
#include "pkg/daemon/model/ledger/version_1.h"

struct decoder {
	struct arena *arena;
	const char *missing; /* the first key that a record needs and lacks */
};

static const char *optional(struct decoder *decoder, const json_t *record, const char *key)
{
	return arena_strdup(decoder->arena, json_text_at(record, key));
}

static const char *required(struct decoder *decoder, const json_t *record, const char *key)
{
	const char *text = optional(decoder, record, key);

	if (str_empty(text) && !decoder->missing)
		decoder->missing = key;
	return str_or(text, "");
}

static int number(const json_t *record, const char *key)
{
	return (int)json_int_at(record, key, 0);
}

/* The enum value, from 0 to last, that name_of spells as the record does; else 0. */
#define named(record, key, name_of, last)                                                          \
	({                                                                                         \
		int value_ = (last);                                                               \
		while (value_ && !str_eq(name_of(value_), json_text_at(record, key)))              \
			value_--;                                                                  \
		value_;                                                                            \
	})

static enum link_type link_type_of(const json_t *record, enum link_type fallback)
{
	if (!json_text_at(record, "linkType"))
		return fallback;
	return named(record, "linkType", link_type_name, LINK_INFINIBAND);
}

/* A plane that has never had a PF has no record, so the numbers of the others may have gaps. */
static void decode_plane(struct decoder *decoder, const json_t *record, struct rails *rails)
{
	const struct plane plane = {
		.number = number(record, "plane"),
		.pf_address = required(decoder, record, "pf"),
		.port = number(record, "port"),
		.rate = { number(record, "rateMbps"), link_type_of(record, LINK_UNKNOWN) },
	};
	const char *name = required(decoder, record, "name");
	struct rail *rail = NULL;

	for (size_t i = 0; plane.number && i < rails->count && i < CONFIG_MAX_RAILS; i++) {
		if (str_eq(rails->items[i].name, name))
			rail = &rails->items[i];
	}
	if (!rail)
		rail = arena_push(decoder->arena, rails->items, rails->count);
	rail->name = name;
	*arena_push(decoder->arena, rail->planes, rail->plane_count) = plane;
}

static void decode_rdma(struct decoder *decoder, const json_t *record, enum link_type link_type,
			struct rdma_device *device)
{
	json_t *port;
	size_t i;

	device->name = required(decoder, record, "name");
	device->uverbs = optional(decoder, record, "uverbs");
	device->ucm = optional(decoder, record, "ucm");
	json_array_foreach(json_object_get(record, "ports"), i, port)
		*arena_push(decoder->arena, device->ports, device->port_count) = (struct rdma_port){
			.number = (int)json_int_at(port, "number", 1),
			.link_type = link_type_of(port, link_type),
			.umad = optional(decoder, port, "umad"),
			.issm = optional(decoder, port, "issm"),
		};
}

static void decode_function(struct decoder *decoder, const json_t *record,
			    struct function *function)
{
	json_t *item;
	size_t i;

	function->id = required(decoder, record, "id");
	function->pci_address = str_or(optional(decoder, record, "pciAddress"), function->id);
	function->device = optional(decoder, record, "device");
	function->driver = optional(decoder, record, "driver");
	function->link_type = link_type_of(record, LINK_UNKNOWN);
	function->pkey = optional(decoder, record, "pkey");
	json_array_foreach(json_object_get(record, "netdevs"), i, item)
		*arena_push(decoder->arena, function->netdevs, function->netdev_count) =
			(struct netdev){
				.name = required(decoder, item, "name"),
				.link_type = link_type_of(item, function->link_type),
				.port = (int)json_int_at(item, "port", 1),
			};
	json_array_foreach(json_object_get(record, "rdma"), i, item)
		decode_rdma(decoder, item, function->link_type,
			    arena_push(decoder->arena, function->rdma, function->rdma_count));
}

static json_t *kept_object(struct pools *pools, const json_t *record, const char *key)
{
	json_t *value = json_object_get(record, key);

	return json_is_object(value) ? pools_keep_json(pools, value) : NULL;
}

static uint64_t memlock_of(const json_t *record)
{
	long long bytes = json_int_at(record, "memlock", 0);

	if (str_eq(json_text_at(record, "memlock"), "unlimited"))
		return MEMLOCK_UNLIMITED;
	return bytes > 0 ? (uint64_t)bytes : 0;
}

static void decode_pool(struct decoder *decoder, const json_t *record, struct pools *pools)
{
	struct pool_config *config = arena_new(decoder->arena, struct pool_config, 1);
	struct pool *pool = arena_push(decoder->arena, pools->items, pools->count);

	config->resource_name = required(decoder, record, "resourceName");
	config->mode = named(record, "mode", pool_mode_name, POOL_HOSTDEV);
	config->allocation = named(record, "allocation", allocation_name, ALLOCATION_ORDERED);
	config->purpose = named(record, "purpose", purpose_name, PURPOSE_STORAGE);
	config->namespaces = json_texts_at(record, "namespaces", decoder->arena);
	config->memlock = memlock_of(record);
	config->traits = pool_traits_named(json_text_at(record, "grant"));
	config->kinds = json_flag_at(record, "subfunctions") ? 1U << FUNCTION_SF : 0;
	config->management = json_flag_at(record, "management");
	config->exclude_topology = json_flag_at(record, "excludeTopology");
	config->network = kept_object(pools, record, "network");
	config->extra_info = kept_object(pools, record, "additionalInfo");
	pool->config = config;
	pool->foreign = json_flag_at(record, "foreign");
	pool->span = json_texts_at(record, "span", decoder->arena);
}

int ledger_decode(const json_t *root, struct view **out, struct allocations *table,
		  struct error *err)
{
	long long version = json_int_at(root, "version", 0);

	if (version > LEDGER_VERSION)
		return error_set(err, -EPROTO,
				 "format version %lld was written by a later release; "
				 "this one reads up to version %d",
				 version, LEDGER_VERSION);
	if (version < 1)
		return error_set(err, -EINVAL, "key \"version\" is missing");

	struct inventory *inventory = xcalloc(1, sizeof(*inventory));
	scoped(view) struct view *view = view_new(inventory);
	struct decoder decoder = { .arena = &view->arena };
	json_t *record;
	size_t i;

	json_array_foreach(json_object_get(root, "rails"), i, record)
		decode_plane(&decoder, record, &view->rails);
	json_array_foreach(json_object_get(root, "planes"), i, record)
		decode_plane(&decoder, record, &view->rails);
	rails_link(&view->rails, decoder.arena);
	json_array_foreach(json_object_get(root, "functions"), i, record)
		decode_function(
			&decoder, record,
			arena_push(decoder.arena, inventory->functions, inventory->function_count));
	json_array_foreach(json_object_get(root, "pools"), i, record)
		decode_pool(&decoder, record, &view->pools);
	if (decoder.missing)
		return error_set(err, -EINVAL, "a record lacks the key \"%s\"", decoder.missing);
	if (version == 1 && version_1_read_allocations(root, table, err) < 0)
		return err->code;
	*out = take(view);
	return (int)version;
}
