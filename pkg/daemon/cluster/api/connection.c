#include "pkg/daemon/cluster/api/connection.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <limits.h>
#include <string.h>

#include "pkg/daemon/cluster/api/tls.h"

enum { MAX_HEADER_BYTES = 64 * 1024, IDLE_MS = 20000, A_DAY_S = 86400 };

struct api_connection {
	struct api_dialer *dialer;
	api_heard *heard;
	void *context;

	struct evhttp_connection *http; /* or NULL */
	bool is_spent;                  /* evhttp would reconnect, with the old TLS session */
	struct error handshake;

	bool is_busy;
	bool is_stream;
	struct api_answer answer;
	struct timer delivery;
	struct timer deadline; /* of the exchange, or else of the idle socket */
};

static void hang_up(struct api_connection *connection)
{
	if (!connection->http)
		return;

	struct bufferevent *channel = evhttp_connection_get_bufferevent(connection->http);

	api_tls_detach(bufferevent_openssl_get_ssl(channel));
	evhttp_connection_free(take(connection->http));
}

static void deliver(void *context)
{
	struct api_connection *connection = context;
	struct api_answer answer = connection->answer;
	scoped(text) struct text body = answer.body;

	connection->answer.body = (struct text){ 0 };
	if (answer.is_last) {
		connection->is_busy = false;
		timer_reset(&connection->deadline, IDLE_MS);
		/* A 401 or a 503 may be the fault of just one of several servers. */
		if (answer.err.code || answer.status == 401 || answer.status >= 500)
			hang_up(connection);
	}
	connection->heard(connection->context, &answer);
}

static void finish(struct api_connection *connection)
{
	connection->answer.is_last = true;
	timer_reset(&connection->delivery, 0);
}

static void on_deadline(void *context)
{
	struct api_connection *connection = context;

	hang_up(connection);
	if (!connection->is_busy || connection->answer.is_last)
		return;
	error_set(&connection->answer.err, -ETIMEDOUT, "no answer in time");
	finish(connection);
}

static void on_close(struct evhttp_connection *http, void *context)
{
	struct api_connection *connection = context;

	(void)http;
	connection->is_spent = true;
}

static void pass_on_stream(struct api_connection *connection)
{
	if (connection->is_stream && connection->answer.status == HTTP_OK)
		timer_reset(&connection->delivery, 0);
}

static int on_header(struct evhttp_request *request, void *context)
{
	struct api_connection *connection = context;
	struct api_answer *answer = &connection->answer;
	const char *wait =
		evhttp_find_header(evhttp_request_get_input_headers(request), "Retry-After");
	long long seconds = 0;

	answer->status = evhttp_request_get_response_code(request);
	if (wait && str_to_long(wait, 10, 0, INT_MAX, &seconds))
		answer->retry_after_s = (int)seconds;
	pass_on_stream(connection);
	return 0;
}

static void on_body(struct evhttp_request *request, void *context)
{
	struct api_connection *connection = context;
	struct evbuffer *input = evhttp_request_get_input_buffer(request);
	size_t len = evbuffer_get_length(input);

	if (len)
		text_add(&connection->answer.body, must(evbuffer_pullup(input, -1)), len);
	pass_on_stream(connection);
}

static void on_error(enum evhttp_request_error kind, void *context)
{
	struct api_connection *connection = context;
	struct error *err = &connection->answer.err;

	if (kind == EVREQ_HTTP_DATA_TOO_LONG)
		error_set(err, -EFBIG, "its answer is too long, or its chunks are damaged");
	else if (kind == EVREQ_HTTP_INVALID_HEADER)
		error_set(err, -EPROTO, "its answer is not HTTP");
	else if (connection->is_spent)
		error_set(err, -ECONNRESET, "the connection was closed");
	else if (errno == ENETUNREACH || errno == EHOSTUNREACH)
		error_set(err, -errno, "%s", strerror(errno));
}

static void on_done(struct evhttp_request *request, void *context)
{
	struct api_connection *connection = context;
	struct error *err = &connection->answer.err;

	if (connection->handshake.code)
		*err = connection->handshake;
	else if (!err->code && (!request || !connection->answer.status))
		error_set(err, -ENOTCONN, "cannot connect%s",
			  connection->dialer->resolver ? ", or resolve its name" : "");
	finish(connection);
}

