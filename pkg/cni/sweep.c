/*
 * The sweep first takes back every orphan's devices, which needs no other program. Then it releases
 * their addresses in lanes: one process for each set of networks, so that an IPAM plugin that hangs
 * holds up only the addresses that it has itself.
 */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pkg/base/clock.h"
#include "pkg/base/log.h"
#include "pkg/cni/cni.h"
#include "pkg/cni/ipam/allocator.h"
#include "pkg/cni/ipam/ipam.h"
#include "pkg/cni/undo/orphan.h"
#include "pkg/common/journal/journal.h"

enum { POLL_US = 2000 };

/* A lane starts beside fewer than most_lanes others, if they have released nothing lately. */
struct pace {
	bool local;
	int most_lanes;
	int patience_ms;
};

/* IPAM plugins count against the daemon's memory limit. One that is not local has to hang first. */
static const struct pace paces[] = { { true, 8, 1000 }, { false, 2, 15 * 1000 } };

struct lane {
	const char *networks;
	bool local;
	struct strings keys;
};

struct sweep {
	struct arena arena;
	struct lane *lanes;
	size_t lane_count;
	int running;
	_Atomic int64_t *progress_ms; /* shared with the lanes: when one last began or released */
	bool keeps_ports;             /* as in struct undo */
	bool unfinished;
};

static void report(const char *key, const char *why)
{
	log_warning("%s is not fully undone, and will be retried: %s", key, why);
}

/* False if the key has no addresses to release. */
static bool queue_in_lane(struct sweep *sweep, const char *key)
{
	scoped(arena) struct arena scratch = { 0 };
	struct record record;
	struct error ignored;
	size_t i = 0;

	if (journal_read(JOURNAL_DIR, key, &scratch, &record, &ignored) < 0 || !record.lease_count)
		return false;

	const char *networks = ipam_networks(record.leases, record.lease_count, &scratch);

	while (i < sweep->lane_count && !str_eq(sweep->lanes[i].networks, networks))
		i++;
	if (i == sweep->lane_count)
		*arena_push(&sweep->arena, sweep->lanes, sweep->lane_count) = (struct lane){
			.networks = arena_strdup(&sweep->arena, networks),
			.local = ipam_is_local(record.leases, record.lease_count),
		};
	strings_add(&sweep->arena, &sweep->lanes[i].keys, key);
	return true;
}

/* A lane tries a device that failed here again, and reports it. */
static int take_back_devices(struct sweep *sweep, const struct strings *keys, struct error *err)
{
	scoped(netns) struct netns host = { 0 };
	struct undo undo = { .journal_dir = JOURNAL_DIR, .host = &host, .keeps_leases = true };

	if (keys->count && netns_connect(&host, NULL, err) < 0)
		return err->code;
	for_each(key, keys->items, keys->count) {
		const int rc = collect_orphan(&undo, *key, ORPHAN_IF_PROVEN, err);

		undo_learn(&undo, rc);
		sweep->keeps_ports = undo.keeps_ports;
		if (rc >= 0 || queue_in_lane(sweep, *key))
			continue;
		report(*key, err->text);
		sweep->unfinished = true;
	}
	return 0;
}

/* A lane ends at its first timeout. It starts anywhere, so that no one key always ends it. */
static bool release_addresses(const struct sweep *sweep, const struct lane *lane)
{
	scoped(netns) struct netns host = { 0 };
	const struct undo undo = { .journal_dir = JOURNAL_DIR,
				   .host = &host,
				   .keeps_ports = sweep->keeps_ports };
	const size_t first = arc4random_uniform((uint32_t)lane->keys.count);
	struct error err;
	bool stopped = netns_connect(&host, NULL, &err) < 0, finished = !stopped;

	for (size_t i = 0; i < lane->keys.count; i++) {
		const char *key = lane->keys.items[(first + i) % lane->keys.count];

		if (!stopped)
			*sweep->progress_ms = clock_ms();
		if (!stopped && collect_orphan(&undo, key, ORPHAN_IF_PROVEN, &err) >= 0)
			continue;
		report(key, err.text);
		finished = false;
		if (!stopped && err.code == -ETIMEDOUT) {
			error_set(&err, -ETIMEDOUT, "IPAM does not answer for %s", lane->networks);
			stopped = true;
		}
	}
	return finished;
}

static void start_lane(struct sweep *sweep, const struct lane *lane)
{
	const pid_t parent = getpid(), child = fork();

	/* The daemon's time limit kills only the first process. */
	if (child == 0)
		_exit(prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent ||
		      !release_addresses(sweep, lane));
	if (child > 0) {
		sweep->running++;
		*sweep->progress_ms = clock_ms();
		return;
	}
	log_warning("cannot release the addresses of %s: %m", lane->networks);
	sweep->unfinished = true;
}

/* True if a lane has ended. options are waitpid's. */
static bool reap_lane(struct sweep *sweep, int options)
{
	int status = -1;

	if (TEMP_FAILURE_RETRY(waitpid(-1, &status, options)) == 0)
		return false;
	sweep->running--;
	sweep->unfinished |= status != 0;
	return true;
}

static void await_turn(struct sweep *sweep, const struct pace *pace)
{
	while (sweep->running && (sweep->running >= pace->most_lanes ||
				  clock_ms() < *sweep->progress_ms + pace->patience_ms)) {
		if (!reap_lane(sweep, sweep->running >= pace->most_lanes ? 0 : WNOHANG))
			usleep(POLL_US);
	}
}

static void run_lanes(struct sweep *sweep)
{
	const size_t first = arc4random_uniform((uint32_t)sweep->lane_count);
	void *shared = mmap(NULL, sizeof(*sweep->progress_ms), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	sweep->progress_ms = must(shared == MAP_FAILED ? NULL : shared);
	for_each(pace, paces, ARRAY_SIZE(paces)) {
		for (size_t i = 0; i < sweep->lane_count; i++) {
			const struct lane *lane = &sweep->lanes[(first + i) % sweep->lane_count];

			if (lane->local != pace->local)
				continue;
			await_turn(sweep, pace);
			start_lane(sweep, lane);
		}
	}
	while (sweep->running)
		reap_lane(sweep, 0);
	munmap(shared, sizeof(*sweep->progress_ms));
}

static void drop_sweep(struct sweep *sweep)
{
	drop_arena(&sweep->arena);
}

int cni_sweep(void)
{
	scoped(sweep) struct sweep sweep = { 0 };
	struct strings keys;
	struct error err;

	signal(SIGCHLD, SIG_DFL);
	if (journal_list(JOURNAL_DIR, true, &sweep.arena, &keys, &err) < 0) {
		log_error("%s", err.text);
		sweep.unfinished = true;
	}
	if (take_back_devices(&sweep, &keys, &err) < 0) {
		log_error("%s", err.text);
		return 1;
	}
	run_lanes(&sweep);
	if (allocator_free_strays(JOURNAL_DIR, NULL, &err) < 0) {
		log_error("%s", err.text);
		sweep.unfinished = true;
	}
	return sweep.unfinished ? SWEEP_EXIT_UNFINISHED : 0;
}
