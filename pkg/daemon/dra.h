/* The front end for Dynamic Resource Allocation: one driver for all the pools that ask for it. */
#pragma once

#include "pkg/daemon/frontend.h"
#include "pkg/daemon/kubelet/rpc/rpc.h"
#include "pkg/daemon/state.h"

/* Lives until the process ends. */
struct frontend *dra_start(struct daemon *daemon, struct rpc *rpc);

/* Why the cluster or the kubelet does not take the DRA pools, which has been logged; or NULL. */
const char *dra_problem(const struct daemon *daemon);
