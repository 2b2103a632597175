/* A pool's "namespaces", as the daemon and the CNI both enforce them. */
#pragma once

#include "pkg/base/json.h"

/* Sets the error for the pod's events, and gives -EACCES. pod_namespace is NULL if not known. */
int namespaces_refuse(const char *resource, const char *pod_namespace, struct error *err);

/* Adds a pool's list, unless it is empty, to the content of the daemon's networks.json. */
void namespaces_publish(json_t *networks, const char *resource, const struct strings *list);

/*
 * Fails if that file keeps from the pod's namespace the network's resource, which may be NULL, or
 * one that the kubelet's checkpoint gives the pod. This covers networks that name a device
 * themselves, and the time while the daemon is down.
 */
int namespaces_check_pod(const char *networks_path, const char *resource, const char *pod_uid,
			 const char *pod_namespace, struct error *err);
