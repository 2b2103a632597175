/* The rows of DRA claims in the allocation table, and the pods that use them. No I/O. */
#pragma once

#include "pkg/common/assignments.h"
#include "pkg/daemon/model/allocations/allocations.h"

struct claim_rows {
	struct allocation **items;
	size_t count;
};

static inline bool claim_is_prepared(const struct allocation *row)
{
	return allocation_is_claim(row) && !allocation_is_released(row);
}

/* The prepared rows of the claim with that UID, or with NULL of all. The list is in the arena. */
struct claim_rows claim_rows_of(const struct allocations *table, const char *uid,
				struct arena *arena);

/* Whether any row is, or was, the device plugin's. */
bool allocations_need_checkpoint(const struct allocations *table);

/* Makes the pod the one that the row's networks are attached to. uid may be NULL. */
void claim_set_pod(struct allocation *row, const char *name, const char *uid);
void claim_set_containers(struct allocation *row, const struct strings *containers);

/* Whether the pod uses the claim, be it the row's own pod or a further one. */
bool claim_is_used_by(const struct allocation *row, const char *pod_namespace, const char *name,
		      const char *uid);

/* Notes who uses each claim. A claim whose pod has gone passes to another that uses it. */
void claims_note_users(struct allocations *table, const struct assignments *report);
