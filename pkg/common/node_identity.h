/* <state-dir>/node.json: who this node is in the cluster. The daemon writes it for the CNI. */
#pragma once

#include "pkg/base/error.h"

#define NODE_IDENTITY_FILE "node.json"

enum { NODE_NUMBER_NONE = -1, NODE_NUMBER_MAX = 999999, NODE_NAME_MAX = 253 };

struct node_identity {
	char name[NODE_NAME_MAX + 1];
	int number; /* from 0; NODE_NUMBER_NONE unless the node holds one */

	/* For the daemon alone. */
	char uid[64];    /* of the Node for which the number was claimed */
	int last_number; /* while it holds none: the one to ask for first, or NODE_NUMBER_NONE */
};

/* A missing file gives -ENOENT, and a damaged one -EINVAL. *out then has no name and no number. */
int node_identity_read(const char *state_dir, struct node_identity *out, struct error *err);

/* Waits for the disk, unless the file says the same already. */
int node_identity_write(const char *state_dir, const struct node_identity *identity,
			struct error *err);
