/* A plugin's socket, and getting the kubelet to connect to it, again after each of its restarts. */
#pragma once

#include "pkg/daemon/kubelet/rpc/rpc.h"

/* The strings are copied, but for the versions. */
struct plugin_identity {
	const char *type; /* as the kubelet's plugin watcher knows it: "DevicePlugin" */
	const char *name;
	const char *const *versions; /* ends in NULL */
	const char *socket_name;     /* without ".sock" */

	/*
	 * Where the kubelet has no plugins_registry, a device plugin calls Register instead. This
	 * starts that call, for the socket with this file name. The question lacks only its
	 * messages. NULL for a DRA driver, which is registered once the kubelet says so.
	 */
	int (*call_register)(void *context, const char *socket_file,
			     const struct rpc_question *question, struct error *err);
	void *context;
};

struct registration;

/* Serves the socket with the server, and keeps trying until registration_succeeded is called. */
struct registration *registration_new(struct loop *loop, const char *kubelet_root,
				      struct rpc_server *server,
				      const struct plugin_identity *plugin);
void registration_free(struct registration *registration);

/* Answers the call if it belongs to the plugin watcher's protocol. */
bool registration_handle(struct registration *registration, struct rpc_call *call);

/* Only the plugin can tell that the kubelet has begun to use it, or has stopped. */
void registration_succeeded(struct registration *registration);
void registration_lost(struct registration *registration);

bool registration_socket_in_place(const struct registration *registration);

/* For a DRA driver. The first notices that the kubelet is new or the socket gone. */
void registration_check(struct registration *registration);
bool registration_is_accepted(const struct registration *registration);
const char *registration_refusal(const struct registration *registration); /* or NULL */
