#include "pkg/daemon/allocate.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>

#include "pkg/base/clock.h"
#include "pkg/base/log.h"
#include "pkg/daemon/container/container.h"
#include "pkg/daemon/host_setup.h"
#include "pkg/daemon/kubelet/messages.h"
#include "pkg/daemon/lookup.h"
#include "pkg/daemon/persist.h"
#include "pkg/daemon/publish.h"
#include "pkg/daemon/release.h"

struct pending {
	struct daemon *daemon;
	struct rpc_call *call;
	char *resource;
	V1beta1__AllocateRequest *request;
};

/* Runtimes cache specs, so a name that has had one is never used again. */
static int choose_cdi_name(const struct allocation *unbound, struct allocation *draft,
			   struct error *err)
{
	uint64_t random[2];

	if (unbound && unbound->cdi_name) {
		draft->cdi_name = arena_strdup(&draft->arena, unbound->cdi_name);
		return 0;
	}
	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return error_errno(err, "cannot choose a CDI name");
	draft->cdi_name =
		arena_printf(&draft->arena, "r%016" PRIx64 "%016" PRIx64, random[0], random[1]);
	return 0;
}

/*
 * The new row replaces any that has the same IDs. That one belonged to a pod that is gone, or to an
 * init container of this pod, which the new row then serves too.
 */
static struct allocation *add_row(struct daemon *daemon, const struct pool *pool,
				  const struct strings *ids, struct error *err)
{
	struct allocations *table = &daemon->allocations;
	struct allocation draft = { .ids = *ids,
				    .needs_interfaces = pool->config->multus_networks.count,
				    .made_ms = clock_ms() };
	scoped(arena) struct arena scratch = { 0 };

	if (pool_draft_allocation(pool, &draft, err) < 0)
		return NULL;
	if (draft.binds_late && !persist_is_enabled(daemon)) {
		error_set(err, -EROFS, "\"allocation\": \"gpu\" needs a writable --state-dir");
		return NULL;
	}

	struct allocation *same = allocations_find_exact(table, draft.resource, ids);
	int rc = draft.binds_late ? choose_cdi_name(same, &draft, err) : 0;

	arena_absorb(&scratch, &draft.arena);
	if (rc < 0)
		return NULL;
	if (same)
		allocations_release(table, same);

	struct allocation *row = allocations_add(table, &draft);

	if (!row->binds_late)
		pool_fill_allocation(pool, row);
	return row;
}

/* Such a function is unhealthy, but a slow kubelet may have chosen it from an earlier list. */
int allocate_check_ready(const struct daemon *daemon, const struct pool *pool,
			 const struct strings *ids, struct error *err)
{
	for_each(id, ids->items, ids->count) {
		const struct unit *unit = pool_unit(pool, *id);

		if (!unit || unit_binds_late(pool, unit))
			continue;

		/* A share that is still offered has other PFs that serve. */
		if (!pool_is_exclusive(pool) && unit->fault == FAULT_NONE)
			continue;
		for_each(member, unit->members, unit->member_count) {
			if (host_setup_is_preparing(daemon, member->id))
				return error_set(err, -EBUSY, "%s is being prepared", member->id);
		}
	}
	return 0;
}

/* Held slots are the last to be given a fault. Nothing else in a view depends on an unbound one. */
static bool moves_faults(const struct pool *pool, const struct allocation *row)
{
	return row && row->kind == UNIT_SLOT &&
	       pool_count_faults(pool, FAULT_NONE) < pool->unit_count;
}

static int allocate_one(struct daemon *daemon, const char *resource, const struct strings *ids,
			struct container_edits *out, struct error *err)
{
	const struct pool *pool = NULL;

	if (daemon_find_pool(daemon, resource, &pool, err) < 0 ||
	    allocate_check_ready(daemon, pool, ids, err) < 0)
		return err->code;

	bool vacated = allocations_vacate(&daemon->allocations, resource, ids);
	struct allocation *row = add_row(daemon, pool, ids, err);

	if (vacated)
		container_collect_specs(&daemon->view->pools, &daemon->allocations);
	if (vacated || moves_faults(pool, row))
		publish_update(daemon);
	if (!row)
		return err->code;

	const struct container_context context = daemon_container_context(daemon);

	if (persist_allocations(daemon, err) < 0 ||
	    container_edits(&context, row, ids, out, err) < 0) {
		allocations_release(&daemon->allocations, row);
		return err->code;
	}
	return 0;
}

static int allocate(const struct pending *pending, struct error *err)
{
	V1beta1__AllocateResponse response = V1BETA1__ALLOCATE_RESPONSE__INIT;
	scoped(arena) struct arena arena = { 0 };

	for (size_t i = 0; i < pending->request->n_container_requests; i++) {
		const V1beta1__ContainerAllocateRequest *one =
			pending->request->container_requests[i];
		const struct strings ids = message_strings(one->device_ids, one->n_device_ids);
		struct container_edits edits = { .arena = &arena };

		if (ids.count &&
		    allocate_one(pending->daemon, pending->resource, &ids, &edits, err) < 0)
			return err->code;
		log_debug("allocated %s: %s", pending->resource, strings_join(&arena, &ids, ","));
		*arena_push(&arena, response.container_responses, response.n_container_responses) =
			message_edits(&edits);
	}
	rpc_reply(pending->call, &response.base);
	return 0;
}

static void on_ledger_written(void *context, const struct error *ledger_error)
{
	scoped(mem) struct pending *pending = context;
	struct error err = *ledger_error;

	if (err.code || allocate(pending, &err) < 0) {
		message_refuse(pending->resource, pending->call, &err);
		publish_poll(pending->daemon);
	}
	release_soon(pending->daemon);
	drop_message(&pending->request);
	free(pending->resource);
}

int allocate_handle(struct daemon *daemon, const char *resource, struct rpc_call *call,
		    struct error *err)
{
	V1beta1__AllocateRequest *request =
		rpc_request(call, &v1beta1__allocate_request__descriptor);

	if (!request)
		return message_undecodable(err);

	struct pending *pending = xcalloc(1, sizeof(*pending));

	*pending = (struct pending){ daemon, call, xstrdup(resource), request };
	/* The host shows no names for a function that has moved into a pod, so the ledger must. */
	persist_await_ledger(daemon, on_ledger_written, pending);
	return 0;
}
