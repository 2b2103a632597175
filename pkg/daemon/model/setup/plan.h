/*
 * Which changes to the host a view asks for, and when each is due. Nothing here touches the host.
 */
#pragma once

#include "pkg/daemon/host/setup/marks.h"
#include "pkg/daemon/host/setup/setup.h"
#include "pkg/daemon/model/view/view.h"

/*
 * The steps that are wanted, with what has come of each. A step on a link is done once, so that the
 * daemon never fights an administrator. Zeroed, it is empty.
 */
struct setup_attempts {
	struct arena arena;
	struct attempt *items;
	size_t count;
};

struct setup_inputs {
	const struct view *view;
	const struct allocations *allocations;
	const struct setup_marks *marks;
	const struct strings *busy; /* the PFs whose last sequence the view does not show yet */
	int64_t now_ms;
};

/*
 * Calls start with a sequence for each PF that has steps due; the callee takes it over. Returns the
 * time at which the next step that must wait is due, or 0.
 */
int64_t setup_plan(struct setup_attempts *attempts, const struct setup_inputs *inputs,
		   void (*start)(void *context, struct setup_sequence sequence), void *context);

/* Notes and logs the outcome of a sequence that has run. */
void setup_settle(struct setup_attempts *attempts, const struct setup_sequence *sequence,
		  int64_t now_ms);

/* Gives each PF the failure that its sequence stopped at. The snapshot must not be shared yet. */
void setup_note_failures(const struct setup_attempts *attempts, struct inventory *inventory);
