#include "pkg/daemon/release.h"

#include <sys/param.h>

#include "pkg/base/backoff.h"
#include "pkg/base/clock.h"
#include "pkg/base/hash.h"
#include "pkg/base/log.h"
#include "pkg/daemon/config_file.h"
#include "pkg/daemon/container/container.h"
#include "pkg/daemon/container/recover.h"
#include "pkg/daemon/frontend.h"
#include "pkg/daemon/kubelet/podresources.h"
#include "pkg/daemon/lookup.h"
#include "pkg/daemon/model/allocations/claim_rows.h"
#include "pkg/daemon/model/allocations/reconcile.h"
#include "pkg/daemon/persist.h"
#include "pkg/daemon/publish.h"

/* The time between questions starts at SOONEST_MS, and grows to one of the next two. */
enum {
	SOONEST_MS = 600,
	WHILE_PINNED_MS = 1500,
	USUAL_MS = 4000,

	/* On a full node, where a report is costly, the daemon rests longer instead. */
	REST_FACTOR = 200,
	LONGEST_MS = 60000,

	PATIENCE_MS = 2000,
	PUBLISH_WAIT_MS = 700,
	PROMPT_AGAIN_MS = 60000,
};

struct release {
	struct timer timer;
	struct timer give_up; /* on waiting for the kubelet before publishing */
	int64_t interval_ms;
	bool publish_waits;

	/* Processor time. Other work can fall into one round, so the cheaper of two counts. */
	int64_t round_began_ms;
	int64_t round_costs_ms[2];

	/* The last clean-up found an empty table, whose last serial was this. */
	bool collected;
	uint64_t collected_serial;

	uint64_t prompted_for; /* which pods the kubelet showed then */
	int64_t prompted_ms;

	struct trouble kubelet_unreadable;
	struct trouble journal_unreadable;
};

static int64_t longest_interval(const struct daemon *daemon)
{
	const int64_t *costs = daemon->release->round_costs_ms;
	int64_t rest_ms = MIN(costs[0], costs[1]) * REST_FACTOR;

	if (pools_count_pinned(&daemon->view->pools))
		return WHILE_PINNED_MS;
	return MIN(MAX(rest_ms, USUAL_MS), LONGEST_MS);
}

static void schedule(struct daemon *daemon)
{
	struct release *release = daemon->release;

	release->interval_ms =
		backoff_next(release->interval_ms, SOONEST_MS, longest_interval(daemon));
	timer_arm_if_idle(&release->timer, release->interval_ms);
}

void release_soon(struct daemon *daemon)
{
	if (!daemon->release->interval_ms)
		return;
	daemon->release->interval_ms = 0;
	timer_reset(&daemon->release->timer, SOONEST_MS);
}

static bool adopt(struct daemon *daemon, const struct assignments *report)
{
	const struct recovery recovery = {
		.inventory = shared_inventory(daemon->snapshot),
		.config = shared_config(config_file_latest(daemon)),
		.pools = &daemon->view->pools,
		.rundirs = daemon->rundirs,
		.node_name = daemon->options->node_name,
	};

	return recover_allocations(&recovery, &daemon->allocations, report);
}

static bool detach(struct daemon *daemon)
{
	struct trouble *trouble = &daemon->release->journal_unreadable;
	scoped(arena) struct arena arena = { 0 };
	struct attachment_summaries journal;

	if (journal_summarize_cached(&daemon->journal, daemon->options->cni_state_dir, &arena,
				     &journal) < 0) {
		trouble_report(
			trouble, LEVEL_WARNING,
			"no function counts as detached while the CNI's journal cannot be read: %s",
			journal.error.text);
		return false;
	}
	trouble_end(trouble, "the CNI's journal can be read again");

	const struct strings attached = attached_functions(&journal, &arena);
	const struct strings away = functions_away(shared_inventory(daemon->snapshot), &arena);

	return allocations_detach(&daemon->allocations, &attached, &away);
}

static void report_unreadable(struct daemon *daemon, const struct assignments *report)
{
	struct trouble *trouble = &daemon->release->kubelet_unreadable;
	const struct error *why = assignments_trouble(report);

	if (!why)
		trouble_end(trouble, "the kubelet's records can be read again");
	else if (allocations_need_checkpoint(&daemon->allocations))
		trouble_report(trouble, LEVEL_WARNING,
			       "nothing is released while the kubelet's records cannot be read: %s",
			       why->text);
}

static void feed_table(void *context, const struct assignments *report)
{
	struct daemon *daemon = context;
	struct error kept;

	if (!daemon->snapshot)
		return;

	bool changed = adopt(daemon, report);

	if (allocations_reconcile(&daemon->allocations, report)) {
		changed = true;
		if (persist_is_enabled(daemon))
			container_collect_specs(&daemon->view->pools, &daemon->allocations);
	}
	if (allocations_await_journal(&daemon->allocations))
		changed |= detach(daemon);
	report_unreadable(daemon, report);
	persist_allocations(daemon, &kept);
	if (!changed && !daemon->release->publish_waits)
		return;
	daemon->release->publish_waits = false;
	timer_stop(&daemon->release->give_up);
	publish_update(daemon);
	release_soon(daemon);
}

