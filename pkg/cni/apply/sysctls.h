/* The pod's links' own settings, for the files of this folder. */
#pragma once

#include "pkg/cni/apply/apply.h"

/* Sets ours, and then each network's "sysctl". Call it before the links have addresses. */
int apply_sysctls(const struct apply *apply, struct error *err);
