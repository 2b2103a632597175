/*
 * Keeps what the containers of prepared claims get up to date, since DRA has no call before a
 * container starts. A claim's CDI device is defined only while its pod has the networks that its
 * pool demands, and a runtime creates no container whose CDI device is not defined.
 */
#pragma once

#include "pkg/common/cni_socket/question.h"
#include "pkg/daemon/state.h"

void claim_upkeep_start(struct daemon *daemon);

/* The view is new, so devices may have other nodes. */
void claim_upkeep_soon(struct daemon *daemon);

/* Each writes CDI specs and /run/rdma. A network that is still missing is no error. */
int claim_describe(struct daemon *daemon, const char *uid, struct error *err);
int claim_describe_pod(struct daemon *daemon, const struct question *pod, struct error *err);
