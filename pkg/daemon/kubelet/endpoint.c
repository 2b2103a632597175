#include "pkg/daemon/kubelet/endpoint.h"

#include <string.h>

#include "pkg/base/log.h"
#include "pkg/daemon/kubelet/messages.h"
#include "pkg/daemon/kubelet/registration.h"

enum { MAX_STREAMS = 4 };

#define API_VERSION "v1beta1"

struct endpoint {
	const struct endpoint_site *site;
	char *resource;
	V1beta1__DevicePluginOptions options;
	struct text list;
	struct rpc_server *server;
	struct rpc_call *streams[MAX_STREAMS];
	size_t stream_count;
	struct registration *registration;
};

static void forget_stream(struct endpoint *endpoint, const struct rpc_call *call)
{
	size_t kept = 0;

	for (size_t i = 0; i < endpoint->stream_count; i++) {
		if (endpoint->streams[i] != call)
			endpoint->streams[kept++] = endpoint->streams[i];
	}
	endpoint->stream_count = kept;
}

static void close_oldest_stream(struct endpoint *endpoint)
{
	struct rpc_call *oldest = endpoint->streams[0];

	forget_stream(endpoint, oldest);
	rpc_stream_close(oldest);
}

static void on_stream_closed(void *context, struct rpc_call *call)
{
	struct endpoint *endpoint = context;

	forget_stream(endpoint, call);
	if (endpoint->stream_count)
		return;
	log_warning("the kubelet has stopped watching %s", endpoint->resource);
	registration_lost(endpoint->registration);
}

static void list_and_watch(struct endpoint *endpoint, struct rpc_call *call)
{
	if (!endpoint->stream_count)
		registration_succeeded(endpoint->registration);
	if (endpoint->stream_count == MAX_STREAMS)
		close_oldest_stream(endpoint);
	endpoint->streams[endpoint->stream_count++] = call;
	rpc_stream_open(call, on_stream_closed, endpoint);
	rpc_stream_send(call, text_str(&endpoint->list), endpoint->list.len);
}

static int call_register(void *context, const char *socket_file,
			 const struct rpc_question *question, struct error *err)
{
	struct endpoint *endpoint = context;
	V1beta1__RegisterRequest request = V1BETA1__REGISTER_REQUEST__INIT;
	struct rpc_question whole = *question;

	request.version = API_VERSION;
	request.endpoint = (char *)socket_file;
	request.resource_name = endpoint->resource;
	request.options = &endpoint->options;
	whole.method = "/v1beta1.Registration/Register";
	whole.request = &request.base;
	whole.answer_type = &v1beta1__empty__descriptor;
	return rpc_ask(endpoint->site->rpc, &whole, err);
}

static void on_call(void *context, struct rpc_call *call)
{
	struct endpoint *endpoint = context;
	const char *method = rpc_method(call);

	if (str_eq(method, DEVICE_PLUGIN_METHOD("GetDevicePluginOptions")))
		rpc_reply(call, &endpoint->options.base);
	else if (str_eq(method, DEVICE_PLUGIN_METHOD("ListAndWatch")))
		list_and_watch(endpoint, call);
	else if (!registration_handle(endpoint->registration, call))
		endpoint->site->handler(endpoint->site->context, endpoint->resource, call);
}

struct endpoint *endpoint_new(const struct endpoint_site *site, const struct pool *pool)
{
	struct endpoint *endpoint = xcalloc(1, sizeof(*endpoint));

	endpoint->site = site;
	endpoint->resource = xstrdup(pool->config->resource_name);
	endpoint->options = message_options(pool);
	endpoint->server = rpc_server_new(site->rpc, on_call, endpoint);
	message_device_list(pool, &endpoint->list);

	static const char *const versions[] = { API_VERSION, NULL };
	scoped(mem) char *socket_name = pool_socket_name(pool->config);
	const struct plugin_identity plugin = { "DevicePlugin", endpoint->resource, versions,
						socket_name,    call_register,      endpoint };

	endpoint->registration =
		registration_new(site->loop, site->kubelet_root, endpoint->server, &plugin);
	return endpoint;
}

void endpoint_free(struct endpoint *endpoint)
{
	registration_free(endpoint->registration);
	while (endpoint->stream_count)
		close_oldest_stream(endpoint);
	rpc_server_free(endpoint->server);
	drop_text(&endpoint->list);
	free(endpoint->resource);
	free(endpoint);
}

bool endpoint_fits(const struct endpoint *endpoint, const struct pool *pool)
{
	const V1beta1__DevicePluginOptions needed = message_options(pool);

	return needed.pre_start_required == endpoint->options.pre_start_required &&
	       needed.get_preferred_allocation_available ==
		       endpoint->options.get_preferred_allocation_available;
}

void endpoint_resend(struct endpoint *endpoint)
{
	for (size_t i = 0; i < endpoint->stream_count; i++)
		rpc_stream_send(endpoint->streams[i], text_str(&endpoint->list),
				endpoint->list.len);
}

void endpoint_offer(struct endpoint *endpoint, const struct pool *pool)
{
	struct text list = { 0 };

	message_device_list(pool, &list);

	bool same = list.len == endpoint->list.len &&
		    !memcmp(text_str(&list), text_str(&endpoint->list), list.len);

	drop_text(&endpoint->list);
	endpoint->list = list;
	if (!same)
		endpoint_resend(endpoint);
}

void endpoint_check(struct endpoint *endpoint)
{
	if (!endpoint->stream_count || registration_socket_in_place(endpoint->registration))
		return;
	log_warning("the socket of %s has been removed", endpoint->resource);
	while (endpoint->stream_count)
		close_oldest_stream(endpoint);
	registration_lost(endpoint->registration);
}

const char *endpoint_resource(const struct endpoint *endpoint)
{
	return endpoint->resource;
}

bool endpoint_is_watched(const struct endpoint *endpoint)
{
	return endpoint->stream_count > 0;
}
