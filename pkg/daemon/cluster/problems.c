#include "pkg/daemon/cluster/problems.h"

#include <inttypes.h>

#include "pkg/base/hash.h"
#include "pkg/daemon/cluster/fields.h"

enum { CHANGING_FOR_MS = STUCK_AFTER_MS + 5000 };

void unfinished_update(struct unfinished *unfinished, const struct attachment_summaries *journal,
		       int64_t now_ms)
{
	scoped(json) json_t *before = unfinished->since_ms;

	unfinished->since_ms = must(json_object());
	for_each(attachment, journal->items, journal->count) {
		const char *id = attachment->container_id;

		if (id && !attachment->finished)
			json_put_int(unfinished->since_ms, id, json_int_at(before, id, now_ms));
	}
}

bool unfinished_is_changing(const struct unfinished *unfinished, int64_t now_ms)
{
	const json_t *since = NULL;
	const char *id = NULL;

	json_object_foreach(unfinished->since_ms, id, since) {
		if (now_ms - json_integer_value(since) < CHANGING_FOR_MS)
			return true;
	}
	return false;
}

static bool has_problem(const json_t *status, const char *reason, const char *subject)
{
	const json_t *problem = NULL;
	size_t i = 0;

	json_array_foreach(json_object_get(status, "problems"), i, problem) {
		if (str_eq(json_text_at(problem, "reason"), reason) &&
		    str_eq(json_text_at(problem, "subject"), subject))
			return true;
	}
	return false;
}

/* Lends the new entry. NULL if the list is full or has it already. */
static json_t *add(json_t *status, const char *reason, const char *subject, const char *message)
{
	if (json_array_size(json_object_get(status, "problems")) == PROBLEMS_MAX ||
	    has_problem(status, reason, subject))
		return NULL;

	json_t *problem = json_append_object(status, "problems");

	json_put_text(problem, "reason", reason);
	json_put_brief(problem, "subject", subject);
	json_put_brief(problem, "message", message);
	return problem;
}

/* The subject follows the text, so that another mistake is another problem. */
static void add_refusal(json_t *status, const char *message)
{
	scoped(mem) char *subject =
		xprintf("config %08" PRIx32, (uint32_t)hash_text(HASH_START, message));

	add(status, REASON_CONFIG_REFUSED, subject, message);
}

static void add_if_stuck(const struct problem_inputs *in,
			 const struct attachment_summary *attachment, struct arena *arena,
			 json_t *status)
{
	const char *id = attachment->container_id;
	const char *subject = arena_printf(arena, "sandbox %.13s", id);
	const char *pod = attachment->pod_name && attachment->pod_namespace
				  ? arena_printf(arena, "%s/%s", attachment->pod_namespace,
						 attachment->pod_name)
				  : NULL;

	if (in->now_ms - json_int_at(in->unfinished->since_ms, id, in->now_ms) < STUCK_AFTER_MS &&
	    !has_problem(in->previous, REASON_UNDO_STUCK, subject))
		return;

	json_t *problem = add(status, REASON_UNDO_STUCK, subject,
			      arena_printf(arena,
					   "the devices or addresses of %s%s%s are not given back; "
					   "the CNI keeps trying, and the daemon's log says why",
					   subject, pod ? " of " : "", str_or(pod, "")));

	if (problem && pod) {
		json_put_brief(problem, "pod", pod);
		json_put_brief(problem, "podUID", attachment->pod_uid);
	}
}

/* The runtime's own event only says that a CDI device is not defined. */
static void add_if_withheld(const struct allocation *row, struct arena *arena, json_t *status)
{
	if (!row->claim.withheld || allocation_is_released(row))
		return;

	const char *subject =
		arena_printf(arena, "claim %s/%s", row->claim.namespace, row->claim.name);
	json_t *problem = add(status, REASON_CLAIM_WITHHELD, subject, row->claim.withheld);

	if (problem && row->pod_name) {
		json_put_brief(problem, "pod",
			       arena_printf(arena, "%s/%s", row->pod_namespace, row->pod_name));
		json_put_brief(problem, "podUID", row->pod_uid);
	}
}

void problems_describe(const struct problem_inputs *in, json_t *status)
{
	scoped(arena) struct arena arena = { 0 };

	if (in->config_error)
		add_refusal(status, arena_printf(&arena, "%s; keeping the last good config",
						 in->config_error));
	if (in->dra_problem)
		add(status, REASON_DRA_UNAVAILABLE, "DRA", in->dra_problem);
	if (in->lost_number >= 0)
		add(status, REASON_NUMBER_LOST, arena_printf(&arena, "number %d", in->lost_number),
		    arena_printf(&arena,
				 "another node has taken the number %d, and its addresses; restart "
				 "the pods that started here under that number",
				 in->lost_number));
	if (in->sweep == SWEEP_FAILS ||
	    (in->sweep == SWEEP_NOT_RUN && has_problem(in->previous, REASON_UNDO_STUCK, "sweep")))
		add(status, REASON_UNDO_STUCK, "sweep",
		    "the sweep cannot run, or cannot undo what a pod has left; the daemon's log "
		    "says "
		    "why");
	for_each(error, in->skipped_pools->items, in->skipped_pools->count)
		add_refusal(status, *error);
	for_each(attachment, in->journal->items, in->journal->count) {
		if (attachment->container_id && !attachment->finished)
			add_if_stuck(in, attachment, &arena, status);
	}
	for (size_t i = 0; in->table && i < in->table->count; i++)
		add_if_withheld(in->table->rows[i], &arena, status);
}
