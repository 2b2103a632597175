/*
 * What the parts of the daemon share. Only the loop's thread touches it. Each part keeps the rest
 * of its state to itself, behind the header of its name.
 */
#pragma once

#include "pkg/common/journal/summary.h"
#include "pkg/daemon/loop/loop.h"
#include "pkg/daemon/model/view/options.h"
#include "pkg/daemon/model/view/view.h"

/* A read that takes this long is logged as firmware that may hang. */
enum { OVERDUE_MS = 5000 };

struct daemon {
	const struct options *options;
	struct loop loop;
	struct error fatal; /* ends the loop */

	struct shared *snapshot; /* the last scan's inventory; NULL until there is one */
	uint64_t scans;          /* how many have succeeded */
	struct view *view;       /* at first the ledger's, which has no config */
	struct health health;
	struct allocations allocations;
	struct journal_cache journal;

	struct podresources *podresources;
	struct rundirs *rundirs;
	struct frontend *frontends[POOL_API_COUNT];

	/* A part calls only those above it. */
	struct config_file *config_file;
	struct persist *persist;
	struct host_setup *host_setup;
	struct sweep *sweep;
	struct cluster_link *cluster_link;
	struct gpu_slices *gpu_slices;
	struct publisher *publisher;
	struct release *release;
	struct refresh *refresh;
	struct cni_server *cni_server;
	struct scraper *scraper;
	struct memlock *memlock;
	struct claim_upkeep *claim_upkeep;
	struct claim_prepare *claim_prepare;
	struct node_status *node_status;
};

static inline bool daemon_has_view(const struct daemon *daemon)
{
	return daemon->view->config;
}

static inline void daemon_fail(struct daemon *daemon, const struct error *err)
{
	daemon->fatal = *err;
	event_base_loopbreak(daemon->loop.base);
}
