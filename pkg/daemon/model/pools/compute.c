#include "pkg/daemon/model/pools/steps.h"

static void sort_units(struct pool *pool)
{
	if (pool->unit_count > 1)
		qsort(pool->units, pool->unit_count, sizeof(*pool->units), unit_compare);
}

/* No pod can be admitted, and only an unhealthy device keeps the scheduler from sending one. */
static void withdraw_units(struct pool *pool)
{
	for_each(unit, pool->units, pool->unit_count) {
		unit->fault = FAULT_NO_STATE;
		unit->culprit = "the state directory";
		unit->culprit_plane = NULL;
	}
}

/* No unit is ever on offer through both APIs, so one that is held changes over only afterwards. */
static void choose_apis(const struct allocations *table, struct pool *pool)
{
	for_each(unit, pool->units, pool->unit_count)
		unit->api = pool->config->api;
	for (size_t i = 0; i < table->count; i++) {
		const struct allocation *row = table->rows[i];

		if (allocation_api(row) == pool->config->api ||
		    !str_eq(row->resource, pool->config->resource_name))
			continue;
		for_each(id, row->ids.items, row->ids.count) {
			struct unit *unit = (struct unit *)pool_unit(pool, *id);

			if (unit)
				unit->api = allocation_api(row);
		}
	}
}

void pools_compute(const struct pool_inputs *inputs, struct pools *out)
{
	scoped(mem) const char **owners =
		xcalloc(inputs->inventory->function_count, sizeof(*owners));
	struct draft draft = { .in = inputs, .out = out, .arena = &out->arena, .owners = owners };

	*out = (struct pools){ 0 };
	for (size_t i = 0; i < inputs->config->pool_count; i++) {
		struct pool *pool = arena_push(draft.arena, out->items, out->count);

		pool->config = &inputs->config->pools[i];
		choose_members(&draft, pool);
		keep_whole_strands(&draft, pool);
		form_units(&draft, pool);
		sort_units(pool);
	}
	keep_held_units(&draft);
	for (size_t i = 0; i < out->count; i++) {
		struct pool *pool = &out->items[i];

		if (pool_binds_late(pool) && pool_is_exclusive(pool))
			form_slots(&draft, pool);
		sort_units(pool);
		choose_apis(inputs->allocations, pool);
		judge_units(&draft, pool);
		explain_vacancy(&draft, pool);
		if (inputs->cannot_record)
			withdraw_units(pool);
	}
}
