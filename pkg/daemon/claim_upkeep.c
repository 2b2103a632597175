#include "pkg/daemon/claim_upkeep.h"

#include <errno.h>

#include "pkg/base/clock.h"
#include "pkg/base/hash.h"
#include "pkg/daemon/claim_admit.h"
#include "pkg/daemon/cluster_link.h"
#include "pkg/daemon/lookup.h"
#include "pkg/daemon/model/allocations/claim_rows.h"
#include "pkg/daemon/model/allocations/reconcile.h"
#include "pkg/daemon/persist.h"

enum {
	PERIOD_MS = 4000,
	COMPLAIN_AFTER_MS = 10000, /* a pod's networks take a moment to be attached */
};

struct claim_upkeep {
	struct timer timer;
	char *doubted; /* the UID of the claim that the API server is being asked about, or NULL */
};

/* Of all that can change a row's description without a call from the kubelet or from our CNI. */
static uint64_t fingerprint(const struct view *view, const struct allocation *row)
{
	uint64_t hash = hash_text(HASH_START, str_or(row->pod_name, ""));

	for_each(container, row->claim.containers.items, row->claim.containers.count)
		hash = hash_text(hash, *container);
	for_each(held, row->functions, row->function_count) {
		const struct function *function = inventory_find(view->inventory, held->id);
		const struct rdma_device *rdma = function ? function_verbs_device(function) : NULL;

		hash = hash_text(hash, rdma ? str_or(rdma->name, "") : "");
		hash = hash_text(hash, rdma ? str_or(rdma->uverbs, "") : "");
	}
	return hash;
}

static int describe(struct daemon *daemon, struct allocation *row, struct error *err)
{
	const struct container_context context = daemon_container_context(daemon);
	scoped(arena) struct arena arena = { 0 };
	struct attachment_summaries journal;

	journal_summarize_pod(&daemon->journal, daemon->options->cni_state_dir, row->pod_uid,
			      row->pod_name, &arena, &journal);
	row->claim.described = 0;
	if (container_prepare_claim(&context, &daemon->allocations, row, &journal, err) < 0)
		return err->code;
	row->claim.described = fingerprint(daemon->view, row);
	if (take(row->claim.withheld))
		log_info("the containers of claim %s/%s can start", row->claim.namespace,
			 row->claim.name);
	return 0;
}

static int describe_for_caller(struct daemon *daemon, struct allocation *row, struct error *err)
{
	struct error why;

	if (describe(daemon, row, &why) == 0 || why.code == -ENETDOWN)
		return 0;
	*err = why;
	return err->code;
}

int claim_describe(struct daemon *daemon, const char *uid, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const struct claim_rows rows = claim_rows_of(&daemon->allocations, uid, &arena);

	for_each(row, rows.items, rows.count) {
		if (describe_for_caller(daemon, *row, err) < 0)
			return err->code;
	}
	return 0;
}

int claim_describe_pod(struct daemon *daemon, const struct question *pod, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const struct claim_rows all = claim_rows_of(&daemon->allocations, NULL, &arena);
	struct claim_rows own = { 0 };
	struct error kept;

	for_each(row, all.items, all.count) {
		if (!claim_is_used_by(*row, pod->pod_namespace, pod->pod_name, pod->pod_uid) ||
		    !str_eq((*row)->pod_name, pod->pod_name))
			continue;
		/* A claim can outlive its pod, and pass to the next one of the same name. */
		if (pod->pod_uid)
			claim_set_pod(*row, pod->pod_name, pod->pod_uid);
		*arena_push(&arena, own.items, own.count) = *row;
	}
	persist_allocations(daemon, &kept);
	for_each(row, own.items, own.count) {
		if (describe_for_caller(daemon, *row, err) < 0)
			return err->code;
	}
	return 0;
}

