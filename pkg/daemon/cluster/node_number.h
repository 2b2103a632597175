/*
 * Claims a number for this node, and keeps it. A claim is an RdmaNodeNumber that is named after
 * the number, so the API server lets only one node make it. The Node owns it, so it goes with it.
 */
#pragma once

#include "pkg/common/node_identity.h"
#include "pkg/daemon/cluster/api/client.h"

struct node_number;

/*
 * identity has the node's name and what was stored. It is borrowed for the life of the process,
 * and changed() follows each change to it. A stored number stands until the API server denies it.
 */
struct node_number *node_number_start(struct loop *loop, struct api *api,
				      struct node_identity *identity,
				      void (*changed)(void *context), void *context);

/* Tells the UID of the Node, or NULL if there is no Node. Nothing is claimed without one. */
void node_number_set_node(struct node_number *claimant, const char *uid);

/* Withdraws the number until the API server has confirmed it. */
void node_number_doubt(struct node_number *claimant, const char *why);

/* While this is true, a write to the RdmaNode would hide the node's rank. */
bool node_number_is_enrolling(const struct node_number *claimant);

/* The number that this node held until another took it, or NODE_NUMBER_NONE. */
int node_number_lost(const struct node_number *claimant);
