/* Our labels and our condition on the Node. */
#pragma once

#include "pkg/base/json.h"

/*
 * A new object of all our labels for this status, by their full names. One that the Node must not
 * have is null.
 */
json_t *node_labels(const json_t *status);

/* A new strategic merge patch that makes the Node agree with the status, or NULL if it does. */
json_t *node_patch(const json_t *node, const json_t *status);
