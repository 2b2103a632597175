/* The status's "problems": what the daemon has refused or cannot finish. Each raises an event. */
#pragma once

#include "pkg/base/json.h"
#include "pkg/common/journal/summary.h"
#include "pkg/daemon/model/allocations/allocations.h"

#define REASON_CONFIG_REFUSED "ConfigRefused"
#define REASON_UNDO_STUCK "UndoStuck"
#define REASON_NUMBER_LOST "NodeNumberLost"
#define REASON_DRA_UNAVAILABLE "DraUnavailable"
#define REASON_CLAIM_WITHHELD "ClaimWithheld"

enum { PROBLEMS_MAX = 64, STUCK_AFTER_MS = 90000 };

enum sweep_state { SWEEP_NOT_RUN, SWEEP_WORKS, SWEEP_FAILS };

/* Since when each container has had an attachment that is half made or half undone. */
struct unfinished {
	json_t *since_ms; /* by container ID; NULL at first */
};

/* Notes a reading of the journal. */
void unfinished_update(struct unfinished *unfinished, const struct attachment_summaries *journal,
		       int64_t now_ms);

/* True while one of them may yet finish by itself, or has only just come to count as stuck. */
bool unfinished_is_changing(const struct unfinished *unfinished, int64_t now_ms);

struct problem_inputs {
	const char *config_error;            /* why the file is not in force, or NULL */
	const struct strings *skipped_pools; /* as in struct config's errors */
	const char *dra_problem;             /* why the DRA pools serve no pod, or NULL */
	const struct allocations *table;     /* or NULL */
	enum sweep_state sweep;
	const struct attachment_summaries *journal;
	const struct unfinished *unfinished;
	int lost_number;        /* negative for none */
	const json_t *previous; /* the last status, perhaps an earlier run's; or NULL */
	int64_t now_ms;
};

/* Adds {reason, subject, message, pod?, podUID?} to the status for each. */
void problems_describe(const struct problem_inputs *inputs, json_t *status);
