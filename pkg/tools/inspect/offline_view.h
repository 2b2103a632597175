/* The view that the daemon would have now, for commands that only read. */
#pragma once

#include "pkg/daemon/model/allocations/holdings.h"
#include "pkg/daemon/model/view/notices.h"
#include "pkg/daemon/model/view/options.h"

/* Zeroed, it is empty. */
struct offline_view {
	struct view *view;
	struct health health;
	struct allocations allocations;
	struct error ledger_trouble; /* code is 0 if the ledger was read, or there is none */
	struct arena arena;
	struct attachment_summaries journal;
};

/* Needs no kubelet, takes no lock and changes nothing. */
int offline_view_compute(const struct options *options, struct offline_view *out,
			 struct error *err);
void drop_offline_view(struct offline_view *offline);

/* A function that late binding has chosen. */
struct binding {
	const struct allocation *row;
	const struct held_function *function;
	const char *slot; /* NULL once the pod is gone, until the function is detached */
	const char *note; /* why it is not aligned, or NULL */
};

/* The list lives in the arena. */
struct binding *offline_view_bindings(const struct offline_view *offline, struct arena *arena,
				      size_t *count);

/* The list lives in the arena. */
struct holdings offline_view_holdings(const struct offline_view *offline, struct arena *arena);

/* "namespace/name" in the arena, or NULL if the pod's name is not known. */
const char *holding_pod(const struct holding *holding, struct arena *arena);

/* Each with its prefix length. The list lives in the arena. */
struct strings holding_addresses(const struct holding *holding, struct arena *arena);

/* What the daemon would log of this node. */
void inspect_notices(const struct offline_view *offline, struct notices *out);
