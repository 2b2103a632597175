#include "pkg/daemon/cluster/writer.h"

#include <errno.h>
#include <sys/param.h>

#include "pkg/base/clock.h"
#include "pkg/daemon/cluster/api/watch.h"
#include "pkg/daemon/cluster/event_log.h"
#include "pkg/daemon/cluster/node_patch.h"
#include "pkg/daemon/cluster/status.h"

#define RDMA_NODES "/apis/" API_GROUP_VERSION "/rdmanodes"

/* One of the two objects that follow the status. */
struct target {
	const char *what;
	bool busy;
	int64_t due_ms;
	int64_t backoff;
	struct trouble trouble;

	/*
	 * Nothing is compared, or written, until the status or this version of the object changes.
	 * That holds too where the server has stored other than it was sent.
	 */
	uint64_t settled_revision;
	char *settled_version;
};

struct writer {
	struct api *api;
	const char *name;
	json_t *status;
	uint64_t revision; /* counts the changes of the status */

	bool has_looked;
	json_t *object;   /* the RdmaNode as the server has it, or NULL */
	bool watch_spoke; /* since the last write of it was sent */
	struct target rdma_node;
	struct target node;
	json_t *patch;         /* the last one of the Node, unless it failed */
	char *patched_version; /* of the Node that the watch showed then */

	/* A server that is slow with events, or limits them, must not hold up the labels. */
	struct api *event_api;
	struct event_log events;
	struct trouble events_refused;
};

static void set_object(struct writer *writer, json_t *object)
{
	json_incref(object);
	json_decref(writer->object);
	writer->object = object;
}

static void on_watch(void *context, const json_t *objects)
{
	struct writer *writer = context;

	set_object(writer, json_object_get(objects, writer->name));
	writer->has_looked = writer->watch_spoke = true;
}

static void settle(struct target *target, uint64_t revision, const char *version)
{
	free(target->settled_version);
	target->settled_version = xstrdup(version);
	target->settled_revision = revision;
}

static bool needs_look(const struct writer *writer, const struct target *target,
		       const char *version)
{
	return !target->busy && clock_ms() >= target->due_ms &&
	       (target->settled_revision != writer->revision ||
		!str_eq(target->settled_version, version));
}

static void finish_write(struct target *target, const struct error *err)
{
	int64_t wait_ms = 0;

	if (!err->code) {
		target->backoff = 0;
		trouble_end(&target->trouble, "%s can be written again", target->what);
	} else {
		target->settled_revision = 0;
		wait_ms = api_backoff(&target->backoff);
	}
	/* The client reports outages, and after a conflict the watch brings the newer object. */
	if (err->code && err->code != -EAGAIN && err->code != -EEXIST)
		trouble_report(&target->trouble, LEVEL_WARNING, "cannot write %s: %s", target->what,
			       err->text);
	target->busy = false;
	target->due_ms = clock_ms() + MAX(wait_ms, WRITE_GAP_MS);
}

static void finish_rdma_node(void *context, const struct api_reply *reply)
{
	struct writer *writer = context;
	struct target *target = &writer->rdma_node;

	finish_write(target, &reply->err);
	if (reply->err.code)
		return;
	settle(target, target->settled_revision, api_metadata(reply->body, "resourceVersion"));
	/* A watch that is being reconnected must not hold up the next write. */
	if (!writer->watch_spoke)
		set_object(writer, reply->body);
}

static bool is_owned_by(const json_t *object, const char *uid)
{
	const json_t *owners =
		json_object_get(json_object_get(object, "metadata"), "ownerReferences");

	return json_array_size(owners) == 1 &&
	       str_eq(json_text_at(json_array_get(owners, 0), "uid"), uid);
}

/* Others' labels and annotations stay. The server keeps managedFields when they are left out. */
static json_t *new_rdma_node(const struct writer *writer, const char *node_uid, json_t *status)
{
	json_t *old = json_object_get(writer->object, "metadata");
	json_t *metadata = must(json_is_object(old) ? json_copy(old) : json_object());

	json_object_del(metadata, "managedFields");
	json_put_text(metadata, "name", writer->name);
	json_object_set_new(metadata, "ownerReferences",
			    must(json_pack("[{ss ss ss ss}]", "apiVersion", "v1", "kind", "Node",
					   "name", writer->name, "uid", node_uid)));
	return must(json_pack("{ss ss so sO}", "apiVersion", API_GROUP_VERSION, "kind", "RdmaNode",
			      "metadata", metadata, "status", status));
}

