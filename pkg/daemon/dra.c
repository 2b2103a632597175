#include "pkg/daemon/dra.h"

#include <errno.h>

#include "pkg/base/clock.h"
#include "pkg/base/file.h"
#include "pkg/daemon/claim_prepare.h"
#include "pkg/daemon/claim_upkeep.h"
#include "pkg/daemon/cluster_link.h"
#include "pkg/daemon/kubelet/dra_health.h"
#include "pkg/daemon/kubelet/messages.h"
#include "pkg/daemon/kubelet/registration.h"
#include "pkg/daemon/model/allocations/claim_rows.h"
#include "pkg/daemon/model/pools/dra_names.h"
#include "pkg/daemon/resource_slices.h"

/* The answer to the last Unprepare must leave before the socket closes. */
enum { LINGER_MS = 2000 };

#define DRA_METHOD(name) "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/" name

struct dra {
	struct frontend frontend; /* first, so that one pointer serves for both */
	struct daemon *daemon;
	struct rpc *rpc;
	struct resource_slices *slices;
	struct dra_health *health;
	char *mark; /* the path of a file which says that the kubelet has known the driver */

	/* These two are NULL while the node has no use for the driver. */
	struct rpc_server *server;
	struct registration *registration;
	int64_t needed_ms;
};

static bool has_pools_or_claims(const struct daemon *daemon)
{
	for_each(pool, daemon->view->pools.items, daemon->view->pools.count) {
		if (pool->config->api == POOL_API_DRA && !pool->retired)
			return true;
	}
	for_each(row, daemon->allocations.rows, daemon->allocations.count) {
		if (claim_is_prepared(*row))
			return true;
	}
	return false;
}

/*
 * A pod cannot end until the kubelet has unprepared its claims, even one whose Prepare failed or
 * never came. So a driver that the kubelet has known stays. One that cannot delete its slices goes,
 * for the kubelet then deletes them.
 */
static bool is_needed(const struct dra *dra)
{
	return has_pools_or_claims(dra->daemon) ||
	       (cluster_link_api(dra->daemon) && file_exists(AT_FDCWD, dra->mark));
}

/* An unwritable state directory is reported elsewhere, and the next poll tries again. */
static void keep_mark(const struct dra *dra)
{
	struct error ignored;

	if (registration_is_accepted(dra->registration) && has_pools_or_claims(dra->daemon) &&
	    !file_exists(AT_FDCWD, dra->mark))
		file_replace(dra->mark, "", 0, 0600, FILE_VOLATILE, &ignored);
}

static void on_call(void *context, struct rpc_call *call)
{
	struct dra *dra = context;
	const char *method = rpc_method(call);
	struct error err;
	int rc;

	if (registration_handle(dra->registration, call)) {
		keep_mark(dra);
		return;
	}
	if (dra_health_serve(dra->health, call))
		return;
	dra->needed_ms = clock_ms();
	if (str_eq(method, DRA_METHOD("NodePrepareResources")))
		rc = claim_prepare_handle(dra->daemon, call, &err);
	else if (str_eq(method, DRA_METHOD("NodeUnprepareResources")))
		rc = claim_unprepare_handle(dra->daemon, call, &err);
	else
		rc = error_set(&err, -ENOSYS, "unknown method %s", method);
	if (rc < 0)
		message_refuse(DRA_DRIVER, call, &err);
}

static void open_socket(struct dra *dra)
{
	static const char *const versions[] = { "v1.DRAPlugin", DRA_HEALTH_VERSIONS, NULL };
	const struct plugin_identity plugin = {
		.type = "DRAPlugin",
		.name = DRA_DRIVER,
		.versions = versions,
		.socket_name = DRA_DRIVER,
	};

	dra->server = rpc_server_new(dra->rpc, on_call, dra);
	dra->registration = registration_new(&dra->daemon->loop, dra->daemon->options->kubelet_root,
					     dra->server, &plugin);
}

static void close_socket(struct frontend *self)
{
	struct dra *dra = (struct dra *)self;

	if (!dra->server)
		return;
	registration_free(take(dra->registration));
	dra_health_close(dra->health);
	rpc_server_free(take(dra->server));
}

static void keep_socket(struct frontend *self)
{
	struct dra *dra = (struct dra *)self;

	if (is_needed(dra)) {
		dra->needed_ms = clock_ms();
		if (!dra->server)
			open_socket(dra);
		registration_check(dra->registration);
		keep_mark(dra);
	} else if (dra->server && clock_ms() > dra->needed_ms + LINGER_MS) {
		log_info("no pool or claim needs " DRA_DRIVER " any more");
		close_socket(self);
	}
}

static void publish(struct frontend *self, const struct view *view)
{
	struct dra *dra = (struct dra *)self;

	keep_socket(self);
	resource_slices_publish(dra->slices);
	dra_health_publish(dra->health, view, dra->daemon->options->node_name);
	claim_upkeep_soon(dra->daemon);
}

const char *dra_problem(const struct daemon *daemon)
{
	const struct dra *dra = (const struct dra *)daemon->frontends[POOL_API_DRA];

	if (!dra->registration)
		return NULL;
	return resource_slices_problem(dra->slices) ?: registration_refusal(dra->registration);
}

static enum offer_state state_of(const struct frontend *self, const char *resource)
{
	const struct dra *dra = (const struct dra *)self;

	if (!dra->registration)
		return NOT_OFFERED;
	if (dra_problem(dra->daemon))
		return UNAVAILABLE;
	if (!registration_is_accepted(dra->registration))
		return AWAITING_KUBELET;
	return resource_slices_has(dra->slices, resource) ? REGISTERED : UNAVAILABLE;
}

struct frontend *dra_start(struct daemon *daemon, struct rpc *rpc)
{
	struct dra *dra = xcalloc(1, sizeof(*dra));

	*dra = (struct dra){
		.frontend = { publish, state_of, keep_socket, NULL, close_socket },
		.daemon = daemon,
		.rpc = rpc,
		.slices = resource_slices_start(daemon),
		.health = dra_health_new(&daemon->loop),
		.mark = xprintf("%s/dra-registered", daemon->options->state_dir),
	};
	claim_prepare_start(daemon);
	claim_upkeep_start(daemon);
	return &dra->frontend;
}
