/* Finds out what a pod holds, from the daemon or else from the kubelet's checkpoint. */
#pragma once

#include "pkg/cni/netconf/network.h"
#include "pkg/common/cni_socket/answer.h"

/*
 * Asks what device_id, or with NULL the pod's share of the network's resource, stands for. With
 * "units": "all" the answer has that whole share. A daemon that does not answer gives
 * -ECONNREFUSED; its answer fails as answer_decode says.
 */
int client_resolve_units(const struct network *network, const struct pod_identity *pod,
			 const char *device_id, struct arena *arena, struct answer *out,
			 struct error *err);

/* Asks for all that the pod holds from pools with a network. Only a holder can get an error. */
int client_resolve_pod(const struct network *network, const struct pod_identity *pod,
		       struct arena *arena, struct answer *out, struct error *err);

/* Has the daemon describe the pod's claims to its containers, which cannot be created before. */
int client_report_attached(const struct network *network, const struct pod_identity *pod,
			   struct error *err);

/* Gives -EACCES unless the kubelet allocated the device to the pod. */
int client_check_allocated(const struct network *network, const struct pod_identity *pod,
			   const char *device_id, struct error *err);

bool client_daemon_is_up(const struct network *network);

/* Fails if the pod holds a pool whose "namespaces" lack its own. It needs no running daemon. */
int client_check_namespace(const struct network *network, const struct pod_identity *pod,
			   struct error *err);
