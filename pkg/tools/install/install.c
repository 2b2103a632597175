#include "pkg/tools/install/install.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "pkg/base/file.h"
#include "pkg/base/flags.h"
#include "pkg/base/log.h"
#include "pkg/tools/install/binaries.h"
#include "pkg/tools/install/netlist.h"

enum {
	RETRY_MS = 5000,
	/*
	 * Limits the rate of edits, in case the primary CNI rewrites its list after each of ours.
	 */
	PAUSE_MS = 100,
};

struct options {
	struct binaries_request binaries;
	const char *names;
	const char *conf_dir;
	struct netlist_sockets sockets;
	bool join;
	bool watch;
	bool leave;
	bool help;
	long long linger_seconds;
};

static void print_usage(const struct flag *flags)
{
	scoped(text) struct text usage = { 0 };

	flags_usage(flags, &usage);
	printf("Usage: rdma-device-plugin install-cni [flags]\n\n%s", text_str(&usage));
}

static int check_options(const struct options *options, struct error *err)
{
	const struct binaries_request *binaries = &options->binaries;
	bool edits_list = options->join || options->leave;

	if (options->join && options->leave)
		return error_set(err, -EINVAL, "--join and --leave exclude each other");
	if (edits_list != !str_empty(options->conf_dir))
		return error_set(err, -EINVAL, "--conf-dir goes with --join or --leave");
	if (options->watch && !options->join)
		return error_set(err, -EINVAL, "--watch needs --join");
	if (!binaries->bin_dir && (options->names || binaries->restore))
		return error_set(err, -EINVAL, "--names and --restore need --bin-dir");
	if (!binaries->bin_dir && !edits_list && !options->linger_seconds)
		return error_set(err, -EINVAL, "nothing to do: give --bin-dir, --join or --leave");
	return 0;
}

static int parse_options(int argc, char **argv, struct options *out, struct error *err)
{
	const struct flag flags[] = {
		{ "bin-dir", "DIR", "install rdma-cni here", .text = &out->binaries.bin_dir },
		{ "source", "PATH", "the file to install (rdma-cni beside this program)",
		  .text = &out->binaries.source },
		{ "names", "A,B", "also stand in for these plugins, keeping their files",
		  .text = &out->names },
		{ "restore", NULL, "put back the plugins that --names does not list",
		  .on = &out->binaries.restore },
		{ "openshift", NULL, "refuse the names that OpenShift's operator owns",
		  .on = &out->binaries.openshift },
		{ "conf-dir", "DIR", "the runtime's CNI config folder", .text = &out->conf_dir },
		{ "join", NULL, "chain rdma-cni last in the cluster's network", .on = &out->join },
		{ "watch", NULL, "stay, and join again after each rewrite", .on = &out->watch },
		{ "daemon-socket", "PATH", "the daemonSocket to write when joining",
		  .text = &out->sockets.daemon },
		{ "ovs-socket", "PATH", "the socket_file to write when joining",
		  .text = &out->sockets.ovs },
		{ "leave", NULL, "undo --join", .on = &out->leave },
		{ "linger", "SECONDS", "wait this long before exiting",
		  .number = &out->linger_seconds, .max = 86400 },
		{ "help", NULL, "show this text", .on = &out->help },
		{ "h", .on = &out->help },
		{ 0 },
	};

	if (flags_parse(flags, argc, argv, NULL, err) < 0)
		return err->code;
	if (!out->help)
		return check_options(out, err);
	print_usage(flags);
	return 0;
}

static int install_binaries(const struct options *options, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(mem) char *self = realpath("/proc/self/exe", NULL);
	struct binaries_request request = options->binaries;
	char *rest = arena_strdup(&arena, str_or(options->names, ""));

	for (char *name; (name = strtok_r(rest, ", ", &rest));)
		strings_add(&arena, &request.old_names, name);
	if (!request.source && !self)
		return error_set(err, -ENOENT, "cannot find this program's folder: give --source");
	if (!request.source)
		request.source =
			arena_printf(&arena, "%.*srdma-cni", (int)(path_base(self) - self), self);
	return binaries_install(&request, err);
}

/* Returns only on failure. */
static int stay_joined(const struct options *options, struct error *err)
{
	const uint32_t changes = IN_CLOSE_WRITE | IN_MOVE | IN_DELETE | IN_CREATE;
	scoped(fd) int events = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	struct trouble trouble = { 0 };
	char ignored[4096];

	if (events < 0 || inotify_add_watch(events, options->conf_dir, changes) < 0)
		return error_errno(err, "cannot watch %s", options->conf_dir);
	for (;;) {
		struct error problem;

		if (netlist_join(options->conf_dir, &options->sockets, &problem) < 0)
			trouble_report(&trouble, LEVEL_WARNING, "%s", problem.text);
		else
			trouble_end(&trouble, "the cluster's network is joined now");
		poll(NULL, 0, PAUSE_MS);
		poll(&(struct pollfd){ .fd = events, .events = POLLIN }, 1, RETRY_MS);
		while (read(events, ignored, sizeof(ignored)) > 0)
			continue;
	}
}

static int edit_network_list(const struct options *options, struct error *err)
{
	/* A watcher keeps the lock, so --leave waits for it to end and is not undone by it. */
	scoped(fd) int lock = open(options->conf_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (lock < 0 || flock(lock, LOCK_EX) < 0)
		return error_errno(err, "--conf-dir: %s", options->conf_dir);
	if (options->leave)
		return netlist_leave(options->conf_dir, err);
	if (options->watch)
		return stay_joined(options, err);

	int rc = netlist_join(options->conf_dir, &options->sockets, err);

	if (rc != -ENOENT)
		return rc;
	log_warning("%s", err->text);
	return 0;
}

/*
 * A container's first process ignores signals that it has no handler for. Stopping leaves the
 * list joined, since a restart or an upgrade must not let a pod start without its rails.
 */
static void stop(int number)
{
	(void)number;
	_exit(0);
}

int install_cni_main(int argc, char **argv)
{
	struct options options = { 0 };
	struct error err;

	if (parse_options(argc, argv, &options, &err) < 0) {
		log_error("install-cni: %s", err.text);
		return 2;
	}
	if (options.help)
		return 0;
	if (options.watch || options.linger_seconds) {
		signal(SIGTERM, stop);
		signal(SIGINT, stop);
	}
	if ((options.binaries.bin_dir && install_binaries(&options, &err) < 0) ||
	    (!str_empty(options.conf_dir) && edit_network_list(&options, &err) < 0)) {
		log_error("install-cni: %s", err.text);
		return 1;
	}
	sleep((unsigned)options.linger_seconds);
	return 0;
}
