#pragma once

#include "pkg/daemon/state.h"

void memlock_start(struct daemon *daemon);
void memlock_poll(struct daemon *daemon);
