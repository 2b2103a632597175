/* config_parse in all three formats: an error names the file, and a result keeps its promises. */
#include <string.h>

#include "pkg/daemon/model/config/config.h"
#include "test/fuzz/fuzz.h"

static struct netdev netdev = { .name = "p0" };
static struct rdma_device rdma = { .name = "hca0" };

static const struct function pf = {
	.pci_address = "0000:3b:00.0",
	.vendor = "1234",
	.device = "0001",
	.driver = "nic",
	.index = -1,
	.netdevs = &netdev,
	.netdev_count = 1,
	.rdma = &rdma,
	.rdma_count = 1,
};

static const struct function vf = {
	.pci_address = "0000:3b:00.2",
	.vendor = "1234",
	.device = "0002",
	.kind = FUNCTION_VF,
	.pf = &pf,
	.index = 2,
};

static void check_match(const struct selectors *selectors, const struct function *function)
{
	scoped(text) struct text why = { 0 };
	const struct selector *match = selectors_match(selectors, function, &why);

	assert(!match == (why.len > 0));
}

static void check_pool(const struct config *config, size_t index)
{
	const struct pool_config *pool = &config->pools[index];
	const char *slash = strchr(pool->resource_name, '/');

	assert(slash && slash == strrchr(pool->resource_name, '/') && strlen(slash) <= 64);
	assert(!strstr(pool->resource_name, "./") && !strstr(pool->resource_name, "/."));
	assert(pool->kinds && pool->slots >= 0 && pool->slots <= CONFIG_MAX_SLOTS);
	assert(pool->rails.count <= CONFIG_MAX_RAILS);
	assert(!pool->network || json_is_object(pool->network));
	assert(!pool->extra_info || json_is_object(pool->extra_info));
	for (size_t i = 0; i < index; i++)
		assert(!str_eq(config->pools[i].resource_name, pool->resource_name));
	check_match(&pool->selectors, &pf);
	check_match(&pool->selectors, &vf);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(config) struct config *config = NULL;
	struct error err = { 0 };

	if (config_parse("file", (const char *)data, size, NULL, &config, &err) < 0) {
		assert(!config && err.code < 0 && str_after(err.text, "file: "));
		assert(!strpbrk(err.text, "\n\033"));
		return 0;
	}
	assert(config->pool_count > 0 && config->pool_count <= CONFIG_MAX_POOLS);
	for (size_t i = 0; i < config->pool_count; i++)
		check_pool(config, i);
	for (size_t i = 0; i < config->rail_count; i++) {
		assert(strlen(config->rails[i].name) <= CONFIG_MAX_RAIL_NAME);
		for_each(plane, config->rails[i].planes, config->rails[i].plane_count)
			check_match(&plane->selectors, &pf);
	}
	for (size_t i = 0; i < config->warnings.count; i++)
		assert(str_after(config->warnings.items[i], "file: "));
	return 0;
}
