/* NodePrepareResources and NodeUnprepareResources. */
#pragma once

#include "pkg/daemon/kubelet/rpc/rpc.h"
#include "pkg/daemon/state.h"

void claim_prepare_start(struct daemon *daemon);

/* On success each takes the call, and answers for every claim in it. */
int claim_prepare_handle(struct daemon *daemon, struct rpc_call *call, struct error *err);
int claim_unprepare_handle(struct daemon *daemon, struct rpc_call *call, struct error *err);

/* Whether the kubelet is still to unprepare a claim, without which its pod cannot end. */
bool claim_unprepare_is_due(const struct daemon *daemon);
