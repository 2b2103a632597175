/* What the steps of pools_compute do to a pool. */
#include "pkg/daemon/model/pools/steps.h"

#include <stdarg.h>
#include <stdio.h>

void exclude(struct draft *draft, struct pool *pool, const char *id, const char *fmt, ...)
{
	char reason[512];
	va_list args;

	if (!draft->in->explain)
		return;
	va_start(args, fmt);
	vsnprintf(reason, sizeof(reason), fmt, args);
	va_end(args);
	*arena_push(draft->arena, pool->exclusions, pool->exclusion_count) =
		(struct exclusion){ id, arena_strdup(draft->arena, reason) };
}

struct unit *add_unit(struct draft *draft, struct pool *pool, enum unit_kind kind, const char *id,
		      struct member *members, size_t member_count)
{
	struct unit *unit = arena_push(draft->arena, pool->units, pool->unit_count);

	*unit = (struct unit){
		.id = id, .kind = kind, .members = members, .member_count = member_count
	};
	return unit;
}
