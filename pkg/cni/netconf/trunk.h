/* The value of "trunk", as ovs-cni spells it: [{"id": 5}, {"minID": 10, "maxID": 19}]. */
#pragma once

#include "pkg/common/ovsdb/port.h"

/* NULL gives no VLANs. */
int trunk_read(const json_t *value, struct ovs_trunks *out, struct error *err);
