#include "pkg/daemon/model/rails/condition.h"

enum fault plane_health(const struct plane *plane, const struct health *health,
			const struct inventory *inventory)
{
	if (!plane->pf || !plane->pf->driver)
		return FAULT_MISSING;
	if (plane->switching.stage)
		return FAULT_NOT_SET_UP;
	return health_of(health, inventory, plane->pf, plane->port);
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
	if (rail_balances_in_hardware(rail) && switching_culprit(rail->planes)) {
		out.fault = FAULT_NOT_SET_UP;
		out.culprit = switching_culprit(rail->planes);
	} else if (out.degraded && rail_balances_in_hardware(rail) &&
		   (out.culprit->number || fault_is_of_port(out.fault))) {
		out.fault = FAULT_NONE;
		out.culprit = NULL;
	}
	return out;
}
