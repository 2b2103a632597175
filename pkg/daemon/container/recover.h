/* What the IDs of a container stand for, when the allocation table has no row for them. */
#pragma once

#include "pkg/common/assignments.h"
#include "pkg/daemon/container/rundir.h"

struct recovery {
	const struct inventory *inventory;
	const struct config *config;
	const struct pools *pools; /* as they were last offered, or as the ledger has them */
	const struct rundirs *rundirs;
	const char *node_name; /* or NULL */
};

/* allocations_adopt, with the evidence that the node has, and the same for claims. */
bool recover_allocations(const struct recovery *recovery, struct allocations *table,
			 const struct assignments *report);
