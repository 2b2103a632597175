#include "pkg/daemon/nri/connection.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>

#include "pkg/base/unix_socket.h"

/* The runtime greets plugins one at a time, and gives each 5 s. */
enum { GREETING_MS = 15000, UNSENT_MAX_BYTES = 64 * 1024 };

struct nri_connection {
	struct nri_owner owner;
	struct nri_plugin plugin;
	struct bufferevent *socket;
	struct timer greeting;
	bool ready;
};

static void send_pending(struct nri_connection *connection)
{
	struct text *out = &connection->plugin.out;

	bufferevent_write(connection->socket, text_str(out), out->len);
	out->len = 0;
}

static int converse(struct nri_connection *connection, struct error *err)
{
	struct evbuffer *input = bufferevent_get_input(connection->socket);
	size_t len = evbuffer_get_length(input);

	if (nri_plugin_feed(&connection->plugin, evbuffer_pullup(input, -1), len, err) < 0)
		return err->code;
	evbuffer_drain(input, len);
	send_pending(connection);
	if (evbuffer_get_length(bufferevent_get_output(connection->socket)) > UNSENT_MAX_BYTES)
		return error_set(err, -ENOBUFS, "the runtime does not read its answers");
	return 0;
}

static void on_readable(struct bufferevent *socket, void *context)
{
	struct nri_connection *connection = context;
	struct error err;

	(void)socket;
	if (converse(connection, &err) < 0)
		connection->owner.ended(connection->owner.context, &err);
}

/* The runtime counts the plugin in only once it has the last answer to Synchronize. */
static void on_sent(struct bufferevent *socket, void *context)
{
	struct nri_connection *connection = context;

	(void)socket;
	if (connection->ready || !connection->plugin.synchronized)
		return;
	connection->ready = true;
	timer_stop(&connection->greeting);
	connection->owner.ready(connection->owner.context);
}

static void on_closed(struct bufferevent *socket, short what, void *context)
{
	struct nri_connection *connection = context;
	struct error err;

	(void)socket;
	(void)what;
	error_set(&err, -ECONNRESET, "the runtime closed the connection");
	connection->owner.ended(connection->owner.context, &err);
}

static void on_silence(void *context)
{
	struct nri_connection *connection = context;
	struct error err;

	error_set(&err, -ETIMEDOUT, "the runtime has not accepted the plugin in %d s",
		  GREETING_MS / 1000);
	connection->owner.ended(connection->owner.context, &err);
}

int nri_connect(struct loop *loop, const char *path, const struct nri_owner *owner,
		struct nri_connection **out, struct error *err)
{
	int fd = unix_socket_connect(path, err);

	if (fd < 0)
		return fd;

	struct nri_connection *connection = *out = xcalloc(1, sizeof(*connection));

	connection->owner = *owner;
	connection->plugin =
		(struct nri_plugin){ .decide = owner->decide, .context = owner->context };
	connection->socket = must(bufferevent_socket_new(loop->base, fd, BEV_OPT_CLOSE_ON_FREE));
	bufferevent_setcb(connection->socket, on_readable, on_sent, on_closed, connection);
	bufferevent_enable(connection->socket, EV_READ);
	timer_init(&connection->greeting, loop, on_silence, connection);
	timer_reset(&connection->greeting, GREETING_MS);
	nri_plugin_register(&connection->plugin);
	send_pending(connection);
	return 0;
}

void nri_close(struct nri_connection *connection)
{
	if (!connection)
		return;
	bufferevent_free(connection->socket);
	drop_timer(&connection->greeting);
	drop_nri_plugin(&connection->plugin);
	free(connection);
}
