#pragma once

#include "pkg/daemon/state.h"

void node_status_start(struct daemon *daemon);
void node_status_poll(struct daemon *daemon);
