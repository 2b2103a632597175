/* Decides which bridge carries a switchdev function, and notes how its representor is now. */
#pragma once

#include "pkg/cni/nic/nic.h"
#include "pkg/cni/plan/subject.h"

/* nic may be NULL. An Open vSwitch that is needed and does not answer gives -EAGAIN. */
int representor_inspect(const struct subject *subject, const struct nic *nic, struct error *err);
