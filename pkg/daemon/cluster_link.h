#pragma once

#include "pkg/daemon/state.h"

void cluster_link_start(struct daemon *daemon);
