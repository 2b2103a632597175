#include "pkg/daemon/loop/http_server.h"

#include <string.h>

#include "pkg/base/text.h"
#include "pkg/daemon/loop/responder.h"

enum { MAX_CONNECTIONS = 128, MAX_HEADER_BYTES = 16384 };

struct http_server {
	struct listener listener;
	struct responder responder;
	http_handler *handler;
	void *context;
};

struct http_request {
	struct request *request;
	bool is_head;
};

static const char *reason_phrase(enum http_status status)
{
	switch (status) {
	case HTTP_OK:
		return "OK";
	case HTTP_BAD_REQUEST:
		return "Bad Request";
	case HTTP_NOT_FOUND:
		return "Not Found";
	case HTTP_NOT_IMPLEMENTED:
		return "Not Implemented";
	case HTTP_UNAVAILABLE:
		return "Service Unavailable";
	}
	return "";
}

void http_reply(struct http_request *request, enum http_status status, const char *body)
{
	scoped(text) struct text head = { 0 };

	text_printf(&head,
		    "HTTP/1.1 %d %s\r\n"
		    "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
		    "Content-Length: %zu\r\n"
		    "Connection: close\r\n\r\n",
		    status, reason_phrase(status), strlen(body));
	request_answer(request->request, head.bytes, request->is_head ? "" : body);
	free(request);
}

static bool has_blank_line(const char *bytes, size_t len)
{
	return memmem(bytes, len, "\n\r\n", 3) || memmem(bytes, len, "\n\n", 2);
}

/* Through a proxy the target is a whole URL. */
static const char *path_of(char *target)
{
	target[strcspn(target, "?#")] = '\0';

	const char *authority = str_after(target, "http://");

	return authority ? strchrnul(authority, '/') : target;
}

enum http_status http_parse(const char *bytes, size_t len, bool *is_head, char **path)
{
	scoped(mem) char *header = must(strndup(bytes, len));
	char *rest = header;

	header[strcspn(header, "\r\n")] = '\0';

	const char *method = strsep(&rest, " ");
	char *target = strsep(&rest, " ");

	*is_head = str_eq(method, "HEAD");
	if (!rest || !str_after(rest, "HTTP/1.") || !has_blank_line(bytes, len))
		return HTTP_BAD_REQUEST;
	if (!*is_head && !str_eq(method, "GET"))
		return HTTP_NOT_IMPLEMENTED;
	*path = xstrdup(path_of(target));
	return HTTP_OK;
}

static void on_request(void *context, struct request *raw, const char *bytes, size_t len)
{
	const struct http_server *server = context;
	struct http_request *request = xcalloc(1, sizeof(*request));
	scoped(mem) char *path = NULL;
	enum http_status status = http_parse(bytes, len, &request->is_head, &path);

	request->request = raw;
	if (status == HTTP_OK)
		server->handler(server->context, request, path);
	else
		http_reply(request, status, "expected an HTTP/1 GET or HEAD of up to 16 KiB\n");
}

static const struct protocol http = {
	.socket_name = "the metrics port",
	.max_connections = MAX_CONNECTIONS,
	.max_request_bytes = MAX_HEADER_BYTES,
	.is_whole = has_blank_line,
	.handle = on_request,
};

int http_serve(struct loop *loop, const struct sockaddr *address, socklen_t size,
	       http_handler *handler, void *context)
{
	struct http_server *server = xcalloc(1, sizeof(*server));

	server->handler = handler;
	server->context = context;
	responder_init(&server->responder, loop, &http, server);

	int rc = listener_open_tcp(&server->listener, address, size, server->responder.service);

	if (rc < 0)
		free(server);
	return rc;
}
