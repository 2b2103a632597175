/* TLS towards the API server, which must prove its address or name by the cluster's CA. */
#pragma once

#include <openssl/types.h>

#include "pkg/daemon/cluster/api/server.h"

/*
 * Reads ca.crt anew. If the handshake fails, *failure gets the cause; it must outlive the session.
 * The caller owns *out.
 */
int api_tls_open(const struct api_server *server, struct error *failure, SSL **out,
		 struct error *err);

/* Stops writing to failure, for a session that libevent frees later. */
void api_tls_detach(SSL *session);

bool api_host_is_address(const char *host);
