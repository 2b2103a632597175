/* Allocate. The kubelet admits no other pod while it waits, so this asks nobody anything. */
#pragma once

#include "pkg/daemon/kubelet/rpc/rpc.h"
#include "pkg/daemon/state.h"

/* On success it takes the call, and answers it as soon as the allocation is recorded. */
int allocate_handle(struct daemon *daemon, const char *resource, struct rpc_call *call,
		    struct error *err);

/* Gives -EBUSY while the daemon is setting up a function that one of the IDs stands for. */
int allocate_check_ready(const struct daemon *daemon, const struct pool *pool,
			 const struct strings *ids, struct error *err);