static void keep_described(struct daemon *daemon, struct allocation *row)
{
	const struct container_context context = daemon_container_context(daemon);
	struct error why;

	if ((row->claim.described == fingerprint(daemon->view, row) &&
	     container_claim_has_files(&context, row)) ||
	    describe(daemon, row, &why) == 0 || clock_ms() < row->made_ms + COMPLAIN_AFTER_MS)
		return;
	if (str_eq(row->claim.withheld, why.text))
		return;
	row->claim.withheld = arena_strdup(&row->arena, why.text);
	log_warning("the containers of claim %s/%s cannot start: %s", row->claim.namespace,
		    row->claim.name, why.text);
}

/* A claim that was made beforehand keeps its UID when it is allocated again, maybe elsewhere. */
static bool is_in_use_here(const struct daemon *daemon, const json_t *object, const char *uid)
{
	scoped(arena) struct arena arena = { 0 };
	struct resource_claim claim;
	struct error ignored;

	if (!resource_claim_is_in_use(object, uid) ||
	    resource_claim_read(object, uid, &arena, &claim, &ignored) < 0)
		return false;
	for_each(device, claim.devices, claim.device_count) {
		if (claim_row_with(daemon, uid, device))
			return true;
	}
	return false;
}

static void on_doubted_claim(void *context, const struct api_reply *reply)
{
	struct daemon *daemon = context;
	scoped(mem) char *uid = take(daemon->claim_upkeep->doubted);
	scoped(arena) struct arena arena = { 0 };
	const struct claim_rows rows = claim_rows_of(&daemon->allocations, uid, &arena);

	timer_reset(&daemon->claim_upkeep->timer, 0);
	if (!rows.count || rows.items[0]->listed || daemon->allocations.list_error.code ||
	    (reply->err.code ? reply->err.code != -ENOENT
			     : is_in_use_here(daemon, reply->body, uid)))
		return;
	log_warning("claim %s/%s has no pod any more, but was never unprepared; releasing it",
		    rows.items[0]->claim.namespace, rows.items[0]->claim.name);
	claim_release(daemon, uid);
}

/*
 * A kubelet that has lost its state never unprepares a claim. PodResources alone proves nothing, as
 * it omits init containers. Nor does the API server, as a pod may be deleted by force and run on.
 */
static void doubt(struct daemon *daemon, struct allocation *row)
{
	struct api *api = cluster_link_api(daemon);
	struct error ignored;

	if (row->listed || !row->claim.shown_ms || daemon->allocations.list_error.code)
		row->claim.shown_ms = clock_ms();
	if (clock_ms() < row->claim.shown_ms + ADMISSION_MS || daemon->claim_upkeep->doubted ||
	    !api || resource_claim_check_names(&row->claim, &ignored) < 0)
		return;

	scoped(mem) char *path = resource_claim_path(&row->claim);

	row->claim.shown_ms = clock_ms();
	daemon->claim_upkeep->doubted = xstrdup(row->claim.uid);
	api_send(api, &(const struct api_request){ .path = path }, on_doubted_claim, daemon);
}

static void on_timer(void *context)
{
	struct daemon *daemon = context;
	scoped(arena) struct arena arena = { 0 };
	const struct claim_rows rows = claim_rows_of(&daemon->allocations, NULL, &arena);

	timer_reset(&daemon->claim_upkeep->timer, PERIOD_MS);
	for (size_t i = 0; daemon_has_view(daemon) && i < rows.count; i++) {
		keep_described(daemon, rows.items[i]);
		doubt(daemon, rows.items[i]);
	}
}

void claim_upkeep_soon(struct daemon *daemon)
{
	timer_reset(&daemon->claim_upkeep->timer, 0);
}

void claim_upkeep_start(struct daemon *daemon)
{
	daemon->claim_upkeep = xcalloc(1, sizeof(*daemon->claim_upkeep));
	timer_init(&daemon->claim_upkeep->timer, &daemon->loop, on_timer, daemon);
}
