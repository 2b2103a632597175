/* What a watch, which has its own connection, shares with the client. */
#pragma once

#include "pkg/daemon/cluster/api/client.h"
#include "pkg/daemon/cluster/api/connection.h"

struct api_dialer *api_dialer(struct api *api);

/* How long the client still waits after an outage; 0 if it does not. */
int64_t api_pause_ms(const struct api *api);

/* Turns an answer into a reply's error, and begins or ends an outage. */
int api_judge(struct api *api, const struct api_answer *answer, struct error *err);

/* The Accept header for an object, or for the object of a watch's event. */
const char *api_accept(bool metadata_only);
