#include "pkg/daemon/bridge_poll.h"

#include "pkg/base/clock.h"

/* No event tells that Open vSwitch has started, has hung, or has lost its database. */
enum { POLL_MS = 5000, RETRY_MS = 1000 };

struct bridge_poll {
	struct daemon *daemon;
	void (*changed)(void *daemon);
	struct timer timer;
	bool on;
	bool reading;
	struct arena arena;
	const struct bridges *latest;

	/* Of ovs-vswitchd. */
	long long applied;
	bool had_pid_file;
	int64_t suspect_since_ms; /* or 0 */
};

struct reading {
	struct bridge_poll *poll;
	const char *socket_path;
	struct arena arena;
	const struct bridges *bridges;
};

/*
 * The database outlives ovs-vswitchd, and has no column that says whether it runs. So it counts as
 * stopped when it has let go of its pid file or left a change waiting, for as long as ADD waits.
 */
static bool vswitchd_has_stopped(struct bridge_poll *poll, const struct bridges *bridges)
{
	if (bridges->applied != poll->applied) {
		poll->applied = bridges->applied;
		poll->had_pid_file = false;
		poll->suspect_since_ms = 0;
	}
	poll->had_pid_file |= bridges->has_pid_file;
	if (!bridges->is_behind && bridges->has_pid_file == poll->had_pid_file)
		poll->suspect_since_ms = 0;
	else if (!poll->suspect_since_ms)
		poll->suspect_since_ms = clock_ms();
	return poll->suspect_since_ms && clock_ms() >= poll->suspect_since_ms + OVSDB_WAIT_MS;
}

void bridge_poll_note(struct bridge_poll *poll, const struct bridges *bridges)
{
	if (!poll->on || (poll->latest && poll->latest->asked_ns > bridges->asked_ns))
		return;

	scoped(arena) struct arena arena = { 0 };

	if (!bridges->error && vswitchd_has_stopped(poll, bridges))
		bridges = bridges_without_vswitchd(poll->daemon->options->ovs_socket,
						   bridges->asked_ns, &arena);

	const bool differs = !poll->latest || poll->latest->digest != bridges->digest;

	drop_arena(&poll->arena);
	poll->latest = bridges_copy(bridges, &poll->arena);
	if (differs)
		poll->changed(poll->daemon);
}

static void read_bridges(void *context)
{
	struct reading *reading = context;

	reading->bridges = bridges_read(reading->socket_path, &reading->arena);
}

static bool is_settled(const struct bridges *bridges)
{
	for_each(link, bridges->links, bridges->link_count) {
		if (link->ours && !link->taken)
			return false;
	}
	return !bridges->error;
}

static void finish_reading(void *context)
{
	scoped(mem) struct reading *reading = context;
	struct bridge_poll *poll = reading->poll;

	poll->reading = false;
	bridge_poll_note(poll, reading->bridges);
	timer_reset(&poll->timer,
		    is_settled(reading->bridges) && !poll->suspect_since_ms ? POLL_MS : RETRY_MS);
	drop_arena(&reading->arena);
}

static void begin_reading(void *context)
{
	struct bridge_poll *poll = context;

	if (!poll->on || poll->reading)
		return;

	struct reading *reading = xcalloc(1, sizeof(*reading));

	reading->poll = poll;
	reading->socket_path = poll->daemon->options->ovs_socket;
	poll->reading = true;
	loop_spawn(&poll->daemon->loop, read_bridges, finish_reading, reading);
}

void bridge_poll_enable(struct bridge_poll *poll, bool on)
{
	if (poll->on == on)
		return;
	poll->on = on;
	poll->latest = NULL;
	poll->suspect_since_ms = 0;
	drop_arena(&poll->arena);
	begin_reading(poll);
}

const struct bridges *bridge_poll_latest(const struct bridge_poll *poll)
{
	return poll->latest;
}

struct bridge_poll *bridge_poll_new(struct daemon *daemon, void (*changed)(void *daemon))
{
	struct bridge_poll *poll = xcalloc(1, sizeof(*poll));

	poll->daemon = daemon;
	poll->changed = changed;
	timer_init(&poll->timer, &daemon->loop, begin_reading, poll);
	return poll;
}
