/* Streams the health of DRA devices to the kubelet, which puts it into their pods' status. */
#pragma once

#include "pkg/daemon/kubelet/rpc/rpc.h"
#include "pkg/daemon/model/view/view.h"

/* For the plugin's list of supported versions. */
#define DRA_HEALTH_VERSIONS "v1alpha1.DRAResourceHealth", "v1.DRAResourceHealth"

struct dra_health *dra_health_new(struct loop *loop);

/* Returns false, and leaves the call alone, if it is not for this service. */
bool dra_health_serve(struct dra_health *health, struct rpc_call *call);

/* Sends the list if it has changed. The view and the node's name must last until the next call. */
void dra_health_publish(struct dra_health *health, const struct view *view, const char *node);

/* Ends every stream. New ones can still be served. */
void dra_health_close(struct dra_health *health);