/*
 * What only the checkpoint shows is a plain init container's or a deleted pod's. Once the kubelet
 * has written its checkpoint again, only the first are left. That also mends a damaged one.
 */
static void prompt_kubelet(struct daemon *daemon, const struct assignments *report)
{
	struct release *release = daemon->release;
	struct frontend *plugin = daemon->frontends[POOL_API_DEVICE_PLUGIN];
	uint64_t pods = 0;
	int unread = report->checkpoint_error.code;
	bool in_doubt =
		unread && (unread != -ENOENT || allocations_need_checkpoint(&daemon->allocations));

	for (size_t i = 0; i < daemon->allocations.count; i++) {
		const struct allocation *row = daemon->allocations.rows[i];

		in_doubt |= row->checkpointed && !row->listed;
	}
	for_each(assignment, report->items, report->count)
		pods += hash_text(HASH_START, str_or(assignment->pod_uid, assignment->pod_name));
	if (report->list_error.code || !in_doubt ||
	    (pods == release->prompted_for &&
	     clock_ms() < release->prompted_ms + PROMPT_AGAIN_MS) ||
	    !plugin->prompt_kubelet(plugin))
		return;
	if (pods != release->prompted_for)
		release_soon(daemon);
	release->prompted_for = pods;
	release->prompted_ms = clock_ms();
}

static void clean_up(struct daemon *daemon, const struct assignments *report)
{
	const struct container_context files = daemon_container_context(daemon);
	bool unused = assignments_before_any_plugin(report) && !report->list_error.code &&
		      !allocations_need_checkpoint(&daemon->allocations);

	prompt_kubelet(daemon, report);
	if (!assignments_conclusive(report) && !unused)
		return;
	/* Without a state directory, the files may be those of another daemon. */
	if (persist_is_enabled(daemon))
		container_collect(&files, &daemon->allocations);
	daemon->release->collected = !daemon->allocations.count;
	daemon->release->collected_serial = daemon->allocations.last_serial;
}

static void finish_round(void *context, const struct assignments *report)
{
	struct daemon *daemon = context;
	struct release *release = daemon->release;

	schedule(daemon);
	clean_up(daemon, report);
	release->round_costs_ms[1] = release->round_costs_ms[0];
	release->round_costs_ms[0] = clock_thread_ms() - release->round_began_ms;
}

static void on_timer(void *context)
{
	struct daemon *daemon = context;
	const struct allocations *table = &daemon->allocations;
	const struct release *release = daemon->release;
	bool idle = !table->count && !allocations_await_journal(table) && release->collected &&
		    release->collected_serial == table->last_serial;

	if (!daemon_has_view(daemon) || idle) {
		schedule(daemon);
		return;
	}
	daemon->release->round_began_ms = clock_thread_ms();
	podresources_request(daemon->podresources, PATIENCE_MS, finish_round, daemon);
}

static void give_up_waiting(void *daemon)
{
	publish_update(daemon);
}

/* Under a new config, another plugin may have handed out what a pool is about to offer. */
static void adopt_from_checkpoint(struct daemon *daemon)
{
	scoped(assignments) struct assignments report = { .asked_ms = clock_ms() };
	struct error kept;

	assignments_add_checkpoint(&report, KUBELET_CHECKPOINT);
	if (adopt(daemon, &report))
		persist_allocations(daemon, &kept);
}

void release_and_publish(struct daemon *daemon)
{
	struct release *release = daemon->release;

	if (!daemon->snapshot)
		return;
	if (daemon->view->shared_config != config_file_latest(daemon))
		adopt_from_checkpoint(daemon);
	detach(daemon);
	/* No VF is prepared until it is known to be free. */
	if (!daemon_has_view(daemon))
		podresources_request(daemon->podresources, PATIENCE_MS, NULL, NULL);

	scoped(view) struct view *view = publish_prepare(daemon);

	if (!view)
		return;
	if (pools_count_pinned(&view->pools) <= pools_count_pinned(&daemon->view->pools)) {
		timer_stop(&release->give_up);
		publish_view(daemon, take(view));
		return;
	}
	/* Devices are about to leave a resource. Asking first sends one list and not two. */
	release->publish_waits = true;
	podresources_request(daemon->podresources, PUBLISH_WAIT_MS, NULL, NULL);
	timer_arm_if_idle(&release->give_up, PUBLISH_WAIT_MS);
}

void release_start(struct daemon *daemon, struct rpc *rpc)
{
	struct release *release = daemon->release = xcalloc(1, sizeof(*release));

	daemon->podresources = podresources_new(&daemon->loop, rpc, daemon->options->kubelet_root,
						feed_table, daemon);
	timer_init(&release->give_up, &daemon->loop, give_up_waiting, daemon);
	timer_init(&release->timer, &daemon->loop, on_timer, daemon);
	schedule(daemon);
}
