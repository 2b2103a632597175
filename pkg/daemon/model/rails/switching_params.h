/* A rail's "devlinkParams", against what its PF has. Private to switching.c. */
#pragma once

#include "pkg/daemon/model/rails/switching.h"

struct param_changes {
	struct param_change *items;
	size_t count;
};

/* Those that differ. */
struct param_work {
	struct param_changes early; /* before the eswitch mode is set */
	struct param_changes late;
	const char *needs_legacy; /* an early one that switchdev mode refuses, or NULL */
};

/* Fails if any cannot be set, with -EAGAIN if the snapshot was not asked for it. */
int params_compare(json_t *wanted, const struct eswitch *eswitch, struct arena *arena,
		   struct param_work *out, struct error *err);
