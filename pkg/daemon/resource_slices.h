/* Keeps the node's ResourceSlices equal to its DRA pools. They stay when the daemon stops. */
#pragma once

#include "pkg/daemon/state.h"

struct resource_slices;

/*
 * Also for a daemon with no DRA pool, which deletes the slices that an earlier one has left. It
 * may come before cluster_link_start, and it needs no polling.
 */
struct resource_slices *resource_slices_start(struct daemon *daemon);

/*
 * To be called when daemon->view is new, and when a claim has been given up. The work is done on a
 * later turn of the loop.
 */
void resource_slices_publish(struct resource_slices *slices);

/* Whether the API server has had all of that DRA pool's slices since the daemon began. */
bool resource_slices_has(const struct resource_slices *slices, const char *resource);

/* Why the DRA pools cannot be published, which has been logged; or NULL. */
const char *resource_slices_problem(const struct resource_slices *slices);
