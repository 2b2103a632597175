/* Keeps the latest reading of Open vSwitch's bridges, while the config has any. */
#pragma once

#include "pkg/daemon/host/bridges/bridges.h"
#include "pkg/daemon/state.h"

/* changed is called with the daemon when a reading differs from the one before. */
struct bridge_poll *bridge_poll_new(struct daemon *daemon, void (*changed)(void *daemon));

/* Starts or stops the polling. */
void bridge_poll_enable(struct bridge_poll *poll, bool on);

/* Copies a reading that someone else has made, unless a later one is known. */
void bridge_poll_note(struct bridge_poll *poll, const struct bridges *bridges);

/* NULL while there is none. Valid until the loop's next turn. */
const struct bridges *bridge_poll_latest(const struct bridge_poll *poll);
