/* One connection to the runtime's NRI socket, on the event loop. Nothing in it blocks. */
#pragma once

#include "pkg/daemon/loop/loop.h"
#include "pkg/daemon/nri/plugin.h"

struct nri_connection;

struct nri_owner {
	nri_decider *decide;
	void (*ready)(void *context); /* the runtime asks about each new container from now on */
	void (*ended)(void *context, const struct error *why); /* it must close the connection */
	void *context;
};

/* Calls none of the owner's functions before it returns. On success the caller owns *out. */
int nri_connect(struct loop *loop, const char *path, const struct nri_owner *owner,
		struct nri_connection **out, struct error *err);

void nri_close(struct nri_connection *connection); /* accepts NULL */
