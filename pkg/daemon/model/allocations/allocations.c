#include "pkg/daemon/model/allocations/allocations.h"

#include <string.h>

#include "pkg/base/hash.h"

static void free_row(struct allocation *row)
{
	drop_arena(&row->arena);
	free(row);
}

void drop_allocations(struct allocations *table)
{
	for (size_t i = 0; i < table->count; i++)
		free_row(table->rows[i]);
	free(table->rows);
	free(table->removed);
	drop_arena(&table->attached_arena);
	*table = (struct allocations){ 0 };
}

/* The IDs' hashes are summed, because the kubelet gives IDs in any order. */
uint64_t allocation_key(const char *resource, const struct strings *ids)
{
	uint64_t start = hash_text(HASH_START, resource), key = start;

	for (size_t i = 0; i < ids->count; i++)
		key += hash_text(start, ids->items[i]);
	return key;
}

void allocation_add_function(struct allocation *row, const struct held_function *function)
{
	struct held_function copy = *function;

	copy.id = arena_strdup(&row->arena, copy.id);
	copy.unit = arena_strdup(&row->arena, allocation_is_exclusive(row) ? copy.unit : NULL);
	copy.gpu = arena_strdup(&row->arena, copy.gpu);
	copy.note = arena_strdup(&row->arena, copy.note);
	*arena_push(&row->arena, row->functions, row->function_count) = copy;
	row->unsaved = true;
}

struct allocation *allocations_add(struct allocations *table, const struct allocation *draft)
{
	struct allocation *row = xcalloc(1, sizeof(*row));
	const char **texts[] = { &row->resource,
				 &row->cdi_name,
				 &row->pod_namespace,
				 &row->pod_name,
				 &row->pod_uid,
				 &row->container,
				 &row->claim.uid,
				 &row->claim.namespace,
				 &row->claim.name,
				 &row->claim.request,
				 &row->claim.interface_name };

	*row = *draft;
	row->arena = (struct arena){ 0 };
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = arena_strdup(&row->arena, *texts[i]);
	row->ids = strings_copy(&row->arena, &draft->ids);
	row->claim.containers = strings_copy(&row->arena, &draft->claim.containers);
	strings_sort(&row->ids);
	row->key = allocation_key(row->resource, &row->ids);
	row->functions = NULL;
	row->function_count = 0;
	for_each(function, draft->functions, draft->function_count)
		allocation_add_function(row, function);
	row->unsaved = !draft->serial;
	if (!row->serial)
		row->serial = table->last_serial + 1;
	if (row->serial > table->last_serial)
		table->last_serial = row->serial;
	table->rows = xrealloc(table->rows, table->count + 1, sizeof(*table->rows));
	table->rows[table->count++] = row;
	return row;
}

void allocations_remove(struct allocations *table, struct allocation *row)
{
	size_t at = 0;

	while (table->rows[at] != row)
		at++;
	memmove(&table->rows[at], &table->rows[at + 1],
		(--table->count - at) * sizeof(*table->rows));
	table->removed =
		xrealloc(table->removed, table->removed_count + 1, sizeof(*table->removed));
	table->removed[table->removed_count++] = row->serial;
	free_row(row);
}

void allocations_release(struct allocations *table, struct allocation *row)
{
	if (!allocation_is_exclusive(row) || !row->function_count) {
		allocations_remove(table, row);
		return;
	}
	row->ids = (struct strings){ 0 };
	row->cdi_name = NULL;
	for_each(function, row->functions, row->function_count)
		function->unit = NULL;
	row->listed = row->checkpointed = false;
	row->unsaved = true;
}

static int compare_ids(const void *id, const void *element)
{
	return str_compare_natural(id, *(const char *const *)element);
}

bool allocation_has_id(const struct allocation *row, const char *id)
{
	const char *const *found = row->ids.count ? bsearch(id, row->ids.items, row->ids.count,
							    sizeof(id), compare_ids)
						  : NULL;

	return found && str_eq(*found, id);
}

static size_t count_common(const struct allocation *row, const char *resource,
			   const struct strings *ids)
{
	size_t common = 0;

	/* Only the device plugin's IDs pass from one container to the next. */
	if (allocation_is_claim(row) || !str_eq(row->resource, resource))
		return 0;
	for (size_t i = 0; i < ids->count; i++)
		common += allocation_has_id(row, ids->items[i]);
	return common;
}

bool allocation_matches(const struct allocation *row, uint64_t key, const char *resource,
			const struct strings *ids)
{
	return row->key == key && ids->count && row->ids.count == ids->count &&
	       count_common(row, resource, ids) == ids->count;
}

bool allocations_overlap(const struct allocation *a, const struct allocation *b)
{
	if (allocation_is_claim(a) || allocation_is_claim(b))
		return false;
	return a->ids.count < b->ids.count ? count_common(b, a->resource, &a->ids)
					   : count_common(a, b->resource, &b->ids);
}

/*
 * The kubelet admits all of a pod's containers before it starts any. So a slot that is already
 * bound has changed hands, while any other ID may be passing from an init container to the next
 * one.
 */
bool allocations_vacate(struct allocations *table, const char *resource, const struct strings *ids)
{
	bool any = false;

	for (size_t i = table->count; i--;) {
		struct allocation *row = table->rows[i];

		if (row->binds_late && row->function_count && count_common(row, resource, ids)) {
			allocations_release(table, row);
			any = true;
		}
	}
	return any;
}

