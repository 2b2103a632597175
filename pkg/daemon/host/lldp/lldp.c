#include "pkg/daemon/host/lldp/lldp.h"

#include <errno.h>

#include "pkg/base/clock.h"
#include "pkg/base/file.h"
#include "pkg/daemon/host/lldp/neighbor.h"
#include "pkg/daemon/host/lldp/socket.h"

/* A listener rests when it cannot open its socket, or has heard only the host itself. */
enum { FRAMES_PER_POLL = 16, REST_MS = 5000 };

struct listener {
	struct listener *next;
	struct lldp *lldp;
	char *plane;
	size_t number;
	bool listed;
	char *netdev; /* the one to listen on, or NULL */
	int num_vfs;
	bool has_link;
	struct neighbor neighbor;
	struct trouble trouble;
	int64_t rest_until_ms;
	bool busy;

	/* These are a worker's while the listener is busy. */
	int fd;
	char *opened; /* the netdev that fd is on, or was to be on */
	int vetted_vfs;
	struct lldp_frame *strangers;
	size_t stranger_count;
	struct error err;
};

struct lldp {
	struct loop *loop;
	struct listener *listeners;
	bool changed;
};

static struct listener *find(const struct lldp *lldp, const char *plane, size_t number)
{
	struct listener *listener = lldp->listeners;

	while (listener && !(listener->number == number && str_eq(listener->plane, plane)))
		listener = listener->next;
	return listener;
}

static struct listener *find_or_add(struct lldp *lldp, const char *plane, size_t number)
{
	struct listener *listener = find(lldp, plane, number);

	if (listener)
		return listener;
	listener = xcalloc(1, sizeof(*listener));
	*listener = (struct listener){ .next = lldp->listeners,
				       .lldp = lldp,
				       .plane = xstrdup(plane),
				       .number = number,
				       .fd = -1 };
	return lldp->listeners = listener;
}

static void hear(struct listener *listener, const struct lldp_frame *frame)
{
	listener->lldp->changed |= neighbor_hear(&listener->neighbor, frame, clock_ms());
}

static void reopen(void *context)
{
	struct listener *listener = context;

	drop_fd(&listener->fd);
	if (listener->opened)
		listener->fd = lldp_socket_open(listener->opened, &listener->err);
}

static void vet(void *context)
{
	struct listener *listener = context;

	if (lldp_drop_local_frames(listener->opened, listener->vetted_vfs, listener->strangers,
				   &listener->stranger_count, &listener->err) < 0)
		listener->stranger_count = 0;
}

static void finish_work(void *context)
{
	struct listener *listener = context;
	scoped(mem) struct lldp_frame *strangers = take(listener->strangers);
	const int code = listener->err.code;

	listener->busy = false;
	/* The next snapshot tells of a netdev that has gone, and a dump may be interrupted. */
	if (code && code != -ENODEV && code != -EINTR)
		trouble_report(&listener->trouble, LEVEL_WARNING,
			       "cannot listen for the leaf switch of %s: %s", listener->plane,
			       listener->err.text);
	else if (!code)
		trouble_end(&listener->trouble, "listening for the leaf switch of %s",
			    listener->plane);
	if (listener->fd < 0 || (strangers && !listener->stranger_count))
		listener->rest_until_ms = clock_ms() + REST_MS;
	for_each(frame, strangers, listener->stranger_count)
		hear(listener, frame);
	listener->stranger_count = 0;
}

static void start_work(struct listener *listener, void (*work)(void *context))
{
	listener->busy = true;
	listener->err.code = 0;
	listener->rest_until_ms = 0;
	loop_spawn(listener->lldp->loop, work, finish_work, listener);
}

/* A sender is compared with the host's own addresses before it is believed. */
static void read_frames(struct listener *listener)
{
	struct lldp_frame frames[FRAMES_PER_POLL];
	const size_t count = lldp_socket_read(listener->fd, frames, ARRAY_SIZE(frames));

	for (size_t i = 0; i < count; i++) {
		if (neighbor_is_sender(&listener->neighbor, &frames[i])) {
			hear(listener, &frames[i]);
		} else if (neighbor_accepts(&listener->neighbor, &frames[i], clock_ms())) {
			listener->strangers = xrealloc(
				listener->strangers, listener->stranger_count + 1, sizeof(*frames));
			listener->strangers[listener->stranger_count++] = frames[i];
		}
	}
	listener->vetted_vfs = listener->num_vfs;
	if (listener->strangers)
		start_work(listener, vet);
}

static void tend(struct listener *listener)
{
	const bool current = str_eq(listener->netdev, listener->opened);
	const bool rested = clock_ms() >= listener->rest_until_ms;
	const int link = current && listener->fd >= 0
				 ? lldp_socket_has_link(listener->fd, listener->opened)
				 : -ENODEV;

	listener->has_link = link > 0;
	if (link >= 0 && rested) {
		read_frames(listener);
	} else if (link < 0 && (!current || (listener->netdev && rested))) {
		free(listener->opened);
		listener->opened = xstrdup(listener->netdev);
		start_work(listener, reopen);
	}
}

/* While a bond's first port is away, nothing shows which its other ports are. */
static bool time_runs(const struct lldp *lldp, const struct listener *listener)
{
	if (listener->listed)
		return listener->has_link;

	const struct listener *first = find(lldp, listener->plane, 0);

	return !first || !first->listed || first->netdev;
}

bool lldp_poll(struct lldp *lldp)
{
	for (struct listener **link = &lldp->listeners, *listener; (listener = *link);) {
		if (!listener->busy)
			tend(listener);
		lldp->changed |=
			neighbor_age(&listener->neighbor, time_runs(lldp, listener), clock_ms());
		if (listener->listed || listener->busy || listener->neighbor.known) {
			link = &listener->next;
			continue;
		}
		*link = listener->next;
		free(listener->plane);
		free(listener);
	}

	const bool changed = lldp->changed;

	lldp->changed = false;
	return changed;
}

void lldp_follow(struct lldp *lldp, const struct cable *cables, size_t count)
{
	for (struct listener *listener = lldp->listeners; listener; listener = listener->next) {
		listener->listed = false;
		free(take(listener->netdev));
	}
	for_each(cable, cables, count) {
		struct listener *listener = find_or_add(lldp, cable->plane, cable->number);

		listener->listed = true;
		listener->netdev = xstrdup(cable->netdev);
		listener->num_vfs = cable->num_vfs;
	}
}

const struct lldp_frame *lldp_switch(const struct lldp *lldp, const char *plane, size_t number)
{
	const struct listener *listener = find(lldp, plane, number);

	return listener && listener->neighbor.known ? &listener->neighbor.frame : NULL;
}

void lldp_recall(struct lldp *lldp, const char *plane, size_t number,
		 const struct lldp_frame *frame)
{
	neighbor_recall(&find_or_add(lldp, plane, number)->neighbor, frame, clock_ms());
}

struct lldp *lldp_new(struct loop *loop)
{
	struct lldp *lldp = xcalloc(1, sizeof(*lldp));

	lldp->loop = loop;
	return lldp;
}
