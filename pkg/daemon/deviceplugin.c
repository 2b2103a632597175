#include "pkg/daemon/deviceplugin.h"

#include <errno.h>

#include "pkg/base/log.h"
#include "pkg/daemon/allocate.h"
#include "pkg/daemon/host_setup.h"
#include "pkg/daemon/kubelet/endpoint.h"
#include "pkg/daemon/kubelet/messages.h"
#include "pkg/daemon/lookup.h"
#include "pkg/daemon/prestart.h"

struct deviceplugin {
	struct frontend frontend; /* first, so that one pointer serves for both */
	struct daemon *daemon;
	struct endpoint_site site;
	struct endpoint **endpoints;
	size_t count;
};

static struct endpoint *endpoint_of(const struct deviceplugin *plugin, const char *resource)
{
	for (size_t i = 0; i < plugin->count; i++) {
		if (str_eq(endpoint_resource(plugin->endpoints[i]), resource))
			return plugin->endpoints[i];
	}
	return NULL;
}

static void withdraw_stale_endpoints(struct deviceplugin *plugin, const struct pools *pools)
{
	for (size_t i = plugin->count; i--;) {
		struct endpoint *endpoint = plugin->endpoints[i];
		const struct pool *pool = pools_find(pools, endpoint_resource(endpoint));

		if (pool && pool_uses_api(pool, POOL_API_DEVICE_PLUGIN) &&
		    endpoint_fits(endpoint, pool))
			continue;
		if (!pool)
			log_info("%s is no longer offered", endpoint_resource(endpoint));
		endpoint_free(endpoint);
		plugin->endpoints[i] = plugin->endpoints[--plugin->count];
	}
}

static void offer_pool(struct deviceplugin *plugin, const struct pool *pool)
{
	struct endpoint *endpoint = endpoint_of(plugin, pool->config->resource_name);

	if (endpoint) {
		endpoint_offer(endpoint, pool);
		return;
	}

	/* After a reboot the kubelet fails every pod whose IDs the first list lacks. */
	const bool needs_setup =
		pool->config->mode == POOL_SRIOV || pool_count_faults(pool, FAULT_NOT_SET_UP);

	if (!pool_uses_api(pool, POOL_API_DEVICE_PLUGIN) ||
	    (!pool->unit_count && !pool->config->register_empty) ||
	    (needs_setup && host_setup_is_making_vfs(plugin->daemon)))
		return;
	plugin->endpoints =
		xrealloc(plugin->endpoints, plugin->count + 1, sizeof(*plugin->endpoints));
	plugin->endpoints[plugin->count++] = endpoint_new(&plugin->site, pool);
}

static void publish(struct frontend *self, const struct view *view)
{
	struct deviceplugin *plugin = (struct deviceplugin *)self;

	withdraw_stale_endpoints(plugin, &view->pools);
	for_each(pool, view->pools.items, view->pools.count)
		offer_pool(plugin, pool);
}

static enum offer_state state_of(const struct frontend *self, const char *resource)
{
	const struct endpoint *endpoint = endpoint_of((const struct deviceplugin *)self, resource);

	if (!endpoint)
		return NOT_OFFERED;
	return endpoint_is_watched(endpoint) ? REGISTERED : AWAITING_KUBELET;
}

static void check_endpoints(struct frontend *self)
{
	struct deviceplugin *plugin = (struct deviceplugin *)self;

	for (size_t i = 0; i < plugin->count; i++)
		endpoint_check(plugin->endpoints[i]);
}

/* Any device list makes the kubelet write its checkpoint again, without the deleted pods. */
static bool prompt_kubelet(struct frontend *self)
{
	struct deviceplugin *plugin = (struct deviceplugin *)self;

	for (size_t i = 0; i < plugin->count; i++) {
		if (endpoint_is_watched(plugin->endpoints[i])) {
			endpoint_resend(plugin->endpoints[i]);
			return true;
		}
	}
	return false;
}

static void stop(struct frontend *self)
{
	struct deviceplugin *plugin = (struct deviceplugin *)self;

	while (plugin->count)
		endpoint_free(plugin->endpoints[--plugin->count]);
}

static int prefer(struct daemon *daemon, const char *resource, struct rpc_call *call,
		  struct error *err)
{
	scoped(message) V1beta1__PreferredAllocationRequest *request =
		rpc_request(call, &v1beta1__preferred_allocation_request__descriptor);
	V1beta1__PreferredAllocationResponse response =
		V1BETA1__PREFERRED_ALLOCATION_RESPONSE__INIT;
	scoped(arena) struct arena arena = { 0 };
	const struct pool *pool = NULL;

	if (!request)
		return message_undecodable(err);
	if (daemon_find_pool(daemon, resource, &pool, err) < 0)
		return err->code;
	for (size_t i = 0; i < request->n_container_requests; i++)
		*arena_push(&arena, response.container_responses, response.n_container_responses) =
			message_preference(pool, request->container_requests[i], &arena);
	rpc_reply(call, &response.base);
	return 0;
}

static void handle_call(void *daemon, const char *resource, struct rpc_call *call)
{
	/* The endpoint that lends the name may not outlive the call. */
	scoped(mem) char *name = xstrdup(resource);
	const char *method = rpc_method(call);
	struct error err;
	int rc;

	if (str_eq(method, DEVICE_PLUGIN_METHOD("Allocate")))
		rc = allocate_handle(daemon, name, call, &err);
	else if (str_eq(method, DEVICE_PLUGIN_METHOD("GetPreferredAllocation")))
		rc = prefer(daemon, name, call, &err);
	else if (str_eq(method, DEVICE_PLUGIN_METHOD("PreStartContainer")))
		rc = prestart_handle(daemon, name, call, &err);
	else
		rc = error_set(&err, -ENOSYS, "unknown method %s", method);
	if (rc < 0)
		message_refuse(name, call, &err);
}

struct frontend *deviceplugin_start(struct daemon *daemon, struct rpc *rpc)
{
	struct deviceplugin *plugin = xcalloc(1, sizeof(*plugin));

	*plugin = (struct deviceplugin){
		.frontend = { publish, state_of, check_endpoints, prompt_kubelet, stop },
		.daemon = daemon,
		.site = { &daemon->loop, rpc, daemon->options->kubelet_root, handle_call, daemon },
	};
	return &plugin->frontend;
}
