#include "pkg/daemon/scrape.h"

#include <string.h>

#include "pkg/base/clock.h"
#include "pkg/daemon/doctor/doctor.h"
#include "pkg/daemon/frontend.h"
#include "pkg/daemon/loop/http_server.h"
#include "pkg/daemon/metrics/counters.h"
#include "pkg/daemon/metrics/exposition.h"
#include "pkg/daemon/metrics/families.h"
#include "pkg/daemon/publish.h"
#include "pkg/daemon/sweep.h"

/* Firmware that hangs must not take the other metrics with it. */
enum { ANSWER_WITHIN_MS = 5000, VERDICT_LIFE_MS = 60000, MAX_WAITING = 16 };

static const char *const timed_methods[] = {
	"Allocate",
	"GetDevicePluginOptions",
	"GetInfo",
	"GetPreferredAllocation",
	"NodePrepareResources",
	"NodeUnprepareResources",
	"NotifyRegistrationStatus",
	"PreStartContainer",
};

struct scraper {
	struct durations calls[ARRAY_SIZE(timed_methods)];
	struct scrape *scrape; /* the one under way, or NULL */
	struct text verdicts;
	int64_t verdicts_expire_ms;
	uint64_t verdicts_scan; /* which snapshot they judge */
};

struct scrape {
	struct daemon *daemon;
	const struct options *options;
	struct http_request *waiting[MAX_WAITING];
	size_t waiting_count;
	struct timer deadline;

	/* The worker's. */
	struct view *view;
	struct counter_sources sources;
	bool examine;
	struct text counters;
	struct text verdicts;
};

void scrape_note_call(void *context, const char *method, int64_t duration_ns)
{
	struct daemon *daemon = context;

	for (size_t i = 0; i < ARRAY_SIZE(timed_methods); i++) {
		if (str_eq(path_base(method), timed_methods[i]))
			durations_add(&daemon->scraper->calls[i], duration_ns);
	}
}

static void add_registration(const struct daemon *daemon, struct text *out)
{
	const char *name = "rdma_pool_registered";

	metric_family(out, name, "gauge", "1 while the kubelet is watching an offered resource.");
	for_each(pool, daemon->view->pools.items, daemon->view->pools.count) {
		const char *resource = pool->config->resource_name;
		enum offer_state state = frontends_state_of(daemon->frontends, pool);

		if (state != NOT_OFFERED)
			metric_count(out, name, LABELS("resource", resource), state == REGISTERED);
	}
}

static void add_own_state(const struct daemon *daemon, struct text *out)
{
	metric_family(out, "rdma_build_info", "gauge", "The daemon's version.");
	metric_count(out, "rdma_build_info", LABELS("version", RDMA_VERSION), 1);
	metric_family(out, "rdma_config_valid", "gauge",
		      "0 while the config file is broken and the last good one is in force.");
	metric_count(out, "rdma_config_valid", NULL, !publish_config_error(daemon));
	metric_family(out, "rdma_sweeps_total", "counter", "Sweeps for orphaned attachments.");
	metric_count(out, "rdma_sweeps_total", LABELS("result", "ok"),
		     sweep_counts(daemon).succeeded);
	metric_count(out, "rdma_sweeps_total", LABELS("result", "failed"),
		     sweep_counts(daemon).failed);
	metric_family(
		out, "rdma_sweep_failing", "gauge",
		"1 if the last sweep could not run, or left an orphan that it could not undo.");
	metric_count(out, "rdma_sweep_failing", NULL, sweep_is_failing(daemon));
	metric_family(out, "rdma_rpc_duration_seconds", "histogram",
		      "Time to answer the kubelet's calls.");
	for (size_t i = 0; i < ARRAY_SIZE(timed_methods); i++)
		metric_durations(out, "rdma_rpc_duration_seconds", "method", timed_methods[i],
				 &daemon->scraper->calls[i]);
}

static void answer(const struct daemon *daemon, struct http_request *request, const char *counters)
{
	scoped(text) struct text body = { 0 };

	add_own_state(daemon, &body);
	if (daemon_has_view(daemon)) {
		metrics_of_pools(&daemon->view->pools, &body);
		add_registration(daemon, &body);
		metrics_of_rails(daemon->view, &daemon->health, &body);
		metrics_of_bindings(daemon->view, &daemon->allocations, &body);
	}
	text_add(&body, daemon->scraper->verdicts.bytes, daemon->scraper->verdicts.len);
	text_add(&body, counters, strlen(counters));
	http_reply(request, HTTP_OK, text_str(&body));
}

static void answer_all(struct scrape *scrape, const char *counters)
{
	while (scrape->waiting_count)
		answer(scrape->daemon, scrape->waiting[--scrape->waiting_count], counters);
}

static void on_deadline(void *scrape)
{
	answer_all(scrape, "");
}

static void read_host(void *context)
{
	struct scrape *scrape = context;
	scoped(findings) struct findings findings = { 0 };

	counters_read(&scrape->sources, scrape->options->host_root, &scrape->counters);
	if (!scrape->examine)
		return;
	doctor_examine(scrape->view, scrape->options, &findings);
	metrics_of_findings(&findings, &scrape->verdicts);
}

static void finish_scrape(void *context)
{
	scoped(mem) struct scrape *scrape = context;
	struct daemon *daemon = scrape->daemon;

	if (scrape->examine) {
		drop_text(&daemon->scraper->verdicts);
		daemon->scraper->verdicts = scrape->verdicts;
	}
	answer_all(scrape, text_str(&scrape->counters));
	daemon->scraper->scrape = NULL;
	drop_timer(&scrape->deadline);
	drop_text(&scrape->counters);
	drop_arena(&scrape->sources.arena);
	drop_view(&scrape->view);
}

static void begin_scrape(struct scrape *scrape)
{
	struct daemon *daemon = scrape->daemon;
	scoped(arena) struct arena arena = { 0 };
	struct attachment_summaries journal;

	journal_summarize_cached(&daemon->journal, daemon->options->cni_state_dir, &arena,
				 &journal);
	scrape->view = view_hold(daemon->view);
	scrape->examine = clock_ms() >= daemon->scraper->verdicts_expire_ms ||
			  daemon->scans != daemon->scraper->verdicts_scan;
	if (scrape->examine) {
		daemon->scraper->verdicts_expire_ms = clock_ms() + VERDICT_LIFE_MS;
		daemon->scraper->verdicts_scan = daemon->scans;
	}
	counters_plan(scrape->view, &daemon->allocations, &journal, &scrape->sources);
	loop_spawn(&daemon->loop, read_host, finish_scrape, scrape);
}

void scrape_request(struct daemon *daemon, struct http_request *request)
{
	struct scrape *scrape = daemon->scraper->scrape;

	if (!daemon_has_view(daemon) || (scrape && scrape->waiting_count == MAX_WAITING)) {
		answer(daemon, request, "");
		return;
	}
	if (!scrape) {
		scrape = daemon->scraper->scrape = xcalloc(1, sizeof(*scrape));
		scrape->daemon = daemon;
		scrape->options = daemon->options;
		timer_init(&scrape->deadline, &daemon->loop, on_deadline, scrape);
		begin_scrape(scrape);
	}
	scrape->waiting[scrape->waiting_count++] = request;
	timer_arm_if_idle(&scrape->deadline, ANSWER_WITHIN_MS);
}

void scrape_init(struct daemon *daemon)
{
	daemon->scraper = xcalloc(1, sizeof(*daemon->scraper));
}
