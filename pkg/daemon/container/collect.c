#include "pkg/daemon/container/collect.h"

#include "pkg/base/map.h"
#include "pkg/daemon/container/cdi.h"

static void collect_device_info(const struct pool *pool, const struct held_ids *held,
				size_t held_count)
{
	scoped(arena) struct arena arena = { 0 };
	const char *resource = pool->config->resource_name;
	const struct strings ids = pciinfo_published_ids(resource, &arena);
	struct map kept = { 0 };

	for_each(entry, held, ids.count ? held_count : 0) {
		for (size_t i = 0; str_eq(entry->resource, resource) && i < entry->ids.count; i++)
			map_add(&arena, &kept, entry->ids.items[i], 0);
	}
	for_each(id, ids.items, ids.count) {
		if (!map_find(&kept, *id))
			pciinfo_withdraw(resource, *id);
	}
}

void collect_withdrawn(const struct pools *before, const struct pools *now)
{
	for_each(pool, before->items, before->count) {
		const char *resource = pool->config->resource_name;
		const struct pool *successor = pools_find(now, resource);

		if (pool->foreign)
			continue;
		if (!successor) {
			cdi_remove_pool(resource);
			collect_device_info(pool, NULL, 0);
			continue;
		}
		for_each(unit, pool->units, pool->unit_count) {
			if (!unit_is_share(unit) && !pool_unit(successor, unit->id))
				pciinfo_withdraw(resource, unit->id);
		}
	}
}

void collect_unheld(const struct rundirs *rundirs, const struct pools *pools,
		    const struct held_ids *held, size_t held_count)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings paths = { 0 };

	for_each(entry, held, held_count)
		strings_add(&arena, &paths,
			    rundir_path(rundirs, entry->resource, &entry->ids, &arena));
	rundirs_collect(rundirs, &paths);
	for_each(pool, pools->items, pools->count) {
		if (!pool->foreign)
			collect_device_info(pool, held, held_count);
	}
}
