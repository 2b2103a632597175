/* Making the bridges and ports that a PF needs. */
#pragma once

#include "pkg/daemon/host/bridges/wiring.h"

/*
 * Adds what is missing in one transaction, and takes it back unless ovs-vswitchd accepts it.
 * Returns 1 if it changed something, else 0. It blocks, and may run on any thread.
 */
int rewire(const char *socket_path, const struct wiring *wiring, struct error *err);

/*
 * Takes the PF's uplink off its bridge, if the daemon has put it there. Returns 1 or 0, and 0 too
 * where no Open vSwitch runs. It blocks likewise.
 */
int unwire(const char *socket_path, const char *pf_id, struct error *err);
