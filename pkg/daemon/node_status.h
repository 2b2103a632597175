/* Tells the cluster how this node stands. It does nothing unless the daemon uses the API server. */
#pragma once

#include "pkg/daemon/state.h"

void node_status_start(struct daemon *daemon);

/* To be called once a second. */
void node_status_poll(struct daemon *daemon);
