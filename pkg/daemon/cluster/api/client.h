/*
 * Requests to the Kubernetes API server. They go out one at a time and in order, unless they are
 * independent. No call here waits for the network. Every callback runs later, on the loop's thread.
 *
 * An outage is no connection, no answer in time, or status 401, 429 or 5xx. The client logs it
 * once, fails the request with -EAGAIN, and pauses for a growing, random time or as Retry-After
 * says. Requests wait out the pause, so a caller may send again at once.
 */
#pragma once

#include "pkg/base/json.h"
#include "pkg/daemon/cluster/api/server.h"
#include "pkg/daemon/loop/loop.h"

#define API_DOMAIN "rdma.internal"
#define API_GROUP_VERSION API_DOMAIN "/v1alpha1"

/* The largest answer or event. etcd holds no object above 1.5 MiB. */
enum { API_MAX_BYTES = 2 * 1024 * 1024 };

/* How many independent requests can be under way, each on a connection of its own. */
enum { API_MAX_INDEPENDENT = 4 };

enum api_verb {
	API_GET,
	API_CREATE,
	API_UPDATE,
	API_DELETE,
	API_APPLY, /* server-side and forced, with API_DOMAIN as the field manager */
	API_MERGE_PATCH,
	API_STRATEGIC_PATCH,
};

struct api_request {
	enum api_verb verb;
	const char *path;   /* with any query: "/api/v1/nodes/node1/status" */
	const json_t *body; /* or NULL */
	bool metadata_only; /* the answer needs only the metadata of the object, or of each item */
	bool is_list;
	bool is_independent; /* it may overtake others, and holds none of them up */
};

/*
 * err.code is 0 for status 2xx, -EAGAIN in an outage, -EACCES for 403, -ENOENT for 404, -EEXIST for
 * 409 (the object exists, or has changed), -ESTALE for 410, and otherwise -EINVAL. The caller
 * reports all but -EAGAIN, and waits api_backoff() before it repeats a refused request.
 */
struct api_reply {
	struct error err;
	json_t *body; /* lent; an object if err.code is 0 */
};

typedef void api_done(void *context, const struct api_reply *reply);

struct api;

/* Connects only when there is a request. The client lasts as long as the process. */
struct api *api_open(struct loop *loop, const struct api_server *server);

/* A second client of the same server, with its own queue and pauses. It logs no outage. */
struct api *api_open_beside(const struct api *first);

/*
 * An eager client pauses for 2 s at most after a connection that reached no server, and so cost
 * none anything. A server that is slow, or refuses requests, gets the usual pauses.
 */
void api_set_eager(struct api *api, bool is_eager);

/* Copies the request. done is called exactly once, and may be NULL. */
void api_send(struct api *api, const struct api_request *request, api_done *done, void *context);

/* Whether a request would have to wait out a pause, during which its body could grow stale. */
bool api_is_paused(const struct api *api);

/* A string in an object's metadata, or NULL. */
static inline const char *api_metadata(const json_t *object, const char *key)
{
	return json_text_at(json_object_get(object, "metadata"), key);
}

/* The path with one more query parameter, whose value it escapes. The caller frees it. */
char *api_path_with(const char *path, const char *key, const char *value);

/* A random wait that grows with each call, to 30 s at most. Zero *state after a success. */
int64_t api_backoff(int64_t *state);

/* From 0 to limit - 1. */
int64_t api_random(int64_t limit);