static int dial(struct api_connection *connection, struct error *err)
{
	struct api_dialer *dialer = connection->dialer;
	struct event_base *base = dialer->loop->base;
	const char *host = dialer->server.host;
	SSL *session = NULL;

	hang_up(connection);
	connection->is_spent = false;
	connection->handshake = (struct error){ 0 };
	if (!dialer->resolver && !api_host_is_address(host)) {
		dialer->resolver = must(evdns_base_new(base, 0));
		evdns_base_resolv_conf_parse(dialer->resolver, DNS_OPTIONS_ALL, "/etc/resolv.conf");
	}
	if (api_tls_open(&dialer->server, &connection->handshake, &session, err) < 0)
		return err->code;

	struct bufferevent *channel = must(bufferevent_openssl_socket_new(
		base, -1, session, BUFFEREVENT_SSL_CONNECTING, BEV_OPT_CLOSE_ON_FREE));

	connection->http = must(evhttp_connection_base_bufferevent_new(
		base, dialer->resolver, channel, host, (uint16_t)dialer->server.port));
	/* Its own timeout would end a quiet watch, and never an answer that trickles. */
	evhttp_connection_set_timeout(connection->http, A_DAY_S);
	evhttp_connection_set_max_headers_size(connection->http, MAX_HEADER_BYTES);
	evhttp_connection_set_closecb(connection->http, on_close, connection);
	return 0;
}

static struct evhttp_request *compose(struct api_connection *connection,
				      const struct api_message *message, const char *authorization)
{
	const struct api_server *server = &connection->dialer->server;
	struct evhttp_request *request = must(evhttp_request_new(on_done, connection));
	struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
	scoped(mem) char *host = xprintf(strchr(server->host, ':') ? "[%s]:%d" : "%s:%d",
					 server->host, server->port);

	evhttp_request_set_header_cb(request, on_header);
	evhttp_request_set_chunked_cb(request, on_body);
	evhttp_request_set_error_cb(request, on_error);
	evhttp_add_header(headers, "Host", host);
	evhttp_add_header(headers, "User-Agent", "rdma-device-plugin/" RDMA_VERSION);
	evhttp_add_header(headers, "Authorization", authorization);
	evhttp_add_header(headers, "Accept", message->accept);
	if (message->content_type) {
		/* evhttp adds the length to POST and PUT only. */
		scoped(mem) char *length = xprintf("%zu", message->body->len);

		evhttp_add_header(headers, "Content-Type", message->content_type);
		evhttp_add_header(headers, "Content-Length", length);
		evbuffer_add(evhttp_request_get_output_buffer(request), message->body->bytes,
			     message->body->len);
	}
	return request;
}

static int start(struct api_connection *connection, const struct api_message *message,
		 struct error *err)
{
	scoped(text) struct text authorization = { 0 };

	text_printf(&authorization, "Bearer ");
	if (api_server_token(&connection->dialer->server, &authorization, err) < 0 ||
	    ((!connection->http || connection->is_spent) && dial(connection, err) < 0))
		return err->code;
	evhttp_connection_set_max_body_size(connection->http, (ev_ssize_t)message->max_bytes);
	if (evhttp_make_request(connection->http,
				compose(connection, message, text_str(&authorization)),
				message->method, message->path) < 0)
		return error_set(err, -EIO, "cannot make a request");
	return 0;
}

void api_connection_send(struct api_connection *connection, const struct api_message *message)
{
	connection->answer = (struct api_answer){ 0 };
	connection->is_busy = true;
	connection->is_stream = message->is_stream;
	timer_reset(&connection->deadline, message->timeout_ms);
	if (start(connection, message, &connection->answer.err) < 0)
		finish(connection);
}

struct api_connection *api_connection_new(struct api_dialer *dialer, api_heard *heard,
					  void *context)
{
	struct api_connection *connection = xcalloc(1, sizeof(*connection));

	*connection =
		(struct api_connection){ .dialer = dialer, .heard = heard, .context = context };
	timer_init(&connection->delivery, dialer->loop, deliver, connection);
	timer_init(&connection->deadline, dialer->loop, on_deadline, connection);
	return connection;
}

void api_connection_abort(struct api_connection *connection)
{
	hang_up(connection);
	timer_stop(&connection->delivery);
	timer_stop(&connection->deadline);
	drop_text(&connection->answer.body);
	connection->answer = (struct api_answer){ 0 };
	connection->is_busy = false;
}

void api_connection_free(struct api_connection *connection)
{
	api_connection_abort(connection);
	drop_timer(&connection->delivery);
	drop_timer(&connection->deadline);
	free(connection);
}
