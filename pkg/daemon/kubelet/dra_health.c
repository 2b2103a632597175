#include "pkg/daemon/kubelet/dra_health.h"

#include <time.h>

#include "drahealth.pb-c.h"
#include "pkg/base/hash.h"
#include "pkg/daemon/model/pools/dra_names.h"

enum {
	MAX_STREAMS = 4,
	RESEND_MS = 10000, /* the kubelet calls a device unknown after 30 s */
};

struct dra_health {
	const struct view *view; /* or NULL */
	const char *node;
	struct rpc_call *streams[MAX_STREAMS]; /* oldest first */
	size_t stream_count;
	uint64_t sent; /* a hash of the last list, without its times */
	struct timer resend;
};

struct draft_report {
	struct arena arena;
	Drahealth__Report report;
	uint64_t hash;
};

static void add_unit(struct draft_report *draft, const char *pool, const struct unit *unit)
{
	struct arena *arena = &draft->arena;
	Drahealth__Device *device = arena_new(arena, Drahealth__Device, 1);
	char *reason = arena_strdup(arena, str_or(unit_reason(unit, arena), ""));

	/* The kubelet drops the whole stream for one string that is not UTF-8. */
	str_repair_utf8(reason);
	drahealth__device__init(device);
	device->name = arena_new(arena, Drahealth__DeviceName, 1);
	drahealth__device_name__init(device->name);
	device->name->pool = (char *)pool;
	device->name->device = (char *)dra_device_name(unit->id, arena);
	device->verdict = *reason ? DRAHEALTH__VERDICT__UNHEALTHY : DRAHEALTH__VERDICT__HEALTHY;
	device->unix_seconds = time(NULL);
	device->message = reason;
	*arena_push(arena, draft->report.devices, draft->report.n_devices) = device;
	draft->hash = hash_text(hash_text(hash_text(draft->hash, pool), unit->id), reason);
}

static void add_pool(struct draft_report *draft, const char *node, const struct pool *pool)
{
	const char *name = dra_pool_name(node, pool->config->resource_name, &draft->arena);

	for_each(unit, pool->units, pool->unit_count) {
		if (unit->api == POOL_API_DRA)
			add_unit(draft, name, unit);
	}
}

static void send_list(struct dra_health *health, bool only_if_changed)
{
	struct draft_report draft = { .report = DRAHEALTH__REPORT__INIT, .hash = HASH_START };

	if (!health->stream_count || !health->view)
		return;
	for_each(pool, health->view->pools.items, health->view->pools.count)
		add_pool(&draft, health->node, pool);
	if (!only_if_changed || draft.hash != health->sent) {
		size_t len = drahealth__report__get_packed_size(&draft.report);
		uint8_t *packed = arena_new(&draft.arena, uint8_t, len + 1);

		drahealth__report__pack(&draft.report, packed);
		for (size_t i = 0; i < health->stream_count; i++)
			rpc_stream_send(health->streams[i], packed, len);
		health->sent = draft.hash;
		timer_reset(&health->resend, RESEND_MS);
	}
	drop_arena(&draft.arena);
}

static void resend(void *health)
{
	send_list(health, false);
}

static void forget_stream(void *context, struct rpc_call *call)
{
	struct dra_health *health = context;
	size_t kept = 0;

	for (size_t i = 0; i < health->stream_count; i++) {
		if (health->streams[i] != call)
			health->streams[kept++] = health->streams[i];
	}
	health->stream_count = kept;
}

static void close_oldest_stream(struct dra_health *health)
{
	struct rpc_call *oldest = health->streams[0];

	forget_stream(health, oldest);
	rpc_stream_close(oldest);
}

struct dra_health *dra_health_new(struct loop *loop)
{
	struct dra_health *health = xcalloc(1, sizeof(*health));

	timer_init(&health->resend, loop, resend, health);
	return health;
}

bool dra_health_serve(struct dra_health *health, struct rpc_call *call)
{
	if (!str_eq(rpc_method(call), "/v1alpha1.DRAResourceHealth/NodeWatchResources") &&
	    !str_eq(rpc_method(call), "/v1.DRAResourceHealth/NodeWatchResources"))
		return false;
	if (health->stream_count == MAX_STREAMS)
		close_oldest_stream(health);
	health->streams[health->stream_count++] = call;
	rpc_stream_open(call, forget_stream, health);
	send_list(health, false);
	return true;
}

void dra_health_publish(struct dra_health *health, const struct view *view, const char *node)
{
	health->view = view;
	health->node = node;
	send_list(health, true);
}

void dra_health_close(struct dra_health *health)
{
	while (health->stream_count)
		close_oldest_stream(health);
}
