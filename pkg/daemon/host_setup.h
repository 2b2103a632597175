/* Makes the changes to the host that the view asks for, with a worker for each PF. */
#pragma once

#include "pkg/daemon/state.h"

/* rescan is called with the daemon when the host has been changed, or a step is due. */
void host_setup_init(struct daemon *daemon, void (*rescan)(void *daemon));

/* Starts the steps that are due, on the PFs that are not being worked on. */
void host_setup_start(struct daemon *daemon);

/* True from the start of a sequence that creates VFs, or makes their PF ready, until a snapshot
 * shows its work. */
bool host_setup_is_making_vfs(const struct daemon *daemon);

/* Whether a worker is about to rebind or remove this VF, or replace this PF's RDMA device. */
bool host_setup_is_preparing(const struct daemon *daemon, const char *id);

/* The address of a PF whose worker is running, or NULL. */
const char *host_setup_busy_pf(const struct daemon *daemon);

/*
 * A scan takes the first when it begins, and gives it to the second with its snapshot. That hides
 * work that the scan may have seen half done: new VFs appear all at once, and a VF that is being
 * bound again is marked as being prepared. It also adds the latest reading of the bridges, which
 * only the first scan makes itself, and why a step has failed.
 */
uint64_t host_setup_jobs_done(const struct daemon *daemon);
void host_setup_mask(struct daemon *daemon, struct inventory *inventory, uint64_t jobs_done);
