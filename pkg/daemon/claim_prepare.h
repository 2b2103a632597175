/* NodePrepareResources and NodeUnprepareResources. */
#pragma once

#include "pkg/daemon/kubelet/rpc/rpc.h"
#include "pkg/daemon/state.h"

void claim_prepare_start(struct daemon *daemon);

/* On success each takes the call, and answers for every claim in it. */
int claim_prepare_handle(struct daemon *daemon, struct rpc_call *call, struct error *err);
int claim_unprepare_handle(struct daemon *daemon, struct rpc_call *call, struct error *err);
