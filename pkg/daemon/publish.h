/* The one path from any change to the kubelet: compute a view, and send what differs. */
#pragma once

#include "pkg/daemon/state.h"

void publish_init(struct daemon *daemon);

/* NULL before the first snapshot, or if nothing fits the host. The caller holds the result. */
struct view *publish_prepare(struct daemon *daemon);

/* Makes the view the daemon's, and takes it. */
void publish_view(struct daemon *daemon, struct view *view);

/* Both of the above. */
void publish_update(struct daemon *daemon);

/* To be called once a second. Withdraws the devices while none can be recorded, and mends files. */
void publish_poll(struct daemon *daemon);

/* Why the config file is not in force: it is broken, or does not fit the host. NULL if it is. */
const char *publish_config_error(const struct daemon *daemon);
