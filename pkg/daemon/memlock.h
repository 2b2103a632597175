/* A pool's "memlock": raises RLIMIT_MEMLOCK of the containers that hold the pool, through NRI. */
#pragma once

#include "pkg/daemon/state.h"

void memlock_start(struct daemon *daemon);

/* To be called once a second. Keeps a connection while some pool has the key, and only then. */
void memlock_poll(struct daemon *daemon);

/*
 * Calls done once a container that is created next would get its limit, or there is no hope of
 * that. It may do so before it returns, and at the latest does after 3 s.
 */
void memlock_await(struct daemon *daemon, void (*done)(void *context), void *context);
