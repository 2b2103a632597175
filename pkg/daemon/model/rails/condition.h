/* Whether a rail works, by the ports of its planes. */
#pragma once

#include "pkg/daemon/host/health.h"
#include "pkg/daemon/model/rails/rails.h"

enum fault plane_health(const struct plane *plane, const struct health *health,
			const struct inventory *inventory);

/*
 * A "software" rail serves pods only with all of its planes. A "hardware" rail does while any plane
 * works and the first, whose VFs the pods have, is present.
 */
struct rail_health {
	enum fault fault;            /* why it serves none */
	const struct plane *culprit; /* the plane that has that fault, or NULL */
	size_t working;              /* planes */
	bool degraded;               /* pods have the use of some of its planes, but not all */
};

struct rail_health rail_health(const struct rail *rail, const struct health *health,
			       const struct inventory *inventory);

/*
 * "rail 2 (0000:3c:00.0) has its port down", or for a rail with planes "rail 2 has lost 1 of its 2
 * planes: plane 1 (0000:3c:00.1) has its port down". In the arena. NULL if every plane works.
 */
const char *rail_trouble(const struct rail *rail, const struct health *health,
			 const struct inventory *inventory, struct arena *arena);
