/* Routes the "slaac" links whose first advertisement comes only after ADD has answered. */
#pragma once

#include "pkg/cni/apply/apply.h"

/* Returns true in a new process, which must let go of its locks and of the pod, and then follow. */
bool late_router_fork(const struct apply *apply);

/* Ends the process once each link has its address, the attachment is gone, or the time is up. */
_Noreturn void late_router_follow(struct apply *apply);
