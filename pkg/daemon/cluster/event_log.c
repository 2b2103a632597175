#include "pkg/daemon/cluster/event_log.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "pkg/base/backoff.h"
#include "pkg/base/clock.h"
#include "pkg/base/hash.h"
#include "pkg/daemon/cluster/fields.h"

#define COMPONENT "rdma-device-plugin"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-."

/* After this long without a repeat, the next one is sent at once. */
enum { CALM_MS = 600000, OBJECT_NAME_MAX = 200 };

struct logged_event {
	uint64_t serial;
	uint64_t key; /* a hash of its object, reason and message */
	json_t *body;
	json_t *patch;
	char *collection;
	char *path;
	bool exists; /* on the API server */
	long long sent_count;
	int setbacks; /* outages since it was last sent */
	int64_t seen_ms;
	int64_t hold_ms;
	int64_t due_ms;
};

static long long count_of(const struct logged_event *event)
{
	return json_int_at(event->body, "count", 0);
}

static bool is_waiting(const struct logged_event *event)
{
	return event->sent_count < count_of(event);
}

static void forget(struct event_log *log, size_t index)
{
	struct logged_event *event = &log->events[index];

	json_decref(event->body);
	json_decref(event->patch);
	free(event->collection);
	free(event->path);
	memmove(event, event + 1, (--log->count - index) * sizeof(*event));
}

void drop_event_log(struct event_log *log)
{
	while (log->count)
		forget(log, log->count - 1);
	free(take(log->events));
}

static void make_room(struct event_log *log)
{
	size_t index = 0;

	while (index < log->count && is_waiting(&log->events[index]))
		index++;
	forget(log, index < log->count ? index : 0);
}

/* Names go into a URL's path, and those in the CNI's journal came from its caller. */
static bool is_name(const char *text)
{
	return *text && *text != '.' && !text[strspn(text, NAME_LETTERS)];
}

static const char *event_name(const char *object, uint64_t serial, struct arena *arena)
{
	int len = (int)strnlen(object, OBJECT_NAME_MAX);

	while (len > 1 && strchr("-.", object[len - 1]))
		len--;
	return arena_printf(arena, "%.*s.%" PRIx64, len, object, serial);
}

/* The kubelet gives its node's name for the UID too, and "kubectl describe node" looks for that. */
static json_t *involved_object(const struct news *news, const char *namespace, const char *name)
{
	json_t *object = must(json_pack("{ss ss ss}", "apiVersion", "v1", "kind",
					news->pod ? "Pod" : "Node", "name", name));

	json_put_text(object, "namespace", news->pod ? namespace : NULL);
	json_put_text(object, "uid", news->pod ? news->pod_uid : name);
	return object;
}

/* NULL if the object's name is not one that Kubernetes gives. */
static struct logged_event *add_event(struct event_log *log, const struct news *news, uint64_t key)
{
	scoped(arena) struct arena arena = { 0 };
	char *rest = news->pod ? arena_strdup(&arena, news->pod)
			       : arena_printf(&arena, "default/%s", log->node);
	const char *namespace = strsep(&rest, "/"), *object = str_or(rest, "");

	if (!is_name(namespace) || !is_name(object))
		return NULL;
	if (log->count == EVENT_LOG_MAX)
		make_room(log);
	/* The time keeps names apart from those of an earlier run. */
	log->last_serial = MAX(log->last_serial + 1, (uint64_t)clock_read_ns(CLOCK_REALTIME));

	const char *name = event_name(object, log->last_serial, &arena);
	json_t *body =
		must(json_pack("{ss ss s{ss ss} so ss s{ss ss} ss ss}", "apiVersion", "v1", "kind",
			       "Event", "metadata", "name", name, "namespace", namespace,
			       "involvedObject", involved_object(news, namespace, object), "type",
			       news->warning ? "Warning" : "Normal", "source", "component",
			       COMPONENT, "host", log->node, "reportingComponent",
			       API_DOMAIN "/" COMPONENT, "reportingInstance", log->node));

	json_put_text(body, "reason", news->reason);
	json_put_brief(body, "message", news->message);
	json_put_now(body, "firstTimestamp");
	log->events = xrealloc(log->events, log->count + 1, sizeof(*log->events));
	log->events[log->count] = (struct logged_event){
		.serial = log->last_serial,
		.key = key,
		.body = body,
		.collection = xprintf("/api/v1/namespaces/%s/events", namespace),
		.path = xprintf("/api/v1/namespaces/%s/events/%s", namespace, name),
	};
	return &log->events[log->count++];
}

void event_log_add(struct event_log *log, const struct news *news, int64_t now_ms)
{
	const uint64_t key = hash_text(
		hash_text(hash_text(HASH_START, news->pod_uid), news->reason), news->message);
	struct logged_event *event = NULL;

	for_each(other, log->events, log->count) {
		if (other->key == key)
			event = other;
	}
	if (!event)
		event = add_event(log, news, key);
	if (!event)
		return;
	if (now_ms - event->seen_ms > CALM_MS)
		event->hold_ms = 0;
	event->seen_ms = now_ms;
	json_put_int(event->body, "count", count_of(event) + 1);
	json_put_now(event->body, "lastTimestamp");
}

static struct api_request request_for(struct logged_event *event)
{
	if (!event->exists)
		return (struct api_request){ .verb = API_CREATE,
					     .path = event->collection,
					     .body = event->body,
					     .metadata_only = true };
	json_decref(event->patch);
	event->patch = must(json_pack("{sI ss}", "count", (json_int_t)count_of(event),
				      "lastTimestamp", json_text_at(event->body, "lastTimestamp")));
	return (struct api_request){ .verb = API_MERGE_PATCH,
				     .path = event->path,
				     .body = event->patch,
				     .metadata_only = true };
}

/* One that keeps failing, as behind a broken webhook of its namespace, lets the others pass. */
static struct logged_event *first_due(const struct event_log *log, int64_t now_ms)
{
	struct logged_event *first = NULL;

	for_each(event, log->events, log->count) {
		if (now_ms >= event->due_ms && is_waiting(event) &&
		    (!first || event->setbacks < first->setbacks))
			first = event;
	}
	return first;
}

bool event_log_next(struct event_log *log, int64_t now_ms, struct api_request *out)
{
	if (log->sending ||
	    log->paced_until_ms - now_ms >= (int64_t)EVENT_BURST * EVENT_INTERVAL_MS)
		return false;

	struct logged_event *event = first_due(log, now_ms);

	if (!event)
		return false;
	log->paced_until_ms = MAX(log->paced_until_ms, now_ms) + EVENT_INTERVAL_MS;
	log->sending = event->serial;
	log->sending_count = count_of(event);
	*out = request_for(event);
	return true;
}

bool event_log_finish(struct event_log *log, int code, int64_t now_ms)
{
	struct logged_event *event = NULL;

	for_each(other, log->events, log->count) {
		if (other->serial == log->sending)
			event = other;
	}
	log->sending = 0;
	if (!event)
		return true;
	if (code == -EAGAIN) {
		event->setbacks++;
		return true;
	}
	event->setbacks = 0;

	/* An event expires on the server, and one whose answer was lost may be there. */
	if (code == (event->exists ? -ENOENT : -EEXIST)) {
		event->exists = !event->exists;
		return true;
	}
	event->exists |= !code;
	event->sent_count = log->sending_count;
	event->hold_ms = backoff_next(event->hold_ms, EVENT_HOLD_FIRST_MS, EVENT_HOLD_LONGEST_MS);
	event->due_ms = now_ms + event->hold_ms;
	return !code;
}
