/*
 * A Prepare goes in rounds. Each reads and records the claims that are not settled, asks the
 * kubelet which containers use them, and writes what those get. The kubelet would wait a minute
 * before it tried again, so what may soon pass is left to another round.
 */
#include "pkg/daemon/claim_prepare.h"

#include <errno.h>

#include "dra.pb-c.h"
#include "pkg/base/backoff.h"
#include "pkg/base/clock.h"
#include "pkg/daemon/claim_admit.h"
#include "pkg/daemon/claim_gpus.h"
#include "pkg/daemon/claim_upkeep.h"
#include "pkg/daemon/cluster_link.h"
#include "pkg/daemon/container/cdi.h"
#include "pkg/daemon/kubelet/messages.h"
#include "pkg/daemon/kubelet/podresources.h"
#include "pkg/daemon/memlock.h"
#include "pkg/daemon/persist.h"
#include "pkg/daemon/publish.h"

/* The kubelet allows the call 45 s. */
enum {
	FIRST_PAUSE_MS = 100,
	LONGEST_PAUSE_MS = 1000,
	LAST_ROUND_MS = 15000,
	DEADLINE_MS = 35000,
	KUBELET_PATIENCE_MS = 4000,
};

struct claim_prepare {
	json_t *asked; /* a key for the UID of each claim between its Prepare and its Unprepare */
};

struct item {
	struct claim_owner names;
	json_t *object;
	struct resource_claim claim;
	bool admitted;
	bool settled;
	struct error err;
};

/* It waits for one thing at a time, and is freed when that comes even if it is too late. */
struct job {
	struct daemon *daemon;
	struct rpc_call *call; /* NULL once it has been answered */
	Dra__Request *request;
	struct arena arena;
	struct item *items;
	size_t count;
	size_t next; /* the item that this round is at */
	int64_t began_ms;
	int64_t pause_ms;
	struct timer pause;
	struct timer deadline;
};

static Dra__Device *describe_device(struct job *job, const struct item *item,
				    const struct claimed_device *device)
{
	struct arena *arena = &job->arena;
	const struct allocation *row = claim_row_with(job->daemon, item->names.uid, device);
	Dra__Device *out = message_new(arena, &dra__device__descriptor);

	out->pool_name = (char *)device->pool;
	out->device_name = (char *)device->device;
	*arena_push(arena, out->request_names, out->n_request_names) =
		(char *)resource_claim_main_request(device->request, arena);
	if (row)
		*arena_push(arena, out->cdi_device_ids, out->n_cdi_device_ids) =
			(char *)cdi_slots_name(row->cdi_name, arena);
	return out;
}

static Dra__Prepared *describe_item(struct job *job, struct item *item)
{
	Dra__Prepared *result = message_new(&job->arena, &dra__prepared__descriptor);

	if (!item->settled && !item->err.code)
		error_set(&item->err, -ETIMEDOUT, "the API server has not shown it within %d s",
			  DEADLINE_MS / 1000);
	for (size_t i = 0; !item->err.code && i < item->claim.device_count; i++) {
		const struct claimed_device *device = &item->claim.devices[i];
		Dra__Device *described = describe_device(job, item, device);

		if (!device->admin_access && !described->n_cdi_device_ids)
			error_set(&item->err, -ESTALE, "it was unprepared meanwhile");
		*arena_push(&job->arena, result->devices, result->n_devices) = described;
	}
	if (item->err.code) {
		/* The kubelet drops a whole answer that has a string which is not UTF-8. */
		str_repair_utf8(item->err.text);
		log_warning("cannot prepare claim %s/%s: %s", item->names.namespace,
			    item->names.name, item->err.text);
		result->error = item->err.text;
		result->n_devices = 0;
	}
	return result;
}

