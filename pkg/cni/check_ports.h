/* CHECK's look at the representors that ADD put on bridges. */
#pragma once

#include "pkg/cni/call.h"

int check_ports(struct call *call, const struct record *record);
