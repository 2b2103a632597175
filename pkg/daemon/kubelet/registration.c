#include "pkg/daemon/kubelet/registration.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pkg/base/backoff.h"
#include "pkg/base/clock.h"
#include "pkg/base/file.h"
#include "pkg/base/hash.h"
#include "pkg/base/log.h"
#include "pkg/base/unix_socket.h"
#include "pkg/common/assignments.h"
#include "pkg/daemon/loop/listener.h"
#include "registration.pb-c.h"

enum {
	LOOK_AGAIN_MS = 200,      /* while unwatched: bounds the return after a kubelet's restart */
	FIRST_PATIENCE_MS = 4000, /* for the kubelet to act, before a new attempt disturbs it */
	LONGEST_PATIENCE_MS = 32000,
	REGISTER_TIMEOUT_MS = 15000,
	COMPLAIN_AFTER_MS = 10000,
	SOCKET_PATH_MAX = 107,
};

#define REGISTRY_METHOD(name) "/pluginregistration.Registration/" name

struct registration {
	struct arena arena;
	struct plugin_identity plugin;
	const char *kubelet_root;
	struct rpc_server *server; /* NULL once freed, while a Register call is still out */

	struct listener listener;
	bool in_registry; /* the kubelet finds the socket, and there is no Register call */
	bool registering;
	bool accepted; /* these two are the last word of the kubelet to a DRA driver */
	bool refused;
	struct timespec kubelet_started;
	bool kubelet_is_hidden; /* it calls, but its own socket is not where it should be */
	struct timer timer;
	int64_t next_attempt_ms;
	int64_t patience_ms;
	int64_t unwatched_since_ms;
	struct trouble unregistered;
	struct error complaint;
};

static void complain(struct registration *registration, const struct error *err)
{
	registration->complaint = *err;
	trouble_report(&registration->unregistered, LEVEL_WARNING, "%s is not registered: %s",
		       registration->plugin.name, err->text);
}

static void wait_for_kubelet(struct registration *registration)
{
	registration->patience_ms =
		backoff_next(registration->patience_ms, FIRST_PATIENCE_MS, LONGEST_PATIENCE_MS);
	registration->next_attempt_ms = clock_ms() + registration->patience_ms;
}

static void begin_unwatched(struct registration *registration, int64_t delay_ms)
{
	registration->unwatched_since_ms = clock_ms();
	registration->next_attempt_ms = 0;
	registration->patience_ms = 0;
	timer_reset(&registration->timer, delay_ms);
}

static char *socket_path(const struct registration *registration, const char *dir)
{
	char *path = xprintf("%s/%s.sock", dir, registration->plugin.socket_name);

	if (strlen(path) <= SOCKET_PATH_MAX)
		return path;
	free(path);
	return xprintf("%s/rdma-%016" PRIx64 ".sock", dir,
		       hash_text(HASH_START, registration->plugin.name));
}

static int listen_anew(struct registration *registration, struct error *err)
{
	scoped(mem) char *registry = xprintf("%s/plugins_registry", registration->kubelet_root);

	registration->in_registry = file_exists(AT_FDCWD, registry);
	if (!registration->in_registry && !registration->plugin.call_register)
		return error_set(err, -ENOENT, "DRA needs %s mounted in the daemon's pod",
				 registry);

	scoped(mem) char *path =
		socket_path(registration, registration->in_registry ? registry : DEVICE_PLUGIN_DIR);

	return listener_open(&registration->listener, path,
			     rpc_server_service(registration->server), err);
}

static void on_registered(void *context, const void *answer, const struct error *err)
{
	struct registration *registration = context;
	struct error refusal = *err;

	registration->registering = false;
	if (!registration->server) {
		free(registration);
		return;
	}
	/* A kubelet that died in the call has not refused anything. */
	if (err->code == -ECONNRESET)
		registration->next_attempt_ms = 0;
	else if (!answer && error_wrap(&refusal, "the kubelet refused it"))
		complain(registration, &refusal);
}

static int send_register(struct registration *registration, struct error *err)
{
	const struct rpc_question question = {
		.socket_path = KUBELET_SOCKET,
		.timeout_ms = REGISTER_TIMEOUT_MS,
		.answered = on_registered,
		.context = registration,
	};

	if (registration->plugin.call_register(registration->plugin.context,
					       path_base(registration->listener.path), &question,
					       err) < 0)
		return error_wrap(err, "cannot reach the kubelet");
	registration->registering = true;
	return 0;
}

static bool kubelet_is_down(void)
{
	struct error err;
	int fd = unix_socket_connect(KUBELET_SOCKET, &err);

	if (fd >= 0)
		close(fd);
	return fd == -ECONNREFUSED || (fd == -ENOENT && file_exists(AT_FDCWD, DEVICE_PLUGIN_DIR));
}

/* True once for each new socket of the kubelet's, however briefly it was down. */
static bool kubelet_is_new(struct registration *registration)
{
	const struct timespec before = registration->kubelet_started;
	struct stat status;

	if (stat(KUBELET_SOCKET, &status) < 0)
		return false;
	registration->kubelet_started = status.st_ctim;
	return status.st_ctim.tv_sec != before.tv_sec || status.st_ctim.tv_nsec != before.tv_nsec;
}

