/*
 * Most of a ledger is VFs, and it is parsed before the first device list. So what nearly every VF
 * would repeat is left out: port 1, its link type, and an ID that its record has already.
 */
#include "pkg/base/json.h"
#include "pkg/daemon/model/ledger/ledger.h"

/* Further planes have a list of their own, which a release that knows none passes over. */
static void encode_plane(json_t *root, const struct plane *plane)
{
	json_t *out = json_append_object(root, plane->number ? "planes" : "rails");

	json_put_text(out, "name", plane->rail->name);
	if (plane->number)
		json_put_int(out, "plane", plane->number);
	json_put_text(out, "pf", plane->pf_address);
	json_put_int(out, "port", plane->port);
	json_put_int(out, "rateMbps", plane->rate.mbps);
	if (plane->rate.link_type)
		json_put_text(out, "linkType", link_type_name(plane->rate.link_type));
}

static void put_port(json_t *out, const char *key, int port, enum link_type link_type,
		     const struct function *function)
{
	if (port != 1)
		json_put_int(out, key, port);
	if (link_type != function->link_type)
		json_put_text(out, "linkType", link_type_name(link_type));
}

static void encode_rdma(json_t *out, const struct rdma_device *device,
			const struct function *function)
{
	json_put_text(out, "name", device->name);
	json_put_text(out, "uverbs", device->uverbs);
	json_put_text(out, "ucm", device->ucm);
	for (size_t i = 0; i < device->port_count; i++) {
		json_t *port = json_append_object(out, "ports");

		put_port(port, "number", device->ports[i].number, device->ports[i].link_type,
			 function);
		json_put_text(port, "umad", device->ports[i].umad);
		json_put_text(port, "issm", device->ports[i].issm);
	}
}

static void encode_function(json_t *out, const struct function *function)
{
	json_put_text(out, "id", function->id);
	if (!str_eq(function->pci_address, function->id))
		json_put_text(out, "pciAddress", function->pci_address);
	json_put_text(out, "device", function->device);
	json_put_text(out, "driver", function->driver);
	json_put_text(out, "linkType", link_type_name(function->link_type));
	json_put_text(out, "pkey", function->pkey);
	for (size_t i = 0; i < function->netdev_count; i++) {
		json_t *netdev = json_append_object(out, "netdevs");

		json_put_text(netdev, "name", function->netdevs[i].name);
		put_port(netdev, "port", function->netdevs[i].port, function->netdevs[i].link_type,
			 function);
	}
	for (size_t i = 0; i < function->rdma_count; i++)
		encode_rdma(json_append_object(out, "rdma"), &function->rdma[i], function);
}

/* JSON's integers are signed, so the absence of a limit is a word, as in the config. */
static void put_memlock(json_t *out, uint64_t memlock)
{
	if (memlock == MEMLOCK_UNLIMITED)
		json_put_text(out, "memlock", "unlimited");
	else if (memlock)
		json_put_int(out, "memlock", (long long)memlock);
}

static void encode_pool(json_t *out, const struct pool *pool)
{
	const struct pool_config *config = pool->config;

	json_put_text(out, "resourceName", config->resource_name);
	json_put_text(out, "mode", pool_mode_name(config->mode));
	json_put_text(out, "allocation", allocation_name(config->allocation));
	if (config->purpose != PURPOSE_COMPUTE)
		json_put_text(out, "purpose", purpose_name(config->purpose));
	if (config->namespaces.count)
		json_object_set_new(out, "namespaces", json_text_list(&config->namespaces));
	put_memlock(out, config->memlock);
	json_put_text(out, "grant", config->traits->name);
	json_put_flag(out, "subfunctions", config->kinds == 1U << FUNCTION_SF);
	json_put_flag(out, "management", config->management);
	json_put_flag(out, "excludeTopology", config->exclude_topology);
	json_put_flag(out, "foreign", pool->foreign);
	json_object_set(out, "network", config->network);
	json_object_set(out, "additionalInfo", config->extra_info);
	json_object_set_new(out, "span", json_text_list(&pool->span));
}

json_t *ledger_encode(const struct view *view)
{
	json_t *root = must(json_object());

	json_put_int(root, "version", LEDGER_VERSION);
	for_each(plane, view->rails.planes, view->rails.plane_count) {
		if (plane->pf_address)
			encode_plane(root, plane);
	}
	for (size_t i = 0; i < view->inventory->function_count; i++)
		encode_function(json_append_object(root, "functions"),
				&view->inventory->functions[i]);
	for (size_t i = 0; i < view->pools.count; i++)
		encode_pool(json_append_object(root, "pools"), &view->pools.items[i]);
	return root;
}
