/* Our labels and our condition on the Node. */
#pragma once

#include "pkg/base/json.h"

#define NODE_CONDITION "RdmaReady"

/*
 * A new strategic merge patch that makes the Node agree with the status, or NULL if it does. A
 * patch has all our labels and the whole condition, so an earlier one can stand in for the Node.
 */
json_t *node_patch(const json_t *node, const json_t *status);
