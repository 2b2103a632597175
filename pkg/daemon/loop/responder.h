/* Serves connections that carry one request and one answer each. */
#pragma once

#include <sys/queue.h>

#include "pkg/daemon/loop/listener.h"

/* A client's request, until it is answered. */
struct request;

struct protocol {
	const char *socket_name;
	size_t max_connections;
	size_t max_request_bytes; /* a longer request is handled as soon as it has passed this */
	bool owner_only;          /* hangs up on users other than root and the daemon's own */

	/* May be NULL. The end of input ends a request in any case. */
	bool (*is_whole)(const char *bytes, size_t len);

	/* Must, now or later, call request_answer. bytes is lent. */
	void (*handle)(void *context, struct request *request, const char *bytes, size_t len);
};

/* Lives until the process ends, and stays at its address. */
struct responder {
	struct service service; /* for a listener */
	const struct protocol *protocol;
	void *context;
	struct connections connections;
	TAILQ_HEAD(, request) answered; /* and not yet read by their clients; the oldest first */
	size_t answered_bytes;
};

void responder_init(struct responder *responder, struct loop *loop, const struct protocol *protocol,
		    void *context);

/* Sends both texts, hangs up, and frees the request. */
void request_answer(struct request *request, const char *head, const char *body);
