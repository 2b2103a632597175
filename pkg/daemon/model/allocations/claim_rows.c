#include "pkg/daemon/model/allocations/claim_rows.h"

struct claim_rows claim_rows_of(const struct allocations *table, const char *uid,
				struct arena *arena)
{
	struct claim_rows rows = { 0 };

	for_each(row, table->rows, table->count) {
		if (claim_is_prepared(*row) && (!uid || str_eq((*row)->claim.uid, uid)))
			*arena_push(arena, rows.items, rows.count) = *row;
	}
	return rows;
}

bool allocations_need_checkpoint(const struct allocations *table)
{
	for_each(row, table->rows, table->count) {
		if (!allocation_is_claim(*row))
			return true;
	}
	return false;
}

/* A row's arena only grows, so a list is copied only if it differs. Returns true if it did. */
static bool set_list(struct allocation *row, struct strings *field, const struct strings *list)
{
	bool same = field->count == list->count;

	for (size_t i = 0; same && i < list->count; i++)
		same = strings_have(field, list->items[i]);
	if (!same)
		*field = strings_copy(&row->arena, list);
	return !same;
}

void claim_set_containers(struct allocation *row, const struct strings *containers)
{
	if (!set_list(row, &row->claim.containers, containers))
		return;
	row->container = containers->count ? row->claim.containers.items[0] : NULL;
	row->unsaved = true;
}

void claim_set_pod(struct allocation *row, const char *name, const char *uid)
{
	if (str_eq(row->pod_name, name) && str_eq(row->pod_uid, uid))
		return;
	if (!str_eq(row->pod_name, name) || row->pod_uid)
		claim_set_containers(row, &(const struct strings){ 0 });
	row->pod_name = arena_strdup(&row->arena, name);
	row->pod_uid = arena_strdup(&row->arena, uid);
	row->unsaved = true;
}

bool claim_is_used_by(const struct allocation *row, const char *pod_namespace, const char *name,
		      const char *uid)
{
	if (!claim_is_prepared(row) || !str_eq(row->claim.namespace, pod_namespace))
		return false;
	return (uid && str_eq(row->pod_uid, uid)) || (name && strings_have(&row->claim.pods, name));
}

/* The uses of one namespace's claim, or of its pod, are chained from the last to the first. */
struct chains {
	struct map last; /* each value is a position plus 1 */
	size_t *before;
};

static void chain(struct chains *chains, const char *namespace, const char *name, size_t position,
		  struct arena *arena)
{
	const char *key = arena_printf(arena, "%s/%s", namespace, name);

	map_add(arena, &chains->last, key, 0);

	size_t *last = map_find(&chains->last, key);

	chains->before[position] = *last;
	*last = position + 1;
}

static size_t chain_end(const struct chains *chains, const char *namespace, const char *name)
{
	scoped(mem) char *key = xprintf("%s/%s", namespace, name);
	const size_t *last = map_find(&chains->last, key);

	return last ? *last : 0;
}

static void add_once(struct arena *arena, struct strings *list, const char *text)
{
	if (!strings_have(list, text))
		strings_add(arena, list, text);
}

static void note_pods(struct allocation *row, const struct claim_use *uses,
		      const struct chains *by_claim)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings pods = { 0 };

	for (size_t at = chain_end(by_claim, row->claim.namespace, row->claim.name); at;
	     at = by_claim->before[at - 1])
		add_once(&arena, &pods, uses[at - 1].pod_name);
	strings_sort(&pods);
	set_list(row, &row->claim.pods, &pods);
	row->listed = pods.count;
	if (pods.count && (!row->pod_name || !strings_have(&pods, row->pod_name)))
		claim_set_pod(row, pods.items[0], NULL);
}

static void note_containers(struct allocation *row, const struct claim_use *uses,
			    const struct chains *by_pod)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings all = { 0 }, users = { 0 };

	for (size_t at = chain_end(by_pod, row->claim.namespace, row->pod_name); at;
	     at = by_pod->before[at - 1]) {
		add_once(&arena, &all, uses[at - 1].container);
		if (str_eq(uses[at - 1].claim, row->claim.name))
			add_once(&arena, &users, uses[at - 1].container);
	}
	strings_sort(&users);
	set_list(row, &row->claim.listed_containers, &all);
	/* PodResources shows a container the whole claim, and Prepare may have known better. */
	if (!row->claim.containers.count)
		claim_set_containers(row, &users);
}

void claims_note_users(struct allocations *table, const struct assignments *report)
{
	scoped(arena) struct arena arena = { 0 };
	const size_t count = report->claim_use_count;
	struct chains by_claim = { .before = arena_new(&arena, size_t, count) };
	struct chains by_pod = { .before = arena_new(&arena, size_t, count) };

	for (size_t i = 0; i < count; i++) {
		const struct claim_use *use = &report->claim_uses[i];

		chain(&by_pod, use->pod_namespace, use->pod_name, i, &arena);
		if (use->claim)
			chain(&by_claim, use->pod_namespace, use->claim, i, &arena);
	}
	for_each(row, table->rows, table->count) {
		if (!claim_is_prepared(*row))
			continue;
		note_pods(*row, report->claim_uses, &by_claim);
		if ((*row)->listed)
			note_containers(*row, report->claim_uses, &by_pod);
	}
}
