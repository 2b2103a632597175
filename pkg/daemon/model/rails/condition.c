#include "pkg/daemon/model/rails/condition.h"

enum fault plane_health(const struct plane *plane, const struct health *health,
			const struct inventory *inventory)
{
	if (!plane->pf || !plane->pf->driver)
		return FAULT_MISSING;
	if (plane->switching.stage)
		return FAULT_NOT_SET_UP;
	if (!rail_balances_in_hardware(plane->rail))
		return health_of(health, inventory, plane->pf, plane->port);

	/* Once the adapter has joined its ports, only the first PF has an RDMA device. */
	const bool has_port = function_verbs_device(plane->pf) && !plane->pf->rdma_recalled;
	const enum fault fault = health_of_link(health, plane->pf);

	return fault == FAULT_NONE && has_port
		       ? health_of(health, inventory, plane->pf, plane->port)
		       : fault;
}

struct rail_health rail_health(const struct rail *rail, const struct health *health,
			       const struct inventory *inventory)
{
	struct rail_health out = { 0 };

	for_each(plane, rail->planes, rail->plane_count) {
		const enum fault fault = plane_health(plane, health, inventory);

		out.working += fault == FAULT_NONE;
		if (fault != FAULT_NONE && !out.culprit) {
			out.fault = fault;
			out.culprit = plane;
		}
	}
	out.degraded = out.working && out.culprit;
	if (!rail_balances_in_hardware(rail))
		return out;
	if (out.fault == FAULT_MISSING && !out.culprit->number) {
		out.degraded = false; /* the pods' VFs have gone with that PF */
	} else if (switching_culprit(rail->planes)) {
		out.fault = FAULT_NOT_SET_UP;
		out.culprit = switching_culprit(rail->planes);
	} else if (out.degraded) {
		out.fault = FAULT_NONE;
		out.culprit = NULL;
	}
	return out;
}

const char *rail_trouble(const struct rail *rail, const struct health *health,
			 const struct inventory *inventory, struct arena *arena)
{
	struct strings lost = { 0 };

	for_each(plane, rail->planes, rail->plane_count) {
		const enum fault fault = plane_health(plane, health, inventory);

		if (fault == FAULT_NONE)
			continue;

		const char *name = rail_has_planes(rail)
					   ? arena_printf(arena, "plane %d", plane->number)
					   : plane->title;
		const char *pf =
			plane->pf_address ? arena_printf(arena, " (%s)", plane->pf_address) : "";

		strings_add(arena, &lost,
			    arena_printf(arena, "%s%s %s", name, pf, fault_text(fault)));
	}
	if (!lost.count || !rail_has_planes(rail))
		return lost.count ? lost.items[0] : NULL;
	return arena_printf(arena, "rail %s has lost %zu of its %zu planes: %s", rail->name,
			    lost.count, rail->plane_count, strings_join(arena, &lost, ", "));
}
