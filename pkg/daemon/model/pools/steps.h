/* The steps of pools_compute, in their order. Private to this package. */
#pragma once

#include "pkg/daemon/model/pools/compute.h"

struct draft {
	const struct pool_inputs *in;
	struct pools *out;
	struct arena *arena;
	enum link_type link_type; /* of the default pool that holds only one */
	const char **owners; /* for each function, the exclusive resource that has it, or NULL */
};

void choose_members(struct draft *draft, struct pool *pool);
void keep_whole_strands(struct draft *draft, struct pool *pool);
void form_units(struct draft *draft, struct pool *pool);
void keep_held_units(struct draft *draft);
void form_slots(struct draft *draft, struct pool *pool);
void judge_units(struct draft *draft, struct pool *pool);
void explain_vacancy(struct draft *draft, struct pool *pool);

/* What keeps a function out of a pool. The later the value, the nearer it came to joining. */
enum refusal {
	REFUSAL_KIND,
	REFUSAL_NOT_NAMED,
	REFUSAL_NOT_MATCHED,
	REFUSAL_RAIL,
	REFUSAL_NO_VFS, /* a PF whose VFs would match */
	REFUSAL_UNUSABLE,
	REFUSAL_TAKEN,
	REFUSAL_NONE,
};

/* Unless it gives REFUSAL_NONE, it adds the reason to why. */
enum refusal pool_refusal(const struct draft *draft, const struct pool *pool,
			  const struct function *function, struct text *why);

/* Why the pool has no member on that rail, or with NULL on any. Sets vacancy.lacks_vfs. */
const char *why_no_member(struct draft *draft, struct pool *pool, const struct rail *only);

/* A plane of that rail, or with NULL of any, for want of which functions are left out. Or NULL. */
const struct plane *pool_gap(const struct pool *pool, const struct rail *rail);

/* Fills in the function, rail, plane and fault of a member that has its id and flags. */
void locate_member(const struct draft *draft, const struct pool *pool, struct member *member);

struct unit *add_unit(struct draft *draft, struct pool *pool, enum unit_kind kind, const char *id,
		      struct member *members, size_t member_count);

/* Gives the unit the member's fault, and names the device that is to blame. */
void take_fault(struct unit *unit, const struct member *member);

PRINTF_LIKE(4, 5)
void exclude(struct draft *draft, struct pool *pool, const char *id, const char *fmt, ...);

static inline const char **owner_of(const struct draft *draft, const struct function *function)
{
	return &draft->owners[function - draft->in->inventory->functions];
}
