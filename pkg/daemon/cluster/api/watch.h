/* A copy of some of the API server's objects that follows their changes. */
#pragma once

#include "pkg/daemon/cluster/api/client.h"

/*
 * objects maps names to objects, and is lent until the next call. It comes after each list and
 * each change, and never before the first list has succeeded.
 */
typedef void api_changed(void *context, const json_t *objects);

struct api_watch;

/*
 * path names a collection, with any selectors: "/api/v1/nodes?fieldSelector=metadata.name%3Dnode1".
 * The watch has a connection of its own. It reports its failures, and recovers from them, itself.
 */
struct api_watch *api_watch_start(struct api *api, const char *path, bool metadata_only,
				  api_changed *changed, void *context);

/* Frees the watch. It may be called from the watch's callback, and with NULL. */
void api_watch_stop(struct api_watch *watch);
