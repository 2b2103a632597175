/* Where the API server is, and the files that prove who is who. */
#pragma once

#include "pkg/base/text.h"

#define API_ACCOUNT_DIR "/var/run/secrets/kubernetes.io/serviceaccount"

/* The strings are borrowed for the life of the process. */
struct api_server {
	const char *host; /* an IPv4 or IPv6 address, or a DNS name */
	int port;
	const char *account_dir; /* has "token" and "ca.crt", which may change at any time */
};

/* The settings that a pod gets. -ENOENT means that this process was given no access. */
int api_server_find(struct api_server *out, struct error *err);

/* Appends the token as it is now. */
int api_server_token(const struct api_server *server, struct text *out, struct error *err);

/* The UID of the Node that the token was issued for, or NULL. The caller frees it. */
char *api_token_node_uid(const char *token);
