/*
 * Each second a few cheap signs show whether anything has changed. Only then is the status built
 * again. The doctor and the CNI's journal are each read on a worker.
 */
#include "pkg/daemon/node_status.h"

#include <sys/stat.h>

#include "pkg/base/clock.h"
#include "pkg/base/hash.h"
#include "pkg/daemon/cluster/claim_status.h"
#include "pkg/daemon/cluster/problems.h"
#include "pkg/daemon/cluster/status.h"
#include "pkg/daemon/cluster/verdicts.h"
#include "pkg/daemon/cluster/writer.h"
#include "pkg/daemon/cluster_link.h"
#include "pkg/daemon/doctor/doctor.h"
#include "pkg/daemon/dra.h"
#include "pkg/daemon/publish.h"
#include "pkg/daemon/sweep.h"

enum {
	/* The doctor runs when a rail or the config changes, after scans, and at the latest so. */
	EXAM_REST_MS = 30000,
	EXAM_LIFE_MS = 300000,
	/* Waiting for a worker makes one write of what would be two. */
	WORKER_PATIENCE_MS = 1500,
	/* Without its RdmaNode the daemon knows nothing of earlier runs, but can still label. */
	RDMA_NODE_PATIENCE_MS = 60000,
};

struct exam_job {
	bool running;
	int64_t began_ms;
	uint64_t scans;
	uint64_t rails_sign;
	/* The worker's. */
	struct view *view;
	struct findings findings;
};

struct journal_copy {
	struct arena arena;
	struct attachment_summaries summaries;
};

struct journal_job {
	bool running;
	bool has_read;
	int64_t began_ms;
	uint64_t sign;
	struct journal_copy fresh; /* the worker's */
};

struct node_status {
	struct daemon *daemon;
	const struct options *options;
	struct writer *writer;
	struct claim_status *claims;
	struct lldp *lldp;
	int64_t node_seen_ms; /* when the API server first showed the Node; 0 before */
	bool recalled;        /* what an earlier run wrote has been taken over */

	bool stale; /* the status must be built again */
	struct view *view;
	uint64_t sign;

	struct exam_job exam;
	json_t *verdicts;

	struct journal_job reading;
	struct journal_cache journal_cache; /* that worker's */
	struct journal_copy journal;
	struct unfinished unfinished;
};

static uint64_t mix(uint64_t sign, uint64_t number)
{
	return hash_text(sign ^ number, NULL);
}

static enum sweep_state sweep_state(const struct daemon *daemon)
{
	if (sweep_is_failing(daemon))
		return SWEEP_FAILS;
	return sweep_counts(daemon).succeeded || !daemon->options->cni_bin_dir ? SWEEP_WORKS
									       : SWEEP_NOT_RUN;
}

static uint64_t sign_of_rails(const struct daemon *daemon)
{
	uint64_t sign = mix(HASH_START, (uintptr_t)daemon->view->config);

	for_each(plane, daemon->view->rails.planes, daemon->view->rails.plane_count) {
		const struct rdma_port *port =
			plane->pf ? function_port(plane->pf, plane->port) : NULL;

		sign = mix(sign, plane_fault(daemon->view, &daemon->health, plane));
		sign = mix(sign, port ? port->state : PORT_UNKNOWN);
		sign = mix(sign, plane->pf ? (uint64_t)plane->pf->num_vfs : 0);
	}
	return sign;
}

/* Of what can change without a new view. */
static uint64_t sign_of_state(const struct daemon *daemon)
{
	uint64_t sign = mix(sign_of_rails(daemon), sweep_state(daemon));

	sign = mix(sign, (uint64_t)cluster_link_number(daemon));
	sign = mix(sign, (uint64_t)cluster_link_lost_number(daemon));
	sign = hash_text(sign, publish_config_error(daemon));
	sign = hash_text(sign, dra_problem(daemon));
	for (size_t i = 0; i < daemon->allocations.count; i++) {
		const struct allocation *row = daemon->allocations.rows[i];

		sign = mix(mix(mix(sign, row->serial), row->ids.count), row->function_count);
		sign = hash_text(hash_text(hash_text(sign, row->pod_name), row->pod_uid),
				 row->container);
		sign = hash_text(sign, row->claim.withheld);
	}
	return sign;
}

/* A record that comes or goes changes its folder. One that only changes state does not. */
static uint64_t sign_of_journal(const struct daemon *daemon)
{
	scoped(mem) char *path = xprintf("%s/attachments", daemon->options->cni_state_dir);
	struct stat folder = { 0 };

	stat(path, &folder);
	return mix(mix(daemon->scans, (uint64_t)folder.st_mtim.tv_sec),
		   (uint64_t)folder.st_mtim.tv_nsec);
}

static json_t *build_status(const struct node_status *part)
{
	const struct daemon *daemon = part->daemon;
	const json_t *previous = writer_status(part->writer);
	json_t *status = status_build(&(struct status_inputs){
		.view = daemon->view,
		.health = &daemon->health,
		.table = &daemon->allocations,
		.journal = &part->journal.summaries,
		.lldp = part->lldp,
		.verdicts = part->verdicts,
		.previous = previous,
		.number = cluster_link_number(daemon),
	});
	const struct problem_inputs problems = {
		.config_error = publish_config_error(daemon),
		.skipped_pools = &daemon->view->config->errors,
		.dra_problem = dra_problem(daemon),
		.table = &daemon->allocations,
		.sweep = sweep_state(daemon),
		.journal = &part->journal.summaries,
		.unfinished = &part->unfinished,
		.lost_number = cluster_link_lost_number(daemon),
		.previous = previous,
		.now_ms = clock_ms(),
	};

	problems_describe(&problems, status);
	return status;
}