static void sync_rdma_node(struct writer *writer, const char *node_uid)
{
	struct target *target = &writer->rdma_node;
	const char *version = api_metadata(writer->object, "resourceVersion");
	const bool owned = is_owned_by(writer->object, node_uid);

	if (!owned)
		target->settled_revision = 0;
	if (!writer->has_looked || !needs_look(writer, target, version))
		return;

	scoped(json) json_t *status = status_bounded(writer->status);

	settle(target, writer->revision, version);
	if (owned && json_equal(status, json_object_get(writer->object, "status")))
		return;

	scoped(json) json_t *body = new_rdma_node(writer, node_uid, status);
	scoped(mem) char *path = xprintf(RDMA_NODES "/%s", writer->name);
	const struct api_request request = { .verb = writer->object ? API_UPDATE : API_CREATE,
					     .path = writer->object ? path : RDMA_NODES,
					     .body = body };

	target->busy = true;
	writer->watch_spoke = false;
	api_send(writer->api, &request, finish_rdma_node, writer);
}

static void finish_node(void *context, const struct api_reply *reply)
{
	struct writer *writer = context;

	finish_write(&writer->node, &reply->err);
	if (reply->err.code)
		json_decref(take(writer->patch));
}

static void sync_node(struct writer *writer, const json_t *node)
{
	const char *version = api_metadata(node, "resourceVersion");

	if (!needs_look(writer, &writer->node, version))
		return;

	/* Until the watch shows the last patch, the patch tells better what the Node has. */
	const bool is_behind = writer->patch && str_eq(version, writer->patched_version);
	json_t *patch = node_patch(is_behind ? writer->patch : node, writer->status);
	scoped(mem) char *path = xprintf("/api/v1/nodes/%s/status", writer->name);

	settle(&writer->node, writer->revision, version);
	if (!patch)
		return;
	json_decref(writer->patch);
	writer->patch = patch;
	free(writer->patched_version);
	writer->patched_version = xstrdup(version);
	writer->node.busy = true;
	api_send(writer->api,
		 &(struct api_request){ .verb = API_STRATEGIC_PATCH,
					.path = path,
					.body = patch,
					.metadata_only = true },
		 finish_node, writer);
}

static void send_event(struct writer *writer);

static void finish_event(void *context, const struct api_reply *reply)
{
	struct writer *writer = context;
	const bool is_lost = !event_log_finish(&writer->events, reply->err.code, clock_ms());
	/* An outage of the whole server is the client's to report. */
	const bool is_held_up = reply->err.code == -EAGAIN && !api_is_paused(writer->api);

	/* Each refusal names another event, so only the first of a run is logged. */
	if ((is_lost || is_held_up) && !writer->events_refused.active)
		trouble_report(&writer->events_refused, LEVEL_WARNING, "%s: %s",
			       is_lost ? "an event is lost" : "events are held up",
			       reply->err.text);
	else if (!reply->err.code)
		trouble_end(&writer->events_refused, "events are accepted again");
	send_event(writer);
}

static void send_event(struct writer *writer)
{
	struct api_request request;

	if (!api_is_paused(writer->api) && !api_is_paused(writer->event_api) &&
	    event_log_next(&writer->events, clock_ms(), &request))
		api_send(writer->event_api, &request, finish_event, writer);
}

void writer_poll(struct writer *writer, const json_t *node)
{
	if (!api_metadata(node, "uid") || !writer->status || api_is_paused(writer->api))
		return;
	sync_node(writer, node);
	sync_rdma_node(writer, api_metadata(node, "uid"));
	send_event(writer);
}

void writer_set_status(struct writer *writer, json_t *status)
{
	scoped(arena) struct arena arena = { 0 };

	if (json_equal(status, writer->status))
		return;

	const struct news_list list = news_between(writer_status(writer), status, &arena);

	for_each(news, list.items, list.count)
		event_log_add(&writer->events, news, clock_ms());
	json_decref(writer->status);
	writer->status = json_incref(status);
	writer->revision++;
}

const json_t *writer_status(const struct writer *writer)
{
	return writer->status ? writer->status : json_object_get(writer->object, "status");
}

bool writer_has_looked(const struct writer *writer)
{
	return writer->has_looked;
}

struct writer *writer_start(struct api *api, const char *node_name)
{
	struct writer *writer = xcalloc(1, sizeof(*writer));
	scoped(mem) char *path =
		xprintf(RDMA_NODES "?fieldSelector=metadata.name%%3D%s", node_name);

	*writer = (struct writer){
		.api = api,
		.name = node_name,
		.rdma_node.what = "the RdmaNode",
		.node.what = "the Node's labels and condition",
		.event_api = api_open_beside(api),
		.events.node = node_name,
	};
	api_watch_start(api, path, false, on_watch, writer);
	return writer;
}
