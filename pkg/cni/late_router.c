#include "pkg/cni/late_router.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "pkg/base/backoff.h"
#include "pkg/base/clock.h"
#include "pkg/base/log.h"
#include "pkg/cni/undo/sandbox.h"
#include "pkg/common/journal/journal.h"

enum {
	FOLLOW_S = 1800, /* the longest that RFC 4861 lets a router stay silent */
	FIRST_PAUSE_US = 50 * 1000,
	LONGEST_PAUSE_US = 900 * 1000,
};

static size_t count_waiting(const struct apply *apply)
{
	size_t count = 0;

	for (size_t i = 0; i < apply->preflight->plan->link_count; i++)
		count += apply_awaits_router(apply, i);
	return count;
}

/* Our own descriptors all close on exec, so any other is a pipe or a lock of the caller's. */
static void close_inherited(void)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings names = { 0 };
	long long fd = 0;

	dir_list(AT_FDCWD, "/proc/self/fd", &arena, &names);
	for_each(name, names.items, names.count) {
		if (str_to_long(*name, 10, STDERR_FILENO + 1, INT_MAX, &fd) &&
		    fcntl((int)fd, F_GETFD) == 0)
			close((int)fd);
	}
}

/* The runtime waits until the plugin's output is closed. */
static void detach(void)
{
	scoped(fd) int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	setsid();
	close_inherited();
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (dup2(null, fd) < 0)
			_exit(EXIT_FAILURE);
	}
}

bool late_router_fork(const struct apply *apply)
{
	if (!count_waiting(apply))
		return false;
	for (size_t i = 0; i < apply->preflight->plan->link_count; i++) {
		if (apply_awaits_router(apply, i))
			log_warning("%s: \"slaac\": no router has answered yet, so the pod starts "
				    "without this address; set \"linkWaitSeconds\" to fail instead",
				    apply->results[i].ifname);
	}

	const pid_t child = fork();

	if (child < 0)
		log_warning("cannot wait for routers in the background: %m");
	if (child == 0)
		detach();
	return child == 0;
}

/* Another attachment may have taken a spare link over since the last look. */
static bool is_still_attached(struct apply *apply)
{
	const struct preflight *preflight = apply->preflight;
	const struct record *own = preflight->record;
	scoped(arena) struct arena arena = { 0 };
	struct record stored;
	struct error ignored;

	if (journal_read(preflight->journal_dir, own->key, &arena, &stored, &ignored) < 0 ||
	    stored.state != RECORD_ATTACHED || stored.link_count != own->link_count ||
	    stored.netns_identity.inode != own->netns_identity.inode ||
	    stored.netns_identity.cookie != own->netns_identity.cookie)
		return false;
	for (size_t i = 0; i < own->link_count; i++) {
		own->links[i].slaac &= stored.links[i].slaac;
		if (!stored.links[i].address_count)
			apply->results[i].lease.address_count = 0;
	}
	return true;
}

static int take_advertisements(struct apply *apply, struct error *err)
{
	const struct preflight *preflight = apply->preflight;
	const size_t before = count_waiting(apply);

	for (size_t i = 0; i < preflight->plan->link_count; i++) {
		if (apply_awaits_router(apply, i) && apply_advertised(apply, i, err) < 0)
			return preflight_blame(&preflight->plan->links[i], err);
	}
	if (count_waiting(apply) == before)
		return 0;
	apply_note_addresses(apply);
	return journal_set_state(preflight->journal_dir, preflight->record, RECORD_ATTACHED, err);
}

/* The namespace is open only for each look: holding it would keep a dead pod's devices away. */
static int look(struct apply *apply, struct error *err)
{
	const struct preflight *preflight = apply->preflight;
	const struct record *record = preflight->record;

	if (!journal_has(preflight->journal_dir, record->key))
		return error_set(err, -ENOENT, "it is no longer attached");

	scoped(fd) int lock = journal_lock(preflight->journal_dir, record->key, 0, err);

	if (lock < 0)
		return lock == -EAGAIN ? 0 : lock;
	if (!is_still_attached(apply))
		return error_set(err, -ENOENT, "it is no longer attached");
	if (sandbox_open(record, NULL, preflight->host, preflight->pod, err) < 0)
		return err->code;

	int rc = take_advertisements(apply, err);

	drop_netns(preflight->pod);
	return rc;
}

void late_router_follow(struct apply *apply)
{
	const int64_t deadline = clock_ms() + 1000 * (int64_t)FOLLOW_S;
	struct error why;
	int rc = 0;

	for (int64_t pause = 0; rc == 0 && count_waiting(apply);) {
		pause = backoff_next(pause, FIRST_PAUSE_US, LONGEST_PAUSE_US);
		usleep((useconds_t)pause);
		rc = clock_ms() < deadline ? look(apply, &why)
					   : error_set(&why, -ETIMEDOUT, "none in %d s", FOLLOW_S);
	}
	if (rc < 0)
		log_at(rc == -ENOENT ? LEVEL_DEBUG : LEVEL_WARNING,
		       "%s no longer waits for router advertisements: %s",
		       apply->preflight->record->key, why.text);
	_exit(rc < 0);
}