/* A restart takes over what it cannot know at once, so that it changes nothing by itself. */
static bool recall(struct node_status *part)
{
	const json_t *previous = writer_status(part->writer);

	if (part->recalled)
		return true;
	if (!part->node_seen_ms || (!writer_has_looked(part->writer) &&
				    clock_ms() - part->node_seen_ms < RDMA_NODE_PATIENCE_MS))
		return false;
	leaves_recall(part->lldp, previous);
	if (!part->verdicts)
		part->verdicts = verdicts_recall(previous);
	part->recalled = true;
	return true;
}

static bool awaits_worker(const struct node_status *part)
{
	const int64_t since_ms = clock_ms() - WORKER_PATIENCE_MS;

	return !part->reading.has_read ||
	       (part->reading.running && part->reading.began_ms > since_ms) ||
	       (part->exam.running && part->exam.began_ms > since_ms);
}

static void publish(struct node_status *part)
{
	const struct daemon *daemon = part->daemon;
	const json_t *node = cluster_link_node(daemon);

	if (node && !part->node_seen_ms)
		part->node_seen_ms = clock_ms();
	if (part->stale && awaits_worker(part))
		return;
	if (part->stale && recall(part)) {
		scoped(json) json_t *status = build_status(part);

		writer_set_status(part->writer, status);
		claim_status_update(
			part->claims,
			&(struct holding_inputs){ &daemon->allocations, &part->journal.summaries,
						  daemon->view->inventory, &daemon->view->rails });
		part->stale = false;
	}
	claim_status_poll(part->claims);
	writer_poll(part->writer, node);
}

static void examine(void *context)
{
	struct node_status *part = context;

	doctor_examine(part->exam.view, part->options, &part->exam.findings);
}

static void finish_exam(void *context)
{
	struct node_status *part = context;

	json_decref(part->verdicts);
	part->verdicts = verdicts_of(&part->exam.findings);
	drop_findings(&part->exam.findings);
	drop_view(&part->exam.view);
	part->exam.running = false;
	part->stale = true;
	publish(part);
}

static void examine_if_due(struct node_status *part)
{
	const struct daemon *daemon = part->daemon;
	const uint64_t rails_sign = sign_of_rails(daemon);
	const int64_t life_ms = daemon->scans == part->exam.scans ? EXAM_LIFE_MS : EXAM_REST_MS;

	if (part->exam.running ||
	    (rails_sign == part->exam.rails_sign && clock_ms() - part->exam.began_ms < life_ms))
		return;
	part->exam = (struct exam_job){ .running = true,
					.began_ms = clock_ms(),
					.scans = daemon->scans,
					.rails_sign = rails_sign,
					.view = view_hold(daemon->view) };
	loop_spawn(&part->daemon->loop, examine, finish_exam, part);
}

static void read_journal(void *context)
{
	struct node_status *part = context;
	struct journal_copy *fresh = &part->reading.fresh;

	journal_summarize_cached(&part->journal_cache, part->options->cni_state_dir, &fresh->arena,
				 &fresh->summaries);
}

static void finish_reading(void *context)
{
	struct node_status *part = context;

	drop_arena(&part->journal.arena);
	part->journal = part->reading.fresh;
	unfinished_update(&part->unfinished, &part->journal.summaries, clock_ms());
	part->reading.running = false;
	part->reading.has_read = part->stale = true;
	publish(part);
}

static void read_journal_if_due(struct node_status *part)
{
	struct journal_job *job = &part->reading;
	const uint64_t sign = sign_of_journal(part->daemon);

	if (job->running ||
	    (sign == job->sign && !unfinished_is_changing(&part->unfinished, clock_ms())))
		return;
	*job = (struct journal_job){
		.running = true, .has_read = job->has_read, .began_ms = clock_ms(), .sign = sign
	};
	loop_spawn(&part->daemon->loop, read_journal, finish_reading, part);
}

void node_status_poll(struct daemon *daemon)
{
	struct node_status *part = daemon->node_status;

	if (!part || !daemon_has_view(daemon))
		return;

	const uint64_t sign = sign_of_state(daemon);

	if (part->view != daemon->view) {
		drop_view(&part->view);
		part->view = view_hold(daemon->view);
		leaves_follow(part->lldp, part->view);
		part->stale = true;
	}
	part->stale |= lldp_poll(part->lldp) || sign != part->sign;
	part->sign = sign;
	examine_if_due(part);
	read_journal_if_due(part);
	publish(part);
}

void node_status_start(struct daemon *daemon)
{
	struct api *api = cluster_link_api(daemon);

	if (!api)
		return;
	daemon->node_status = xcalloc(1, sizeof(*daemon->node_status));
	*daemon->node_status = (struct node_status){
		.daemon = daemon,
		.options = daemon->options,
		.writer = writer_start(api, daemon->options->node_name),
		.claims = claim_status_start(api, daemon->options->node_name),
		.lldp = lldp_new(&daemon->loop),
	};
}
