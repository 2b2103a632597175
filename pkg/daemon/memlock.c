#include "pkg/daemon/memlock.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "pkg/base/backoff.h"
#include "pkg/base/clock.h"
#include "pkg/common/assignments.h"
#include "pkg/daemon/model/allocations/claim_rows.h"
#include "pkg/daemon/nri/connection.h"

enum { PATIENCE_MS = 3000, REDIAL_FIRST_MS = 1000, REDIAL_LONGEST_MS = 60000 };

struct waiter {
	void (*done)(void *context);
	void *context;
};

struct memlock {
	struct nri_connection *connection;
	bool ready;
	struct trouble trouble;

	/* Each greeting makes the runtime list all containers, so failed ones are spaced out. */
	int64_t pause_ms;
	int64_t redial_ms;

	struct arena arena; /* of the waiters */
	struct waiter *waiters;
	size_t waiter_count;
	struct timer patience;
	bool hopeless; /* a greeting has failed or is overdue, and none has succeeded since */
};

static bool is_of_pod(const struct allocation *row, const struct nri_container *container)
{
	if (allocation_is_claim(row))
		return claim_is_used_by(row, container->pod_namespace, container->pod_name,
					container->pod_uid);
	if (row->checkpointed || !row->listed)
		return str_eq(row->pod_uid, container->pod_uid);
	return str_eq(row->pod_name, container->pod_name) &&
	       str_eq(row->pod_namespace, container->pod_namespace);
}

/* PodResources omits plain init containers, so a container that it has not shown may have it. */
static bool may_have_claim(const struct allocation *row, const struct nri_container *container)
{
	return !str_eq(row->pod_name, container->pod_name) ||
	       strings_have(&row->claim.containers, container->name) ||
	       !strings_have(&row->claim.listed_containers, container->name);
}

static bool report_shows(const struct assignments *report, const struct nri_container *container,
			 const char *resource)
{
	for_each(held, report->items, report->count) {
		if (str_eq(held->pod_uid, container->pod_uid) &&
		    str_eq(held->container, container->name) && str_eq(held->resource, resource))
			return true;
	}
	return false;
}

/*
 * The highest "memlock" of the container's pools, or 0. Only the kubelet's records count, since a
 * pod's author chooses its variables, mounts and annotations. PreStartContainer has just put them
 * in the table. A row names only one of the containers that its IDs serve in turn, so the
 * checkpoint decides for the rest of a holder's pod.
 */
static uint64_t granted_bytes(const struct daemon *daemon, const struct nri_container *container)
{
	scoped(assignments) struct assignments checkpoint = { 0 };
	bool read = false;
	uint64_t bytes = 0;

	for (size_t i = 0; i < daemon->allocations.count; i++) {
		const struct allocation *row = daemon->allocations.rows[i];
		const struct pool *pool = !allocation_is_released(row) && is_of_pod(row, container)
						  ? pools_find(&daemon->view->pools, row->resource)
						  : NULL;
		bool named = pool && str_eq(row->container, container->name);

		if (!pool || pool->config->memlock <= bytes ||
		    !pool_admits(pool->config, container->pod_namespace))
			continue;
		if (allocation_is_claim(row)) {
			bytes = may_have_claim(row, container) ? pool->config->memlock : bytes;
			continue;
		}
		if (!named && !read) {
			assignments_add_checkpoint(&checkpoint, KUBELET_CHECKPOINT);
			read = true;
		}
		if (named || report_shows(&checkpoint, container, row->resource))
			bytes = pool->config->memlock;
	}
	return bytes;
}

static bool decide(void *daemon, const struct nri_container *container, struct nri_limit *out)
{
	uint64_t bytes = granted_bytes(daemon, container);
	struct rlimit usual = { 0 };

	if (!bytes)
		return false;
	if (container->memlock && container->memlock->soft < bytes)
		log_warning("container %s of pod %s/%s keeps the memlock limit of %" PRIu64
			    " bytes that the runtime's config or another NRI plugin gave it; raise "
			    "or remove that setting",
			    container->name, container->pod_namespace, container->pod_name,
			    container->memlock->soft);
	/* NRI does not tell what a container would inherit, but the daemon inherited the same. */
	getrlimit(RLIMIT_MEMLOCK, &usual);
	*out = (struct nri_limit){ .soft = MAX(bytes, usual.rlim_cur),
				   .hard = MAX(bytes, usual.rlim_max) };
	return true;
}

