/*
 * Makes the API server show a status: in the RdmaNode, in the Node's labels and condition, and as
 * events. It compares with what the server has, so it writes nothing that is there already.
 */
#pragma once

#include "pkg/daemon/cluster/api/client.h"

/* The least time from one write of an object to its next. */
enum { WRITE_GAP_MS = 5000 };

struct writer;

/* Starts to watch the RdmaNode. Borrows the name, and lives until the process ends. */
struct writer *writer_start(struct api *api, const char *node_name);

/* False until the server has said whether there is an RdmaNode. */
bool writer_has_looked(const struct writer *writer);

/* The last status that was set, or before that the one on the server, or NULL. It is lent. */
const json_t *writer_status(const struct writer *writer);

/* Holds a reference to the status, and queues events for what is new in it. */
void writer_set_status(struct writer *writer, json_t *status);

/* Sends what is due. To be called once a second, with the Node or NULL while there is none. */
void writer_poll(struct writer *writer, const json_t *node);
