#include "pkg/daemon/cluster/api/client.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "pkg/base/backoff.h"
#include "pkg/base/clock.h"
#include "pkg/daemon/cluster/api/internal.h"

enum {
	/* The server gives up after 60 s. To ask again sooner would only add to its load. */
	TIMEOUT_MS = 65000,
	FIRST_WAIT_MS = 1000,
	LONGEST_WAIT_MS = 30000,
	LONGEST_RETRY_AFTER_S = 300,
};

#define JSON "application/json"
#define METADATA_AS(kind) JSON ";as=" kind ";g=meta.k8s.io;v=v1," JSON

static const struct verb {
	enum evhttp_cmd_type method;
	const char *content_type;
} verbs[] = {
	[API_GET] = { EVHTTP_REQ_GET, JSON },
	[API_CREATE] = { EVHTTP_REQ_POST, JSON },
	[API_UPDATE] = { EVHTTP_REQ_PUT, JSON },
	[API_DELETE] = { EVHTTP_REQ_DELETE, JSON },
	[API_APPLY] = { EVHTTP_REQ_PATCH, "application/apply-patch+yaml" },
	[API_MERGE_PATCH] = { EVHTTP_REQ_PATCH, "application/merge-patch+json" },
	[API_STRATEGIC_PATCH] = { EVHTTP_REQ_PATCH, "application/strategic-merge-patch+json" },
};

struct call {
	STAILQ_ENTRY(call) queue;
	const struct verb *verb;
	const char *accept;
	char *path;
	struct text body;
	api_done *done;
	void *context;
};

STAILQ_HEAD(calls, call);

/* A connection, and the queue that it serves. */
struct lane {
	struct api *api;
	struct calls *waiting;
	struct api_connection *connection;
	struct call *current;
};

struct api {
	struct api_dialer dialer;
	struct calls ordered;
	struct calls independent;
	struct lane lanes[1 + API_MAX_INDEPENDENT];
	struct timer next;

	bool is_eager;
	bool is_quiet;
	struct trouble outage;
	int outage_cause; /* the errno or the status that was logged */
	int64_t backoff;
	int64_t paused_until;
};

int64_t api_random(int64_t limit)
{
	return arc4random_uniform((uint32_t)limit);
}

int64_t api_backoff(int64_t *state)
{
	*state = backoff_next(*state, FIRST_WAIT_MS, LONGEST_WAIT_MS);
	return *state / 4 + api_random(*state * 3 / 4);
}

char *api_path_with(const char *path, const char *key, const char *value)
{
	scoped(mem) char *escaped = must(evhttp_uriencode(value, -1, false));

	return xprintf("%s%c%s=%s", path, strchr(path, '?') ? '&' : '?', key, escaped);
}

const char *api_accept(bool metadata_only)
{
	return metadata_only ? METADATA_AS("PartialObjectMetadata") : JSON;
}

struct api_dialer *api_dialer(struct api *api)
{
	return &api->dialer;
}

int64_t api_pause_ms(const struct api *api)
{
	int64_t left = api->paused_until - clock_ms();

	return left > 0 ? left : 0;
}

bool api_is_paused(const struct api *api)
{
	return api_pause_ms(api) > 0;
}

static int code_of(int status)
{
	switch (status) {
	case 401: /* the kubelet may be about to renew the token */
	case 429:
		return -EAGAIN;
	case 403:
		return -EACCES;
	case 404:
		return -ENOENT;
	case 409:
		return -EEXIST;
	case 410:
		return -ESTALE;
	default:
		return status >= 500 ? -EAGAIN : status / 100 == 2 ? 0 : -EINVAL;
	}
}

static void describe_refusal(const struct api_answer *answer, struct error *err)
{
	const char *text = text_str(&answer->body);
	scoped(json) json_t *status = json_loadb(text, answer->body.len, 0, NULL);
	const char *message = str_or(json_text_at(status, "message"), text);

	error_set(err, code_of(answer->status), "status %d: %.*s", answer->status,
		  (int)strcspn(message, "\n"), message);
}

static bool reached_no_server(int cause)
{
	return cause == -ECONNREFUSED || cause == -ENOTCONN || cause == -ENETUNREACH ||
	       cause == -EHOSTUNREACH;
}

static void pause_for_outage(struct api *api, const struct api_answer *answer, const char *why)
{
	const struct api_server *server = &api->dialer.server;
	int cause = answer->err.code ? answer->err.code : answer->status;
	int asked_s = answer->retry_after_s < LONGEST_RETRY_AFTER_S ? answer->retry_after_s
								    : LONGEST_RETRY_AFTER_S;

	/* The words of one cause may differ from request to request. */
	if (!api->is_quiet && (!api->outage.active || cause != api->outage_cause))
		trouble_report(&api->outage, LEVEL_WARNING,
			       "cannot use the API server at %s port %d, and will keep trying: %s",
			       server->host, server->port, why);
	api->outage_cause = cause;
	if (api->is_eager && reached_no_server(cause))
		api->backoff = MIN(api->backoff, FIRST_WAIT_MS);
	/* Connections that fail together count once. */
	if (api_pause_ms(api) <= asked_s * 1000L)
		api->paused_until = clock_ms() + asked_s * 1000L + api_backoff(&api->backoff);
}

