/* A pool's "namespaces", as they apply to the start of a container. */
#pragma once

#include "pkg/common/assignments.h"
#include "pkg/daemon/model/config/config.h"

/*
 * Fails unless the pool is open to the namespace of the pod that has these IDs. The report must be
 * more recent than the kubelet's call.
 */
int tenancy_check(const struct pool_config *pool, const struct strings *ids,
		  const struct assignments *report, const char *host_root, struct error *err);
