#include "pkg/daemon/bridge_poll.h"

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
};

struct reading {
	struct bridge_poll *poll;
	const char *socket_path;
	struct arena arena;
	const struct bridges *bridges;
};

void bridge_poll_note(struct bridge_poll *poll, const struct bridges *bridges)
{
	if (!poll->on || (poll->latest && poll->latest->asked_ns > bridges->asked_ns))
		return;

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
	timer_reset(&poll->timer, is_settled(reading->bridges) ? POLL_MS : RETRY_MS);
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
