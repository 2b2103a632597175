#include "pkg/daemon/model/allocations/reconcile.h"

#include "pkg/daemon/model/allocations/claim_rows.h"

/* A report can still show a deleted pod with IDs that Allocate has just given to another. */
static bool is_superseded(const struct allocations *table, const struct allocation *draft,
			  const struct assignment *assignment, int64_t asked_ms)
{
	for (size_t i = 0; i < table->count; i++) {
		const struct allocation *row = table->rows[i];
		bool awaits_checkpoint = row->made_ms && !row->pod_uid;

		if ((row->made_ms > asked_ms ||
		     (assignment->source == SOURCE_CHECKPOINT && awaits_checkpoint)) &&
		    allocations_overlap(row, draft))
			return true;
	}
	return false;
}

static struct allocation *adopt(struct allocations *table, const struct assignment *assignment,
				int64_t asked_ms, const struct adoption *adoption)
{
	struct allocation draft = { .resource = assignment->resource, .confirmed = true };
	struct allocation *row = NULL;

	draft.ids = strings_copy(&draft.arena, &assignment->ids);
	strings_sort(&draft.ids);
	if (!is_superseded(table, &draft, assignment, asked_ms) &&
	    adoption->recognise(adoption->context, &draft))
		row = allocations_add(table, &draft);
	drop_arena(&draft.arena);
	return row;
}

bool allocations_adopt(struct allocations *table, const struct assignments *report,
		       const struct adoption *adoption)
{
	bool changed = false;

	for_each(assignment, report->items, report->count) {
		struct allocation *row =
			allocations_find_exact(table, assignment->resource, &assignment->ids);

		if (assignment->dynamic || (row && (row->binds_late || allocation_is_bound(row))))
			continue;
		if (!row && (row = adopt(table, assignment, report->asked_ms, adoption)))
			changed = true;
		if (!row)
			continue;

		size_t known = row->function_count;

		allocations_inherit(table, row);
		if (!row->binds_late)
			adoption->assume(adoption->context, row);
		changed |= row->function_count != known;
	}
	return changed;
}

static void set_text(struct allocation *row, const char **field, const char *text)
{
	if (str_eq(*field, text))
		return;
	*field = arena_strdup(&row->arena, text);
	row->unsaved = true;
}

static void note_assignment(struct allocation *row, const struct assignment *assignment)
{
	row->unsaved |= !row->confirmed;
	row->confirmed = true;
	if (assignment->source == SOURCE_CHECKPOINT) {
		/* Until its next write, the checkpoint names the IDs' last holder. */
		bool other_pod = !str_eq(row->pod_uid, assignment->pod_uid);

		row->checkpointed = true;
		set_text(row, &row->pod_uid, assignment->pod_uid);
		if (!row->container || (other_pod && !row->pod_name))
			set_text(row, &row->container, assignment->container);
		return;
	}
	row->listed = true;
	set_text(row, &row->pod_namespace, assignment->pod_namespace);
	set_text(row, &row->pod_name, assignment->pod_name);
	set_text(row, &row->container, assignment->container);
}

static bool is_given_up(const struct allocation *row, const struct assignments *report)
{
	if (allocation_is_released(row) || allocation_is_claim(row) || row->listed ||
	    row->checkpointed)
		return false;
	return row->made_ms + (row->confirmed ? 0 : ADMISSION_MS) < report->asked_ms;
}

bool allocations_reconcile(struct allocations *table, const struct assignments *report)
{
	bool changed = false;

	table->list_error = report->list_error;
	table->checkpoint_error = report->checkpoint_error;
	for (size_t i = 0; i < table->count; i++)
		table->rows[i]->listed = table->rows[i]->checkpointed = false;
	for_each(assignment, report->items, report->count) {
		uint64_t key = allocation_key(assignment->resource, &assignment->ids);

		for (size_t i = 0; i < table->count; i++) {
			struct allocation *row = table->rows[i];

			/* A report that is older than the row tells of the IDs' last holder. */
			if (row->made_ms <= report->asked_ms &&
			    allocation_matches(row, key, assignment->resource, &assignment->ids))
				note_assignment(row, assignment);
		}
	}
	claims_note_users(table, report);
	for (size_t i = table->count; assignments_conclusive(report) && i--;) {
		if (is_given_up(table->rows[i], report)) {
			allocations_release(table, table->rows[i]);
			changed = true;
		}
	}
	table->kubelet_read |=
		assignments_conclusive(report) || assignments_before_any_plugin(report);
	return changed;
}

bool allocations_await_journal(const struct allocations *table)
{
	for (size_t i = 0; i < table->count; i++) {
		if (allocation_is_released(table->rows[i]))
			return true;
	}
	return !table->complete || table->has_strays;
}

static bool is_still_out(const struct allocations *table, const struct allocation *row,
			 const char *function, const struct strings *attached,
			 const struct strings *away)
{
	/*
	 * Other CNI plugins keep no journal of ours, so a netdev that is away counts too. Only our
	 * own attaches slots, and its journal is more recent than any snapshot.
	 */
	if (!strings_have(attached, function) && (row->binds_late || !strings_have(away, function)))
		return false;
	return allocations_holder(table, function) == row;
}

static bool note_attached(struct allocations *table, const struct strings *attached)
{
	scoped(arena) struct arena before = table->attached_arena;
	const struct map known = table->attached;
	const struct holders holders = allocations_holders(table, &before);
	bool changed = false;

	table->attached_arena = (struct arena){ 0 };
	table->attached = (struct map){ 0 };
	table->has_strays = false;
	for_each(id, attached->items, attached->count) {
		map_add(&table->attached_arena, &table->attached,
			arena_strdup(&table->attached_arena, *id), 0);
		changed |= !map_find(&known, *id);
		table->has_strays |= !holders_find(&holders, *id);
	}
	return changed || table->attached.count != known.count;
}

bool allocations_detach(struct allocations *table, const struct strings *attached,
			const struct strings *away)
{
	bool changed = table->complete != table->kubelet_read;

	table->complete = table->kubelet_read;
	for (size_t i = table->count; i--;) {
		struct allocation *row = table->rows[i];

		if (!allocation_is_released(row))
			continue;
		for (size_t f = row->function_count; f--;) {
			if (is_still_out(table, row, row->functions[f].id, attached, away))
				continue;
			row->functions[f] = row->functions[--row->function_count];
			changed = row->unsaved = true;
		}
		if (!row->function_count)
			allocations_remove(table, row);
	}
	return note_attached(table, attached) || changed;
}
