#include "pkg/common/assignments.h"

void drop_assignments(struct assignments *assignments)
{
	drop_arena(&assignments->arena);
}

static bool same_holder(const struct assignment *a, const struct assignment *b)
{
	return a->source == b->source && str_eq(a->pod_name, b->pod_name) &&
	       str_eq(a->pod_namespace, b->pod_namespace) && str_eq(a->pod_uid, b->pod_uid) &&
	       str_eq(a->container, b->container) && str_eq(a->resource, b->resource);
}

/* Only the resource's name can have a slash. */
static const char *key_of(const struct assignment *holder, struct arena *arena)
{
	return arena_printf(arena, "%d/%s/%s/%s/%s/%s", holder->source,
			    str_or(holder->pod_namespace, ""), str_or(holder->pod_name, ""),
			    str_or(holder->pod_uid, ""), str_or(holder->container, ""),
			    str_or(holder->resource, ""));
}

static struct assignment *entry_for(struct assignments *assignments,
				    const struct assignment *holder)
{
	struct arena *arena = &assignments->arena;

	if (assignments->count && same_holder(&assignments->items[assignments->count - 1], holder))
		return &assignments->items[assignments->count - 1];

	const char *key = key_of(holder, arena);

	if (!map_add(arena, &assignments->positions, key, assignments->count))
		return &assignments->items[*map_find(&assignments->positions, key)];

	struct assignment *entry = arena_push(arena, assignments->items, assignments->count);

	*entry = (struct assignment){
		.source = holder->source,
		.dynamic = holder->dynamic,
		.pod_namespace = arena_strdup(arena, holder->pod_namespace),
		.pod_name = arena_strdup(arena, holder->pod_name),
		.pod_uid = arena_strdup(arena, holder->pod_uid),
		.container = arena_strdup(arena, holder->container),
		.resource = arena_strdup(arena, holder->resource),
	};
	return entry;
}

static void add_id(struct arena *arena, struct assignment *entry, const char *id)
{
	if (map_add(arena, &entry->id_positions, id, entry->ids.count))
		strings_add(arena, &entry->ids, id);
}

void assignments_add(struct assignments *assignments, const struct assignment *holder,
		     const char *id)
{
	add_id(&assignments->arena, entry_for(assignments, holder),
	       arena_strdup(&assignments->arena, id));
}

void assignments_add_checkpoint(struct assignments *assignments, const char *path)
{
	struct checkpoint_entries held;

	checkpoint_read_held(path, NULL, &assignments->arena, &held,
			     &assignments->checkpoint_error);
	for_each(found, held.items, held.count) {
		const struct assignment holder = { .source = SOURCE_CHECKPOINT,
						   .pod_uid = found->pod_uid,
						   .container = found->container,
						   .resource = found->resource };
		struct assignment *entry = entry_for(assignments, &holder);

		for_each(id, found->ids.items, found->ids.count)
			add_id(&assignments->arena, entry, *id);
	}
}

const struct error *assignments_trouble(const struct assignments *assignments)
{
	const struct error *list = &assignments->list_error;

	if (assignments->checkpoint_error.code)
		return &assignments->checkpoint_error;
	return list->code && list->code != -ENOENT ? list : NULL;
}
