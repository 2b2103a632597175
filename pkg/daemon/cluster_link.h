/* The daemon's tie to the cluster: the API client, this node's Node, and its number. */
#pragma once

#include "pkg/common/node_identity.h"
#include "pkg/daemon/cluster/api/client.h"
#include "pkg/daemon/state.h"

void cluster_link_start(struct daemon *daemon);

/* To be called once a second. Writes node.json again if it was deleted, or could not be written. */
void cluster_link_poll(struct daemon *daemon);

/* NULL if the daemon does not use the API server. */
struct api *cluster_link_api(const struct daemon *daemon);

/* A second client, for the reads that a pod's start waits for. They never queue behind a write. */
struct api *cluster_link_reader(const struct daemon *daemon);

/*
 * This node's Node as it is now, from a watch, lent until the loop's next turn. A Node that is made
 * again has another UID. NULL means that nothing may be written yet: the API server has not shown
 * the Node, it is deleted, or the claim of a number is making the RdmaNode.
 */
const json_t *cluster_link_node(const struct daemon *daemon);

/* The number that this node holds, or NODE_NUMBER_NONE. */
int cluster_link_number(const struct daemon *daemon);

/* The number that this node held until another took it, or NODE_NUMBER_NONE. */
int cluster_link_lost_number(const struct daemon *daemon);