int api_judge(struct api *api, const struct api_answer *answer, struct error *err)
{
	*err = (struct error){ 0 };
	if (answer->err.code == -EFBIG)
		return error_set(err, -EINVAL, "%s", answer->err.text);
	if (answer->err.code)
		error_set(err, -EAGAIN, "%s", answer->err.text);
	else if (code_of(answer->status))
		describe_refusal(answer, err);
	if (err->code == -EAGAIN) {
		pause_for_outage(api, answer, err->text);
	} else if (!api_is_paused(api)) {
		api->backoff = 0;
		trouble_end(&api->outage, "the API server answers again");
	}
	return err->code;
}

static void send_first(struct lane *lane)
{
	struct call *call = lane->current = STAILQ_FIRST(lane->waiting);

	STAILQ_REMOVE_HEAD(lane->waiting, queue);

	const struct api_message message = {
		.method = call->verb->method,
		.path = call->path,
		.accept = call->accept,
		.content_type = call->body.len ? call->verb->content_type : NULL,
		.body = &call->body,
		.timeout_ms = TIMEOUT_MS,
		.max_bytes = API_MAX_BYTES,
	};

	api_connection_send(lane->connection, &message);
}

static void send_next(void *context)
{
	struct api *api = context;

	for (struct lane *lane = api->lanes; lane < api->lanes + ARRAY_SIZE(api->lanes); lane++) {
		if (lane->current || STAILQ_EMPTY(lane->waiting))
			continue;
		if (api_is_paused(api))
			timer_reset(&api->next, api_pause_ms(api));
		else
			send_first(lane);
	}
}

static void on_answer(void *context, const struct api_answer *answer)
{
	struct lane *lane = context;
	struct api *api = lane->api;
	scoped(mem) struct call *call = take(lane->current);
	scoped(json) json_t *body = NULL;
	struct api_reply reply = { 0 };

	if (api_judge(api, answer, &reply.err) == 0) {
		reply.body = body = json_loadb(text_str(&answer->body), answer->body.len, 0, NULL);
		if (!json_is_object(body))
			error_set(&reply.err, -EINVAL, "its answer is not a JSON object");
	}
	log_debug("API server: %s: %s", call->path, reply.err.code ? reply.err.text : "done");
	free(call->path);
	drop_text(&call->body);
	timer_reset(&api->next, 0);
	if (call->done)
		call->done(call->context, &reply);
}

struct api *api_open(struct loop *loop, const struct api_server *server)
{
	struct api *api = xcalloc(1, sizeof(*api));

	api->dialer = (struct api_dialer){ .loop = loop, .server = *server };
	STAILQ_INIT(&api->ordered);
	STAILQ_INIT(&api->independent);
	for (size_t i = 0; i < ARRAY_SIZE(api->lanes); i++) {
		struct lane *lane = &api->lanes[i];

		lane->api = api;
		lane->waiting = i ? &api->independent : &api->ordered;
		lane->connection = api_connection_new(&api->dialer, on_answer, lane);
	}
	timer_init(&api->next, loop, send_next, api);
	return api;
}

struct api *api_open_beside(const struct api *first)
{
	struct api *api = api_open(first->dialer.loop, &first->dialer.server);

	api->is_quiet = true;
	return api;
}

void api_set_eager(struct api *api, bool is_eager)
{
	api->is_eager = is_eager;
}

static char *path_of(const struct api_request *request)
{
	if (request->verb != API_APPLY)
		return xstrdup(request->path);

	scoped(mem) char *forced = api_path_with(request->path, "force", "true");

	return api_path_with(forced, "fieldManager", API_DOMAIN);
}

void api_send(struct api *api, const struct api_request *request, api_done *done, void *context)
{
	struct calls *waiting = request->is_independent ? &api->independent : &api->ordered;
	struct call *call = xcalloc(1, sizeof(*call));

	*call = (struct call){ .verb = &verbs[request->verb],
			       .accept = api_accept(request->metadata_only),
			       .path = path_of(request),
			       .done = done,
			       .context = context };
	if (request->metadata_only && request->is_list)
		call->accept = METADATA_AS("PartialObjectMetadataList");
	if (request->body)
		json_render(request->body, JSON_COMPACT, &call->body);
	STAILQ_INSERT_TAIL(waiting, call, queue);
	timer_arm_if_idle(&api->next, 0);
}
