#include "pkg/daemon/cluster/api/watch.h"

#include <errno.h>

#include "pkg/base/clock.h"
#include "pkg/daemon/cluster/api/internal.h"
#include "pkg/daemon/cluster/api/list.h"
#include "pkg/daemon/cluster/api/mirror.h"

enum {
	PAGE_SIZE = 16,
	SHORTEST_S = 300, /* the server is asked to end a watch after one to two times this */
	GRACE_S = 30,
	SETTLED_MS = 60000, /* a watch that lasts this long has ended the back-off */
	SPREAD_MS = 5000,   /* a server that stops ends the watches of all nodes at once */
	STREAM_MAX_BYTES = 4 * API_MAX_BYTES,
};

struct api_watch {
	struct api *api;
	char *path;
	bool metadata_only;
	api_changed *changed; /* NULL once the watch is stopped */
	void *context;

	struct api_mirror mirror;
	bool needs_list;
	bool is_listing;
	struct api_mirror listed; /* replaces the mirror when the list is whole */
	struct error list_error;

	struct api_connection *connection;
	int64_t began_ms;
	int64_t ends_ms;
	struct timer next;
	int64_t backoff;
	struct trouble refused;
};

static void free_watch(struct api_watch *watch)
{
	api_connection_free(watch->connection);
	drop_timer(&watch->next);
	drop_api_mirror(&watch->mirror);
	drop_api_mirror(&watch->listed);
	free(watch->path);
	free(watch);
}

/* The callback may stop the watch, so nothing may follow this. */
static void announce(struct api_watch *watch)
{
	if (!watch->mirror.has_changed)
		return;
	watch->mirror.has_changed = false;

	scoped(json) json_t *objects = json_incref(watch->mirror.objects);

	watch->changed(watch->context, objects);
}

static void report(struct api_watch *watch, const struct error *err)
{
	if (err->code == -ESTALE)
		log_debug("listing %s again: %s", watch->path, err->text);
	else if (err->code != -EAGAIN)
		trouble_report(&watch->refused, LEVEL_WARNING,
			       "cannot watch %s, and will keep trying: %s", watch->path, err->text);
}

static void on_item(void *context, json_t *object)
{
	struct api_watch *watch = context;

	if (!watch->list_error.code)
		api_mirror_put(&watch->listed, object, &watch->list_error);
}

static void on_listed(void *context, const struct api_reply *reply)
{
	struct api_watch *watch = context;
	const char *version = api_metadata(reply->body, "resourceVersion");
	struct error err = reply->err.code ? reply->err : watch->list_error;

	watch->is_listing = false;
	if (!watch->changed) {
		free_watch(watch);
		return;
	}
	if (!err.code && str_empty(version))
		error_set(&err, -EINVAL, "the list has no resourceVersion");
	if (err.code) {
		drop_api_mirror(&watch->listed);
		report(watch, &err);
		timer_reset(&watch->next, err.code == -EAGAIN ? 0 : api_backoff(&watch->backoff));
		return;
	}
	drop_api_mirror(&watch->mirror);
	watch->mirror = (struct api_mirror){ .objects = take(watch->listed.objects),
					     .version = xstrdup(version),
					     .has_changed = true };
	watch->needs_list = false;
	timer_reset(&watch->next, 0);
	announce(watch);
}

static void list(struct api_watch *watch)
{
	watch->is_listing = true;
	watch->listed = (struct api_mirror){ .objects = must(json_object()) };
	watch->list_error = (struct error){ 0 };
	api_list(watch->api, &(struct api_list){ watch->path, PAGE_SIZE, watch->metadata_only,
						 on_item, on_listed, watch });
}

static void open_stream(struct api_watch *watch)
{
	int64_t seconds = SHORTEST_S + api_random(SHORTEST_S);
	scoped(mem) char *from =
		api_path_with(watch->path, "resourceVersion", watch->mirror.version);
	scoped(mem) char *path = xprintf("%s&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d",
					 from, (int)seconds);
	const struct api_message message = { .method = EVHTTP_REQ_GET,
					     .path = path,
					     .accept = api_accept(watch->metadata_only),
					     .timeout_ms = (seconds + GRACE_S) * 1000,
					     .max_bytes = STREAM_MAX_BYTES,
					     .is_stream = true };

	drop_text(&watch->mirror.line);
	watch->began_ms = clock_ms();
	watch->ends_ms = watch->began_ms + seconds * 1000;
	api_connection_send(watch->connection, &message);
}

static void go_on(void *context)
{
	struct api_watch *watch = context;

	if (api_is_paused(watch->api))
		timer_reset(&watch->next, api_pause_ms(watch->api));
	else if (watch->needs_list)
		list(watch);
	else
		open_stream(watch);
}

static int64_t wait_after_stream(struct api_watch *watch)
{
	int64_t now = clock_ms();

	if (now - watch->began_ms < SETTLED_MS)
		return api_backoff(&watch->backoff);
	watch->backoff = 0;
	return now >= watch->ends_ms ? 0 : api_random(SPREAD_MS);
}

static void on_stream(void *context, const struct api_answer *answer)
{
	struct api_watch *watch = context;
	struct error err = { 0 };

	/* A stream that breaks off is no outage yet: the next attempt tells. */
	if (answer->status != HTTP_OK || !answer->is_last)
		api_judge(watch->api, answer, &err);
	if (answer->status == HTTP_OK &&
	    api_mirror_feed(&watch->mirror, answer->body.bytes, answer->body.len, &err) < 0)
		api_connection_abort(watch->connection);
	if (!err.code && answer->body.len)
		trouble_end(&watch->refused, "watching %s again", watch->path);

	if (err.code == -EAGAIN) {
		timer_reset(&watch->next, 0);
	} else if (err.code || answer->is_last) {
		watch->needs_list = err.code || answer->err.code == -EFBIG;
		if (err.code)
			report(watch, &err);
		timer_reset(&watch->next, wait_after_stream(watch));
	}
	announce(watch);
}

struct api_watch *api_watch_start(struct api *api, const char *path, bool metadata_only,
				  api_changed *changed, void *context)
{
	struct api_watch *watch = xcalloc(1, sizeof(*watch));

	*watch = (struct api_watch){ api,     xstrdup(path), metadata_only,
				     changed, context,       .needs_list = true };
	watch->connection = api_connection_new(api_dialer(api), on_stream, watch);
	timer_init(&watch->next, api_dialer(api)->loop, go_on, watch);
	timer_reset(&watch->next, 0);
	return watch;
}

void api_watch_stop(struct api_watch *watch)
{
	if (watch && watch->is_listing)
		watch->changed = NULL;
	else if (watch)
		free_watch(watch);
}
