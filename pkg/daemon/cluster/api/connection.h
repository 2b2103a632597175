/* One HTTPS connection to the API server, made when it is needed, with one exchange at a time. */
#pragma once

#include <event2/dns.h>
#include <event2/http.h>

#include "pkg/daemon/cluster/api/server.h"
#include "pkg/daemon/loop/loop.h"

/* What the connections of one client share. */
struct api_dialer {
	struct loop *loop;
	struct api_server server;
	struct evdns_base *resolver; /* made if the host is a name: glibc's would block */
};

struct api_message {
	enum evhttp_cmd_type method;
	const char *path;
	const char *accept;
	const char *content_type; /* NULL if there is no body */
	const struct text *body;
	int64_t timeout_ms; /* for the whole exchange */
	size_t max_bytes;   /* of the answer's body; more gives -EFBIG */
	bool is_stream;     /* pass on the body of a 200 as it arrives */
};

struct api_answer {
	bool is_last;     /* false only for a piece of a stream */
	struct error err; /* why the exchange broke off */
	int status;       /* 0 if none arrived */
	int retry_after_s;
	struct text body; /* what has arrived since the last call */
};

/* Never called from within libevent's HTTP code, so it may send again or free the connection. */
typedef void api_heard(void *context, const struct api_answer *answer);

struct api_connection;

struct api_connection *api_connection_new(struct api_dialer *dialer, api_heard *heard,
					  void *context);

/* The previous exchange must have had its last call, or have been aborted. */
void api_connection_send(struct api_connection *connection, const struct api_message *message);

/* Closes the socket, and forgets any exchange. */
void api_connection_abort(struct api_connection *connection);
void api_connection_free(struct api_connection *connection);
