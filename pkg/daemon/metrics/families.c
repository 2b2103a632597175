#include "pkg/daemon/metrics/families.h"

#include "pkg/daemon/metrics/exposition.h"

static void device_counts(const struct pools *pools, struct text *out)
{
	const char *name = "rdma_pool_devices";

	metric_family(out, name, "gauge", "Device IDs that a resource offers.");
	for_each(pool, pools->items, pools->count) {
		const char *resource = pool->config->resource_name;
		size_t healthy = pool_count_faults(pool, FAULT_NONE);

		if (pool->foreign)
			continue;
		metric_count(out, name, LABELS("resource", resource, "health", "healthy"), healthy);
		metric_count(out, name, LABELS("resource", resource, "health", "unhealthy"),
			     pool->unit_count - healthy);
	}
}

static void fault_counts(const struct pools *pools, struct text *out)
{
	const char *name = "rdma_pool_unhealthy_devices";

	metric_family(out, name, "gauge", "Unhealthy device IDs, by reason.");
	for_each(pool, pools->items, pools->count) {
		for (enum fault fault = FAULT_NONE + 1; !pool->foreign && fault < FAULT_COUNT;
		     fault++) {
			size_t count = pool_count_faults(pool, fault);

			if (count)
				metric_count(out, name,
					     LABELS("resource", pool->config->resource_name,
						    "reason", fault_name(fault)),
					     count);
		}
	}
}

static void empty_pools(const struct pools *pools, struct text *out)
{
	const char *name = "rdma_pool_empty";

	metric_family(out, name, "gauge",
		      "1 for a configured pool that has no devices, with the cause.");
	for_each(pool, pools->items, pools->count) {
		if (pool_lacks_devices(pool))
			metric_count(out, name,
				     LABELS("resource", pool->config->resource_name, "cause",
					    pool->vacancy.cause),
				     1);
	}
}

void metrics_of_pools(const struct pools *pools, struct text *out)
{
	device_counts(pools, out);
	empty_pools(pools, out);
	fault_counts(pools, out);
}

static void count_for_plane(struct text *out, const char *name, const struct plane *plane,
			    int value)
{
	scoped(mem) char *number = xprintf("%d", plane->number);

	metric_count(out, name,
		     rail_has_planes(plane->rail)
			     ? LABELS("rail", plane->rail->name, "plane", number)
			     : LABELS("rail", plane->rail->name),
		     (uint64_t)value);
}

static void vf_counts(const struct rails *rails, struct text *out)
{
	metric_family(out, "rdma_rail_vfs", "gauge", "The VFs that the rail's PF has.");
	for_each(plane, rails->planes, rails->plane_count) {
		if (plane->pf)
			count_for_plane(out, "rdma_rail_vfs", plane, plane->pf->num_vfs);
	}
	metric_family(out, "rdma_rail_vfs_wanted", "gauge", "The rail's numVfs, where it is set.");
	for_each(plane, rails->planes, rails->plane_count) {
		if (plane->setup && plane->setup->num_vfs)
			count_for_plane(out, "rdma_rail_vfs_wanted", plane, plane->setup->num_vfs);
	}
}

static void plane_states(const struct view *view, const struct health *health, struct text *out)
{
	metric_family(out, "rdma_rail_degraded", "gauge",
		      "1 if some of the rail's planes work and some do not.");
	for_each(rail, view->rails.items, view->rails.count) {
		if (rail_has_planes(rail))
			metric_count(out, "rdma_rail_degraded", LABELS("rail", rail->name),
				     rail_health(rail, health, view->inventory).degraded);
	}
	metric_family(out, "rdma_plane_up", "gauge", "1 if the plane's port counts as working.");
	for_each(plane, view->rails.planes, view->rails.plane_count) {
		scoped(mem) char *number = xprintf("%d", plane->number);

		if (rail_has_planes(plane->rail))
			metric_count(out, "rdma_plane_up",
				     LABELS("rail", plane->rail->name, "plane", number, "pf",
					    plane->pf_address),
				     plane_fault(view, health, plane) == FAULT_NONE);
	}
}

void metrics_of_rails(const struct view *view, const struct health *health, struct text *out)
{
	const char *name = "rdma_rail_up";

	vf_counts(&view->rails, out);
	metric_family(out, name, "gauge", "1 if the rail's port counts as working.");
	for_each(rail, view->rails.items, view->rails.count)
		metric_count(out, name, LABELS("rail", rail->name, "pf", rail->planes->pf_address),
			     rail_fault(view, health, rail) == FAULT_NONE);
	plane_states(view, health, out);
}

void metrics_of_bindings(const struct view *view, const struct allocations *table, struct text *out)
{
	const char *name = "rdma_gpu_bindings";

	metric_family(out, name, "gauge",
		      "Functions bound to a container's GPU, on that GPU's rail or off it.");
	for_each(pool, view->pools.items, view->pools.count) {
		const char *resource = pool->config->resource_name;
		size_t aligned = 0, others = 0;

		for (size_t i = 0; i < table->count; i++) {
			const struct allocation *row = table->rows[i];

			if (allocation_is_released(row) || !str_eq(row->resource, resource))
				continue;
			for_each(function, row->functions, row->function_count) {
				if (function->gpu && !function->inherited)
					*(view_misalignment(view, function) ? &others : &aligned) +=
						function->unit ? 1 : row->ids.count;
			}
		}
		if (!pool_binds_late(pool))
			continue;
		metric_count(out, name, LABELS("resource", resource, "aligned", "true"), aligned);
		metric_count(out, name, LABELS("resource", resource, "aligned", "false"), others);
	}
}

void metrics_of_findings(const struct findings *findings, struct text *out)
{
	const char *name = "rdma_doctor_check";

	metric_family(out, name, "gauge", "1 for the verdict of each of the doctor's checks.");
	for (size_t i = 0; i < findings->count; i++) {
		const struct finding *finding = &findings->items[i];

		metric_count(out, name,
			     LABELS("id", finding->id, "subject", finding->subject, "status",
				    finding_status_name(finding->status)),
			     1);
	}
}