static void answer(void *context)
{
	struct job *job = context;
	Dra__PrepareResponse response = DRA__PREPARE_RESPONSE__INIT;

	if (!job->call)
		return;
	for_each(item, job->items, job->count) {
		Dra__PreparedEntry *entry =
			message_new(&job->arena, &dra__prepared_entry__descriptor);

		entry->uid = (char *)item->names.uid;
		entry->result = describe_item(job, item);
		*arena_push(&job->arena, response.claims, response.n_claims) = entry;
	}
	rpc_reply(take(job->call), &response.base);
}

static void finish(void *context)
{
	scoped(mem) struct job *job = context;

	answer(job);
	for_each(item, job->items, job->count)
		json_decref(item->object);
	drop_timer(&job->pause);
	drop_timer(&job->deadline);
	drop_message(&job->request);
	drop_arena(&job->arena);
}

static void judge(struct item *item)
{
	const int code = item->err.code;

	item->settled = code != -EAGAIN && code != -EBUSY && code != -ENODEV;
}

static bool wants_memlock(const struct job *job)
{
	for_each(item, job->items, job->count) {
		for (size_t i = 0; !item->err.code && i < item->claim.device_count; i++) {
			const struct allocation *row = claim_row_with(job->daemon, item->names.uid,
								      &item->claim.devices[i]);
			const struct pool *pool =
				row ? pools_find(&job->daemon->view->pools, row->resource) : NULL;

			if (pool && pool->config->memlock)
				return true;
		}
	}
	return false;
}

