/* "fromHost": the addresses and routes that the host has on a link, as the link's lease. */
#pragma once

#include "pkg/cni/plan/subject.h"

/* Fills in the site's host_lease. Call it once the link's state is saved. */
int host_lease_read(const struct subject *subject, struct error *err);
