/* Which of a container's RoCE devices are of no use to it, for want of an interface in its pod. */
#pragma once

#include "pkg/daemon/container/container_device.h"

/* Sets each device's link and "unattached", for the row's pod. The journal must outlive them. */
void interfaces_note(struct container_devices *devices, const struct allocation *row,
		     const struct attachment_summaries *journal, const char *host_root);

/*
 * Fails, with the fix, if the row's pool names its Multus networks and has such a device. A pod
 * that was admitted before it named them may be running, so its containers can still restart.
 */
int interfaces_require(const struct container_devices *devices, const struct allocation *row,
		       struct error *err);