/* The report has named the claims' containers, and let go of the functions that are back. */
static void end_round(void *context, const struct assignments *report)
{
	struct job *job = context;
	bool all_settled = true;

	(void)report;
	for_each(item, job->items, job->count) {
		/* Even a settled claim is described again, as another may share its container. */
		if (item->admitted && job->call) {
			item->err = (struct error){ 0 };
			claim_describe(job->daemon, item->names.uid, &item->err);
			judge(item);
		}
		all_settled &= item->settled;
	}
	if (job->call && !all_settled && clock_ms() < job->began_ms + LAST_ROUND_MS) {
		job->pause_ms = backoff_next(job->pause_ms, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
		timer_reset(&job->pause, job->pause_ms);
	} else if (wants_memlock(job)) {
		memlock_await(job->daemon, finish, job);
	} else {
		finish(job);
	}
}

static void on_claim(void *context, const struct api_reply *reply);

static void take_next_item(struct job *job)
{
	while (job->next < job->count &&
	       (job->items[job->next].settled || job->items[job->next].admitted))
		job->next++;
	if (!job->call) {
		finish(job);
	} else if (job->next == job->count) {
		podresources_request(job->daemon->podresources, KUBELET_PATIENCE_MS, end_round,
				     job);
	} else {
		scoped(mem) char *path = resource_claim_path(&job->items[job->next].names);

		api_send(cluster_link_reader(job->daemon),
			 &(const struct api_request){ .path = path }, on_claim, job);
	}
}

static void leave_item(struct job *job)
{
	struct item *item = &job->items[job->next++];

	if (!item->admitted)
		judge(item);
	take_next_item(job);
}

static void on_pod_known(void *context, const struct pod_devices *pod, const struct error *err)
{
	struct job *job = context;
	struct item *item = &job->items[job->next];

	if (!job->call) {
		finish(job);
		return;
	}
	/* The kubelet gives up the call when the pod is deleted, and goes on to Unprepare. */
	if (!json_object_get(job->daemon->claim_prepare->asked, item->names.uid))
		error_set(&item->err, -ESTALE, "it was unprepared meanwhile");
	else if (err->code && claim_has_slots_to_bind(job->daemon, item->names.uid, &item->claim))
		item->err = *err;
	else
		item->admitted =
			claim_admit(job->daemon, &item->names, &item->claim, pod, &item->err) == 0;
	leave_item(job);
}

static int read_item(struct job *job, struct item *item, const struct api_reply *reply)
{
	if (reply->err.code)
		return error_set(&item->err, reply->err.code,
				 "cannot get it from the API server: %s", reply->err.text);
	json_decref(item->object);
	item->object = json_incref(reply->body);
	item->err = (struct error){ 0 };
	if (resource_claim_read(item->object, item->names.uid, &job->arena, &item->claim,
				&item->err) < 0)
		return item->err.code;
	return daemon_has_view(job->daemon)
		       ? 0
		       : error_set(&item->err, -EAGAIN, "the daemon is still starting");
}

static void on_claim(void *context, const struct api_reply *reply)
{
	struct job *job = context;
	struct item *item = &job->items[job->next];

	if (!job->call || read_item(job, item, reply) < 0)
		leave_item(job);
	else if (claim_can_be_split(item->object) ||
		 claim_has_slots_to_bind(job->daemon, item->names.uid, &item->claim))
		claim_gpus_find(job->daemon, item->object, on_pod_known, job);
	else
		on_pod_known(job, NULL, &(const struct error){ 0 });
}

static void on_ledger_written(void *context, const struct error *err)
{
	struct job *job = context;

	for (size_t i = 0; err->code && i < job->count; i++) {
		job->items[i].err = *err;
		job->items[i].settled = true;
		job->items[i].admitted = false;
	}
	if (err->code)
		publish_poll(job->daemon);
	job->next = 0;
	take_next_item(job);
}

/* The host shows no names for a function that has moved into a pod, so the ledger must. */
static void begin_round(void *context)
{
	struct job *job = context;

	persist_await_ledger(job->daemon, on_ledger_written, job);
}

static int check_item(struct daemon *daemon, struct item *item)
{
	if (resource_claim_check_names(&item->names, &item->err) < 0)
		return item->err.code;
	json_object_set_new(daemon->claim_prepare->asked, item->names.uid, json_null());
	if (!cluster_link_reader(daemon))
		return error_set(&item->err, -ENOTCONN,
				 "the daemon has no access to the API server, which DRA needs");
	return 0;
}

int claim_prepare_handle(struct daemon *daemon, struct rpc_call *call, struct error *err)
{
	Dra__Request *request = rpc_request(call, &dra__request__descriptor);

	if (!request)
		return message_undecodable(err);

	struct job *job = xcalloc(1, sizeof(*job));

	*job = (struct job){ .daemon = daemon, .call = call, .request = request };
	job->began_ms = clock_ms();
	for_each(claim, request->claims, request->n_claims) {
		struct item *item = arena_push(&job->arena, job->items, job->count);

		item->names = (struct claim_owner){ .uid = (*claim)->uid,
						    .namespace = (*claim)->claim_namespace,
						    .name = (*claim)->name };
		item->settled = check_item(daemon, item) < 0;
	}
	timer_init(&job->pause, &daemon->loop, begin_round, job);
	timer_init(&job->deadline, &daemon->loop, answer, job);
	timer_reset(&job->deadline, DEADLINE_MS);
	begin_round(job);
	return 0;
}

/* A failure would keep the pod from ending, so a row that cannot be stored now is stored later. */
int claim_unprepare_handle(struct daemon *daemon, struct rpc_call *call, struct error *err)
{
	scoped(message) Dra__Request *request = rpc_request(call, &dra__request__descriptor);
	Dra__UnprepareResponse response = DRA__UNPREPARE_RESPONSE__INIT;
	scoped(arena) struct arena arena = { 0 };

	if (!request)
		return message_undecodable(err);
	for_each(claim, request->claims, request->n_claims) {
		Dra__UnpreparedEntry *entry =
			message_new(&arena, &dra__unprepared_entry__descriptor);

		claim_release(daemon, (*claim)->uid);
		json_object_del(daemon->claim_prepare->asked, (*claim)->uid);
		entry->uid = (*claim)->uid;
		entry->result = message_new(&arena, &dra__unprepared__descriptor);
		*arena_push(&arena, response.claims, response.n_claims) = entry;
	}
	rpc_reply(call, &response.base);
	return 0;
}

void claim_prepare_start(struct daemon *daemon)
{
	daemon->claim_prepare = xcalloc(1, sizeof(*daemon->claim_prepare));
	daemon->claim_prepare->asked = must(json_object());
}
