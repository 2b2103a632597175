#include "pkg/daemon/host/watch.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pkg/base/file.h"
#include "pkg/base/log.h"
#include "pkg/daemon/host/link_events.h"

/* A storm of events must not keep the loop from the kubelet's calls. */
enum { READS_PER_TURN = 256, BUFFER_BYTES = 16384 };

struct watch {
	void (*changed)(void *context);
	void *context;
	char *dev_dir;
	char *nodes_dir;
	const char *config_file;
	char *config_dir;
	struct stat config_status;
	int inotify;
	int nodes_watch;
	struct link_events links;
};

static const char *uevent_field(const char *bytes, size_t len, const char *start)
{
	for (const char *field = bytes; field < bytes + len; field += strlen(field) + 1) {
		if (str_after(field, start))
			return str_after(field, start);
	}
	return NULL;
}

static bool uevent_matters(struct watch *watch, const char *bytes, size_t len)
{
	static const char *const subsystems[] = { "pci",  "auxiliary", "infiniband", "net",
						  "misc", "module",    "vfio",       "uio" };
	const char *subsystem = uevent_field(bytes, len, "SUBSYSTEM=");

	(void)watch;
	/* rtnetlink tells of a virtual link too, and says what kind it is. */
	if (uevent_field(bytes, len, "DEVPATH=/devices/virtual/net/") &&
	    uevent_field(bytes, len, "IFINDEX="))
		return false;
	for (size_t i = 0; subsystem && i < ARRAY_SIZE(subsystems); i++) {
		if (str_after(subsystem, subsystems[i]))
			return true;
	}
	return false;
}

static bool route_event_matters(struct watch *watch, const char *bytes, size_t len)
{
	return link_events_matter(&watch->links, bytes, len);
}

static void drain(struct watch *watch, int fd,
		  bool (*matters)(struct watch *watch, const char *bytes, size_t len))
{
	_Alignas(struct nlmsghdr) char buffer[BUFFER_BYTES];
	bool changed = false;

	for (int turn = 0; turn < READS_PER_TURN; turn++) {
		ssize_t len = recv(fd, buffer, sizeof(buffer) - 1, MSG_DONTWAIT);

		if (len < 0 && errno != ENOBUFS)
			break;
		/* After an overflow anything may have happened. */
		if (len < 0)
			link_events_forget(&watch->links);
		else
			buffer[len] = '\0';
		changed |= len < 0 || matters(watch, buffer, (size_t)len);
	}
	if (changed)
		watch->changed(watch->context);
}

static void on_uevent(evutil_socket_t fd, short what, void *watch)
{
	(void)what;
	drain(watch, fd, uevent_matters);
}

static void on_route_event(evutil_socket_t fd, short what, void *watch)
{
	(void)what;
	drain(watch, fd, route_event_matters);
}

static void follow(struct loop *loop, int fd, event_callback_fn read, struct watch *watch)
{
	event_add(must(event_new(loop->base, fd, EV_READ | EV_PERSIST, read, watch)), NULL);
}

static void follow_netlink(struct loop *loop, int protocol, unsigned groups, event_callback_fn read,
			   struct watch *watch)
{
	const struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = groups };
	scoped(fd) int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);

	if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		log_warning("cannot follow the kernel's events, so changes will be seen late: %m");
	else
		follow(loop, take_fd(&fd), read, watch);
}

/* Directories come and go, and adding a watch that exists changes nothing. */
static void add_watches(struct watch *watch)
{
	const uint32_t entries = IN_CREATE | IN_DELETE | IN_MOVE;

	inotify_add_watch(watch->inotify, watch->dev_dir, entries);
	watch->nodes_watch = inotify_add_watch(watch->inotify, watch->nodes_dir, entries);
	if (watch->config_dir)
		inotify_add_watch(watch->inotify, watch->config_dir, entries | IN_CLOSE_WRITE);
}

static bool config_has_changed(struct watch *watch)
{
	const struct stat before = watch->config_status;
	struct stat *now = &watch->config_status;

	if (!watch->config_file || stat(watch->config_file, now) < 0)
		*now = (struct stat){ 0 };
	return now->st_ino != before.st_ino || now->st_size != before.st_size ||
	       now->st_ctim.tv_sec != before.st_ctim.tv_sec ||
	       now->st_ctim.tv_nsec != before.st_ctim.tv_nsec;
}

static void on_inotify(evutil_socket_t fd, short what, void *context)
{
	_Alignas(struct inotify_event) char buffer[BUFFER_BYTES];
	ssize_t len = read(fd, buffer, sizeof(buffer));
	struct watch *watch = context;
	bool changed = config_has_changed(watch);

	(void)what;
	for (ssize_t at = 0; at < len;) {
		const struct inotify_event *event = (const void *)(buffer + at);
		const char *name = event->len ? event->name : "";

		changed |= event->wd == watch->nodes_watch || (event->mask & IN_Q_OVERFLOW) ||
			   str_eq(name, "infiniband") || str_eq(name, "vhost-net");
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	add_watches(watch);
	if (changed)
		watch->changed(watch->context);
}

struct watch *watch_start(struct loop *loop, const char *host_root, const char *config_file,
			  void (*changed)(void *context), void *context)
{
	struct watch *watch = xcalloc(1, sizeof(*watch));

	*watch = (struct watch){
		.changed = changed,
		.context = context,
		.dev_dir = xprintf("%s/dev", host_root),
		.nodes_dir = xprintf("%s/dev/infiniband", host_root),
		.config_file = config_file,
		.links.host_root = host_root,
		.inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
	};
	if (watch->inotify < 0)
		log_warning("cannot use inotify, so changes will be seen late: %m");
	else
		follow(loop, watch->inotify, on_inotify, watch);
	if (config_file)
		watch->config_dir =
			xprintf("%.*s.", (int)(path_base(config_file) - config_file), config_file);
	add_watches(watch);
	config_has_changed(watch);
	follow_netlink(loop, NETLINK_KOBJECT_UEVENT, 1, on_uevent, watch);
	follow_netlink(loop, NETLINK_ROUTE,
		       RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR | RTMGRP_IPV4_ROUTE |
			       RTMGRP_IPV6_ROUTE,
		       on_route_event, watch);
	return watch;
}

void watch_poll(struct watch *watch)
{
	if (config_has_changed(watch))
		watch->changed(watch->context);
}