/* The kubelet never reconnects. Only a new socket file, or a new Register call, brings it back. */
static int attempt_registration(struct registration *registration, struct error *err)
{
	bool in_place = listener_in_place(&registration->listener);

	/*
	 * A starting kubelet finds the socket unaided. If it is replaced just then, the kubelet
	 * registers the pool, drops it again, and fails the pods that it admits in between.
	 */
	if (in_place && registration->in_registry && !registration->kubelet_is_hidden &&
	    (kubelet_is_down() || kubelet_is_new(registration)))
		registration->next_attempt_ms = clock_ms() + FIRST_PATIENCE_MS;
	if (registration->registering || (in_place && clock_ms() < registration->next_attempt_ms))
		return 0;
	if ((!in_place || registration->in_registry) && listen_anew(registration, err) < 0)
		return err->code;
	registration->next_attempt_ms = 0;
	if (!registration->in_registry && send_register(registration, err) < 0)
		return err->code;
	wait_for_kubelet(registration);
	return 0;
}

static void pursue_kubelet(void *context)
{
	struct registration *registration = context;
	struct error err;

	timer_reset(&registration->timer, LOOK_AGAIN_MS);
	if (attempt_registration(registration, &err) < 0) {
		registration->refused |= !registration->in_registry;
		complain(registration, &err);
	} else if (!registration->unregistered.active &&
		   clock_ms() - registration->unwatched_since_ms > COMPLAIN_AFTER_MS) {
		error_set(&err, -ETIMEDOUT,
			  "the kubelet has not taken up %s; is it running, and is --kubelet-root "
			  "its root directory, mounted at the same path?",
			  registration->listener.path);
		complain(registration, &err);
	}
}

static void get_info(struct registration *registration, struct rpc_call *call)
{
	Pluginregistration__PluginInfo info = PLUGINREGISTRATION__PLUGIN_INFO__INIT;

	info.type = (char *)registration->plugin.type;
	info.name = (char *)registration->plugin.name;
	info.endpoint = (char *)str_or(registration->listener.path, "");
	info.supported_versions = (char **)registration->plugin.versions;
	while (info.supported_versions[info.n_supported_versions])
		info.n_supported_versions++;
	registration->kubelet_is_hidden = kubelet_is_down();
	registration->next_attempt_ms = clock_ms() + FIRST_PATIENCE_MS;
	rpc_reply(call, &info.base);
}

static void note_registration(struct registration *registration, struct rpc_call *call)
{
	Pluginregistration__RegistrationStatusResponse response =
		PLUGINREGISTRATION__REGISTRATION_STATUS_RESPONSE__INIT;
	scoped(message) Pluginregistration__RegistrationStatus *status =
		rpc_request(call, &pluginregistration__registration_status__descriptor);
	struct error err;

	if (status && !status->plugin_registered) {
		error_set(&err, -EPERM, "the kubelet refused it: %s", status->error);
		complain(registration, &err);
	}
	if (status && !registration->plugin.call_register) {
		registration->accepted = status->plugin_registered;
		registration->refused = !status->plugin_registered;
		if (registration->accepted)
			registration_succeeded(registration);
		else
			timer_arm_if_idle(&registration->timer, LOOK_AGAIN_MS);
	}
	rpc_reply(call, &response.base);
}

bool registration_handle(struct registration *registration, struct rpc_call *call)
{
	if (str_eq(rpc_method(call), REGISTRY_METHOD("GetInfo")))
		get_info(registration, call);
	else if (str_eq(rpc_method(call), REGISTRY_METHOD("NotifyRegistrationStatus")))
		note_registration(registration, call);
	else
		return false;
	return true;
}

void registration_succeeded(struct registration *registration)
{
	log_info("the kubelet is watching %s", registration->plugin.name);
	registration->unregistered = (struct trouble){ 0 };
	kubelet_is_new(registration);
	timer_stop(&registration->timer);
}

void registration_lost(struct registration *registration)
{
	begin_unwatched(registration, LOOK_AGAIN_MS);
}

bool registration_socket_in_place(const struct registration *registration)
{
	return listener_in_place(&registration->listener);
}

void registration_check(struct registration *registration)
{
	if (!registration->accepted ||
	    (!kubelet_is_new(registration) && listener_in_place(&registration->listener)))
		return;
	registration->accepted = false;
	begin_unwatched(registration, 0);
	/* A new kubelet finds the socket unaided. */
	wait_for_kubelet(registration);
}

bool registration_is_accepted(const struct registration *registration)
{
	return registration->accepted;
}

const char *registration_refusal(const struct registration *registration)
{
	return registration->refused ? registration->complaint.text : NULL;
}

struct registration *registration_new(struct loop *loop, const char *kubelet_root,
				      struct rpc_server *server,
				      const struct plugin_identity *plugin)
{
	struct registration *registration = xcalloc(1, sizeof(*registration));
	struct plugin_identity *copy = &registration->plugin;
	const char **texts[] = { &copy->type, &copy->name, &copy->socket_name };

	*copy = *plugin;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = arena_strdup(&registration->arena, *texts[i]);
	registration->kubelet_root = kubelet_root;
	registration->server = server;
	timer_init(&registration->timer, loop, pursue_kubelet, registration);
	begin_unwatched(registration, 0);
	return registration;
}

void registration_free(struct registration *registration)
{
	listener_close(&registration->listener);
	drop_timer(&registration->timer);
	drop_arena(&registration->arena);
	registration->server = NULL;
	if (!registration->registering)
		free(registration);
}
