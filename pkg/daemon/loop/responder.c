#include "pkg/daemon/loop/responder.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <string.h>
#include <unistd.h>

#include "pkg/base/mem.h"

enum { SILENCE_S = 10, MAX_ANSWERED_BYTES = 24 * 1024 * 1024 };

struct request {
	struct responder *responder;
	struct bufferevent *stream;
	uint64_t ticket;
	size_t answer_bytes;
	TAILQ_ENTRY(request) link;
};

static void hang_up(struct request *request)
{
	bufferevent_free(request->stream);
	free(request);
}

static void end_answer(struct responder *responder, struct request *request)
{
	TAILQ_REMOVE(&responder->answered, request, link);
	responder->answered_bytes -= request->answer_bytes;
	/* libevent would free the bytes only on the loop's next turn. */
	evbuffer_unfreeze(bufferevent_get_output(request->stream), 1);
	evbuffer_drain(bufferevent_get_output(request->stream), request->answer_bytes);
	hang_up(request);
}

static void on_written(struct bufferevent *stream, void *context)
{
	struct request *request = context;

	(void)stream;
	end_answer(request->responder, request);
}

static void on_write_failed(struct bufferevent *stream, short what, void *request)
{
	(void)what;
	on_written(stream, request);
}

void request_answer(struct request *request, const char *head, const char *body)
{
	struct responder *responder = request->responder;
	const size_t len = strlen(head) + strlen(body);

	while (responder->answered_bytes && responder->answered_bytes + len > MAX_ANSWERED_BYTES)
		end_answer(responder, TAILQ_FIRST(&responder->answered));
	request->answer_bytes = len;
	responder->answered_bytes += len;
	TAILQ_INSERT_TAIL(&responder->answered, request, link);
	connections_release(&responder->connections, request->ticket);
	bufferevent_setcb(request->stream, NULL, on_written, on_write_failed, request);
	bufferevent_write(request->stream, head, strlen(head));
	bufferevent_write(request->stream, body, strlen(body));
}

static void consider_input(struct request *request, bool ended)
{
	struct responder *responder = request->responder;
	const struct protocol *protocol = responder->protocol;
	struct evbuffer *input = bufferevent_get_input(request->stream);
	const char *bytes = (const char *)evbuffer_pullup(input, -1) ?: "";
	size_t len = evbuffer_get_length(input);

	if (!ended && len <= protocol->max_request_bytes &&
	    !(protocol->is_whole && protocol->is_whole(bytes, len)))
		return;
	bufferevent_disable(request->stream, EV_READ);
	bufferevent_setcb(request->stream, NULL, NULL, NULL, NULL);
	request->ticket =
		connections_hold(&responder->connections, bufferevent_getfd(request->stream));
	protocol->handle(responder->context, request, bytes, len);
}

static void on_input(struct bufferevent *stream, void *request)
{
	(void)stream;
	consider_input(request, false);
}

static void on_input_ended(struct bufferevent *stream, short what, void *request)
{
	(void)stream;
	if (what & BEV_EVENT_EOF)
		consider_input(request, true);
	else
		hang_up(request);
}

/* A unix socket's mode says the same, but a mode can be changed. */
static bool is_from_owner(int fd)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       (peer.uid == 0 || peer.uid == geteuid());
}

static void on_connection(void *context, int fd)
{
	const struct timeval silence = { .tv_sec = SILENCE_S };
	struct responder *responder = context;

	if (responder->protocol->owner_only && !is_from_owner(fd)) {
		close(fd);
		return;
	}

	struct request *request = xcalloc(1, sizeof(*request));

	request->responder = responder;
	request->stream = must(
		bufferevent_socket_new(responder->service.loop->base, fd, BEV_OPT_CLOSE_ON_FREE));
	bufferevent_setcb(request->stream, on_input, NULL, on_input_ended, request);
	bufferevent_set_timeouts(request->stream, &silence, &silence);
	bufferevent_enable(request->stream, EV_READ);
}

void responder_init(struct responder *responder, struct loop *loop, const struct protocol *protocol,
		    void *context)
{
	*responder = (struct responder){
		.service = { loop, &responder->connections, on_connection, responder },
		.protocol = protocol,
		.context = context,
	};
	connections_init(&responder->connections, protocol->socket_name, protocol->max_connections);
	TAILQ_INIT(&responder->answered);
}
