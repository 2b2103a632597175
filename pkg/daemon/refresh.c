#include "pkg/daemon/refresh.h"

#include "pkg/base/clock.h"
#include "pkg/base/log.h"
#include "pkg/daemon/config_file.h"
#include "pkg/daemon/host/watch.h"
#include "pkg/daemon/host_setup.h"
#include "pkg/daemon/release.h"
#include "pkg/daemon/sweep.h"

/* Events come in bursts. After a scan the daemon rests, so that a storm costs a bounded share. */
enum { SETTLE_MS = 30, REST_FACTOR = 4, REST_LONGEST_MS = 500, RETRY_MS = 2000 };

struct refresh {
	struct watch *watch;
	struct timer soon;
	struct timer periodic;
	struct timer overdue;
	bool running;
	bool again;
	int64_t started_ms;
	int64_t rest_until_ms;
	struct trouble trouble;
};

struct scan {
	struct daemon *daemon;
	const char *host_root;
	const char *ovs_socket; /* NULL unless this scan reads the bridges too */
	struct scan_extras extras;
	struct arena arena; /* of the extras */
	uint64_t jobs_done; /* by host set-up, when the scan began */
	struct inventory *inventory;
	struct error err;
};

static bool selects_pkeys(const struct selectors *selectors)
{
	for (size_t i = 0; i < selectors->count; i++) {
		if (selectors->items[i].pkeys.count)
			return true;
	}
	return false;
}

static void add_extras(const struct config *config, struct scan *scan)
{
	struct scan_extras *extras = &scan->extras;

	switching_add_extras(config, extras, &scan->arena);
	for (size_t i = 0; config && i < config->pool_count; i++) {
		const struct pool_config *pool = &config->pools[i];

		extras->vf_pkeys |= selects_pkeys(&pool->selectors);
		extras->vf_links |= pool->traits->prepares_devices && pool->mode == POOL_SRIOV;
	}
}

static void scan_host(void *context)
{
	struct scan *scan = context;

	inventory_scan(scan->host_root, scan->extras, &scan->inventory, &scan->err);
	if (scan->inventory && scan->ovs_socket)
		scan->inventory->bridges = bridges_read(scan->ovs_socket, &scan->inventory->arena);
	drop_arena(&scan->arena);
}

static void adopt_snapshot(struct daemon *daemon, struct inventory *inventory)
{
	struct shared *before = daemon->snapshot;

	inventory_recall(inventory, before ? shared_inventory(before) : daemon->view->inventory);
	health_observe_all(&daemon->health, inventory, daemon->refresh->started_ms, clock_ms());
	daemon->snapshot = share_inventory(inventory);
	daemon->scans++;
	drop_shared(&before);
	release_and_publish(daemon);
	sweep_soon(daemon);
	release_soon(daemon);
}

static void finish_scan(void *context)
{
	scoped(mem) struct scan *scan = context;
	struct daemon *daemon = scan->daemon;
	int64_t rest_ms = (clock_ms() - daemon->refresh->started_ms) * REST_FACTOR;
	int period_s = shared_config(config_file_latest(daemon))->rescan_seconds;

	daemon->refresh->running = false;
	timer_stop(&daemon->refresh->overdue);
	daemon->refresh->rest_until_ms =
		clock_ms() + (rest_ms < REST_LONGEST_MS ? rest_ms : REST_LONGEST_MS);
	if (scan->inventory) {
		trouble_end(&daemon->refresh->trouble, "can look at the host again");
		host_setup_mask(daemon, scan->inventory, scan->jobs_done);
		adopt_snapshot(daemon, scan->inventory);
	} else if (!daemon->snapshot) {
		daemon_fail(daemon, &scan->err);
	} else {
		trouble_report(&daemon->refresh->trouble, LEVEL_ERROR,
			       "cannot look at the host: %s", scan->err.text);
	}
	if (daemon->refresh->again)
		refresh_soon(daemon);
	else if (!scan->inventory || period_s)
		timer_reset(&daemon->refresh->periodic,
			    scan->inventory ? period_s * INT64_C(1000) : RETRY_MS);
}

static void begin_scan(void *context)
{
	struct daemon *daemon = context;

	daemon->refresh->again = daemon->refresh->running;
	if (daemon->refresh->running)
		return;

	struct scan *scan = xcalloc(1, sizeof(*scan));

	config_file_reload(daemon);
	*scan = (struct scan){
		.daemon = daemon,
		.host_root = daemon->options->host_root,
		.jobs_done = host_setup_jobs_done(daemon),
	};

	const struct config *config = shared_config(config_file_latest(daemon));

	/* A first view without them would report every working rail with a bridge as down. */
	if (!daemon->snapshot && switching_needs_bridges(config))
		scan->ovs_socket = daemon->options->ovs_socket;
	add_extras(config, scan);
	if (daemon->view) /* the first scan starts before the ledger is read */
		add_extras(daemon->view->config, scan);
	daemon->refresh->running = true;
	daemon->refresh->started_ms = clock_ms();
	timer_reset(&daemon->refresh->overdue,
		    OVERDUE_MS + (scan->ovs_socket ? OVSDB_SHORT_WAIT_MS : 0));
	timer_stop(&daemon->refresh->periodic);
	loop_spawn(&daemon->loop, scan_host, finish_scan, scan);
}

void refresh_soon(void *context)
{
	struct daemon *daemon = context;
	int64_t rest_ms = daemon->refresh->rest_until_ms - clock_ms();

	if (daemon->refresh->running)
		daemon->refresh->again = true;
	else
		timer_arm_if_idle(&daemon->refresh->soon,
				  rest_ms > SETTLE_MS ? rest_ms : SETTLE_MS);
}

static void warn_of_overdue_scan(void *daemon)
{
	const char *pf = host_setup_busy_pf(daemon);

	if (pf)
		log_info("the scan of the host is slow while %s is being set up", pf);
	else
		log_warning("the scan of the host has not ended; %s until a busy or hung adapter "
			    "answers",
			    daemon_has_view(daemon) ? "changes wait" : "nothing is offered");
}

bool refresh_is_scanning(const struct daemon *daemon)
{
	return daemon->refresh->running;
}

void refresh_poll(struct daemon *daemon)
{
	watch_poll(daemon->refresh->watch);
}

void refresh_start(struct daemon *daemon)
{
	daemon->refresh = xcalloc(1, sizeof(*daemon->refresh));
	/* Follow events before the first scan, so that none falls between the two. */
	daemon->refresh->watch = watch_start(&daemon->loop, daemon->options->host_root,
					     daemon->options->config_file, refresh_soon, daemon);
	timer_init(&daemon->refresh->overdue, &daemon->loop, warn_of_overdue_scan, daemon);
	timer_init(&daemon->refresh->soon, &daemon->loop, begin_scan, daemon);
	timer_init(&daemon->refresh->periodic, &daemon->loop, begin_scan, daemon);
	begin_scan(daemon);
}
