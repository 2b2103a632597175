/* What the daemon says of the PF behind a device. */
#pragma once

#include "pkg/check/granted.h"

/* "its PF 0000:3c:00.0 has its port down", in the arena. NULL if the daemon reports no fault. */
const char *pf_fault(const struct granted_device *device, struct arena *arena);
