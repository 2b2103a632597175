/*
 * The status of an RdmaNode. It has no time and no counter, so it is equal while nothing changes.
 * Labels, the condition and events are all derived from it.
 */
#pragma once

#include "pkg/common/journal/summary.h"
#include "pkg/daemon/cluster/leaves.h"

/* Of the allocations as compact JSON. 1,016 VFs with an address each fit. */
enum { STATUS_MAX_ALLOCATION_BYTES = 320 * 1024 };

struct status_inputs {
	const struct view *view;
	const struct health *health;
	const struct allocations *table;
	const struct attachment_summaries *journal;
	const struct lldp *lldp;
	json_t *verdicts;       /* from verdicts.h */
	const json_t *previous; /* the last status, perhaps an earlier run's; or NULL */
	int number;             /* negative for none */
};

/* A new status with every allocation, and without the problems of problems.h. No I/O. */
json_t *status_build(const struct status_inputs *inputs);

/* A new reference to the status, or to a copy with fewer allocations and "allocationsOmitted". */
json_t *status_bounded(json_t *status);

/* The status's rail of that name, or NULL. */
const json_t *status_rail(const json_t *status, const char *name);