static void release_waiters(struct memlock *memlock)
{
	scoped(arena) struct arena arena = memlock->arena;
	const struct waiter *waiters = take(memlock->waiters);
	size_t count = memlock->waiter_count;

	memlock->arena = (struct arena){ 0 };
	memlock->waiter_count = 0;
	timer_stop(&memlock->patience);
	for_each(waiter, waiters, count)
		waiter->done(waiter->context);
}

static void lose_patience(void *context)
{
	struct memlock *memlock = context;

	memlock->hopeless = true;
	release_waiters(memlock);
}

static void hang_up(struct memlock *memlock)
{
	nri_close(take(memlock->connection));
	memlock->ready = false;
	release_waiters(memlock);
}

static void report_trouble(struct memlock *memlock, const struct error *why)
{
	trouble_report(&memlock->trouble, LEVEL_WARNING,
		       "\"memlock\" has no effect until NRI is connected: %s", why->text);
}

static void on_ready(void *context)
{
	struct daemon *daemon = context;
	struct memlock *memlock = daemon->memlock;

	log_info("connected to NRI at %s, for \"memlock\"", daemon->options->nri_socket);
	memlock->trouble = (struct trouble){ 0 };
	memlock->ready = true;
	memlock->hopeless = false;
	memlock->pause_ms = 0;
	release_waiters(memlock);
}

static void on_ended(void *context, const struct error *why)
{
	struct memlock *memlock = ((struct daemon *)context)->memlock;

	report_trouble(memlock, why);
	if (!memlock->ready) {
		memlock->hopeless = true;
		memlock->pause_ms =
			backoff_next(memlock->pause_ms, REDIAL_FIRST_MS, REDIAL_LONGEST_MS);
		memlock->redial_ms = clock_ms() + memlock->pause_ms;
	}
	hang_up(memlock);
}

static void dial(struct daemon *daemon)
{
	const struct nri_owner owner = { decide, on_ready, on_ended, daemon };
	struct memlock *memlock = daemon->memlock;
	struct error err;

	if (memlock->connection || nri_connect(&daemon->loop, daemon->options->nri_socket, &owner,
					       &memlock->connection, &err) == 0)
		return;
	report_trouble(memlock, &err);
	/* Whatever listens there next is a new process, which deserves a fresh start. */
	memlock->hopeless = false;
	memlock->pause_ms = memlock->redial_ms = 0;
}

static bool is_wanted(const struct pools *pools)
{
	for_each(pool, pools->items, pools->count) {
		if (pool->config->memlock)
			return true;
	}
	return false;
}

void memlock_poll(struct daemon *daemon)
{
	struct memlock *memlock = daemon->memlock;

	if (!is_wanted(&daemon->view->pools))
		hang_up(memlock);
	else if (clock_ms() >= memlock->redial_ms)
		dial(daemon);
}

void memlock_await(struct daemon *daemon, void (*done)(void *context), void *context)
{
	struct memlock *memlock = daemon->memlock;

	dial(daemon);
	if (!memlock->connection || memlock->ready || memlock->hopeless) {
		done(context);
		return;
	}
	*arena_push(&memlock->arena, memlock->waiters, memlock->waiter_count) =
		(struct waiter){ done, context };
	timer_arm_if_idle(&memlock->patience, PATIENCE_MS);
}

void memlock_start(struct daemon *daemon)
{
	struct memlock *memlock = daemon->memlock = xcalloc(1, sizeof(*memlock));

	timer_init(&memlock->patience, &daemon->loop, lose_patience, memlock);
	/* The ledger's pools serve until the first scan ends. */
	memlock_poll(daemon);
}
