#include "pkg/daemon/daemon.h"

#include <malloc.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pkg/base/log.h"
#include "pkg/daemon/cluster_link.h"
#include "pkg/daemon/cni_server.h"
#include "pkg/daemon/config_file.h"
#include "pkg/daemon/container/rundir.h"
#include "pkg/daemon/deviceplugin.h"
#include "pkg/daemon/dra.h"
#include "pkg/daemon/gpu_slices.h"
#include "pkg/daemon/host_setup.h"
#include "pkg/daemon/http.h"
#include "pkg/daemon/memlock.h"
#include "pkg/daemon/node_status.h"
#include "pkg/daemon/persist.h"
#include "pkg/daemon/port_poll.h"
#include "pkg/daemon/publish.h"
#include "pkg/daemon/refresh.h"
#include "pkg/daemon/release.h"
#include "pkg/daemon/scrape.h"
#include "pkg/daemon/sweep.h"

/* A container's first process ignores a signal that it has no handler for. */
static void exit_at_once(int number)
{
	(void)number;
	_exit(0);
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
	struct daemon *daemon = context;

	(void)what;
	if (number == SIGHUP) {
		config_file_forget(daemon);
		refresh_soon(daemon);
		return;
	}
	log_info("stopping; running pods keep their devices");
	event_base_loopbreak(daemon->loop.base);
}

static const int signals[] = { SIGTERM, SIGINT, SIGQUIT, SIGHUP };

static void prepare_process(void)
{
	umask(022);
	/* A heap for each thread would each keep pages of its own. */
	mallopt(M_ARENA_MAX, 1);
	/* glibc would raise this after the first large scrape, and then keep what is freed. */
	mallopt(M_MMAP_THRESHOLD, 256 * 1024);
	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		signal(signals[i], signals[i] == SIGHUP ? SIG_IGN : exit_at_once);
}

/* Runs once a second, to notice deleted sockets and files, which no event announces. */
static void poll_parts(evutil_socket_t none, short what, void *context)
{
	struct daemon *daemon = context;

	(void)none;
	(void)what;
	refresh_poll(daemon);
	for_each(frontend, daemon->frontends, POOL_API_COUNT)
		(*frontend)->poll(*frontend);
	persist_poll(daemon);
	cluster_link_poll(daemon);
	gpu_slices_poll(daemon);
	cni_server_poll(daemon);
	publish_poll(daemon);
	memlock_poll(daemon);
	node_status_poll(daemon);
}

static void start_polling(struct daemon *daemon)
{
	const struct timeval period = { .tv_sec = 1 };

	event_add(must(event_new(daemon->loop.base, -1, EV_PERSIST, poll_parts, daemon)), &period);
}

static int open_state(struct daemon *daemon, struct error *err)
{
	const struct options *options = daemon->options;

	if (persist_load(daemon, err) < 0)
		return err->code;
	daemon->rundirs = xcalloc(1, sizeof(*daemon->rundirs));
	return rundirs_init(daemon->rundirs, options->state_dir,
			    persist_is_enabled(daemon) ? options->check_binary : NULL, err);
}

static int start(struct daemon *daemon, struct error *err)
{
	const struct options *options = daemon->options;
	struct rpc *rpc = NULL;

	if (config_file_open(daemon, err) < 0 || loop_init(&daemon->loop, err) < 0)
		return err->code;
	log_info("rdma-device-plugin " RDMA_VERSION " is starting with %s",
		 str_or(options->config_file, "the default pools"));
	if (persist_lock(daemon, err) < 0)
		return err->code;

	host_setup_init(daemon, refresh_soon);
	refresh_start(daemon);
	scrape_init(daemon);

	/* The scan takes longest, so all the rest is done while it runs. */
	if (open_state(daemon, err) < 0 ||
	    rpc_start(&daemon->loop, (struct rpc_observer){ scrape_note_call, daemon }, &rpc, err) <
		    0 ||
	    (options->metrics_address && http_start(daemon, err) < 0) ||
	    (persist_is_enabled(daemon) && cni_server_open(daemon, err) < 0))
		return err->code;

	daemon->frontends[POOL_API_DEVICE_PLUGIN] = deviceplugin_start(daemon, rpc);
	daemon->frontends[POOL_API_DRA] = dra_start(daemon, rpc);
	publish_init(daemon);
	release_start(daemon, rpc);
	port_poll_start(daemon);
	sweep_start(daemon);
	memlock_start(daemon);
	cluster_link_start(daemon);
	gpu_slices_init(daemon);
	node_status_start(daemon);
	start_polling(daemon);
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
		evsignal_add(must(evsignal_new(daemon->loop.base, signals[i], on_signal, daemon)),
			     NULL);
	return 0;
}

int daemon_run(const struct options *options, struct error *err)
{
	/* Never freed: a worker that is stuck in firmware may use it until the process ends. */
	struct daemon *daemon = xcalloc(1, sizeof(*daemon));

	daemon->options = options;
	prepare_process();
	if (start(daemon, err) < 0)
		return err->code;
	event_base_dispatch(daemon->loop.base);
	for_each(frontend, daemon->frontends, POOL_API_COUNT)
		(*frontend)->stop(*frontend);
	cni_server_close(daemon);
	persist_close(daemon);
	*err = daemon->fatal;
	return err->code;
}