struct allocation *allocations_find(const struct allocations *table, const char *resource,
				    const char *id)
{
	for (size_t i = table->count; i--;) {
		if (str_eq(table->rows[i]->resource, resource) &&
		    allocation_has_id(table->rows[i], id))
			return table->rows[i];
	}
	return NULL;
}

struct allocation *allocations_find_exact(const struct allocations *table, const char *resource,
					  const struct strings *ids)
{
	uint64_t key = allocation_key(resource, ids);

	for (size_t i = table->count; i--;) {
		if (allocation_matches(table->rows[i], key, resource, ids))
			return table->rows[i];
	}
	return NULL;
}

const struct held_function *allocation_function(const struct allocation *row,
						const char *function_id)
{
	for_each(function, row->functions, row->function_count) {
		if (str_eq(function->id, function_id))
			return function;
	}
	return NULL;
}

const struct held_function *allocation_function_of(const struct allocation *row, const char *id)
{
	for_each(function, row->functions, row->function_count) {
		if (!allocation_is_exclusive(row) || str_eq(function->unit, id))
			return function;
	}
	return NULL;
}

const struct allocation *allocations_holder(const struct allocations *table,
					    const char *function_id)
{
	const struct allocation *released = NULL;

	for (size_t i = 0; i < table->count; i++) {
		const struct allocation *row = table->rows[i];

		if (!allocation_is_exclusive(row) || !allocation_function(row, function_id))
			continue;
		if (!allocation_is_released(row))
			return row;
		released = row;
	}
	return released;
}

struct holders allocations_holders(const struct allocations *table, struct arena *arena)
{
	struct holders holders = { .table = table };

	for (size_t i = 0; i < table->count; i++) {
		const struct allocation *row = table->rows[i];

		for (size_t f = 0; allocation_is_exclusive(row) && f < row->function_count; f++) {
			if (map_add(arena, &holders.positions, row->functions[f].id, i))
				continue;

			size_t *earlier = map_find(&holders.positions, row->functions[f].id);

			if (allocation_is_released(table->rows[*earlier]))
				*earlier = i;
		}
	}
	return holders;
}

const struct allocation *holders_find(const struct holders *holders, const char *function_id)
{
	const size_t *position = map_find(&holders->positions, function_id);

	return position ? holders->table->rows[*position] : NULL;
}

bool allocations_may_hold(const struct allocations *table, const char *function_id)
{
	if (!table->complete || map_find(&table->attached, function_id))
		return true;
	for (size_t i = 0; i < table->count; i++) {
		const struct allocation *row = table->rows[i];
		const bool awaits_binding = row->binds_late && row->cdi_name;

		/* A row that was adopted with nothing to go by may stand for any function. */
		if (allocation_is_exclusive(row) &&
		    (allocation_function(row, function_id) ||
		     (!awaits_binding && !allocation_is_bound(row))))
			return true;
	}
	return false;
}

/* A pod that was deleted by force can run on beside a new one of its name. */
static bool is_of_claims_pod(const struct allocation *claim, const struct allocation *other)
{
	if (claim->pod_uid && other->pod_uid)
		return str_eq(claim->pod_uid, other->pod_uid);
	return str_eq(claim->pod_name, other->pod_name) &&
	       str_eq(claim->pod_namespace, other->pod_namespace);
}

/* PodResources shows no plain init container, so all that it omits of a pod counts as one's. */
static bool claim_shares_container(const struct allocation *claim, const struct allocation *other)
{
	const struct strings *containers = &claim->claim.containers;

	if (allocation_is_released(claim) || allocation_is_released(other) ||
	    !is_of_claims_pod(claim, other))
		return false;
	if (!allocation_is_claim(other) && !containers->count)
		return other->pod_uid && !other->pod_name;
	/* After a restart, the stored UID must serve until the kubelet has shown the row. */
	if (!allocation_is_claim(other))
		return (other->listed || other->pod_uid) &&
		       strings_have(containers, other->container);
	for_each(container, other->claim.containers.items, other->claim.containers.count) {
		if (strings_have(containers, *container))
			return true;
	}
	return !containers->count && !other->claim.containers.count;
}

bool allocations_share_container(const struct allocation *a, const struct allocation *b)
{
	if (allocation_is_claim(a))
		return claim_shares_container(a, b);
	if (allocation_is_claim(b))
		return claim_shares_container(b, a);
	if (a->listed != b->listed || !str_eq(a->container, b->container))
		return false;
	if (a->listed)
		return str_eq(a->pod_name, b->pod_name) &&
		       str_eq(a->pod_namespace, b->pod_namespace);
	return a->checkpointed && b->checkpointed && str_eq(a->pod_uid, b->pod_uid);
}

bool allocation_is_bound(const struct allocation *row)
{
	for (size_t i = 0; i < row->ids.count; i++) {
		if (!allocation_function_of(row, row->ids.items[i]))
			return false;
	}
	return true;
}

static void inherit_from(struct allocation *row, const struct allocation *other)
{
	/* Judged by the row as it was, because one ID can stand for several functions. */
	const struct allocation before = *row;

	for_each(function, other->functions, other->function_count) {
		struct held_function copy = *function;

		if ((copy.unit && !allocation_has_id(row, copy.unit)) ||
		    allocation_function_of(&before, copy.unit))
			continue;
		copy.inherited = row->binds_late;
		allocation_add_function(row, &copy);
	}
}

void allocations_inherit(const struct allocations *table, struct allocation *row)
{
	for (size_t i = table->count; i--;) {
		const struct allocation *other = table->rows[i];

		if (other != row && other->kind == row->kind &&
		    other->binds_late == row->binds_late && allocations_overlap(other, row))
			inherit_from(row, other);
	}
}
