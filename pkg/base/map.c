#include "pkg/base/map.h"

#include <string.h>

#include "pkg/base/hash.h"

enum { FIRST_CAPACITY = 8 };

struct map_slot {
	const char *key;
	size_t value;
};

/* The key's slot, or the free one where it belongs. */
static struct map_slot *slot_for(const struct map *map, const char *key)
{
	const uint64_t hash = hash_text(HASH_START, key);

	/* FNV's low bits depend only on the low bits of each byte. */
	for (size_t at = (size_t)(hash ^ hash >> 32);; at++) {
		struct map_slot *slot = &map->slots[at & (map->capacity - 1)];

		if (!slot->key || strcmp(slot->key, key) == 0)
			return slot;
	}
}

static void grow(struct arena *arena, struct map *map)
{
	const struct map before = *map;

	map->capacity = before.capacity ? before.capacity * 2 : FIRST_CAPACITY;
	map->slots = arena_new(arena, struct map_slot, map->capacity);
	for_each(slot, before.slots, before.capacity) {
		if (slot->key)
			*slot_for(map, slot->key) = *slot;
	}
}

bool map_add(struct arena *arena, struct map *map, const char *key, size_t value)
{
	if (map->count >= map->capacity / 4 * 3)
		grow(arena, map);

	struct map_slot *slot = slot_for(map, key);

	if (slot->key)
		return false;
	*slot = (struct map_slot){ key, value };
	map->count++;
	return true;
}

struct map map_of_strings(struct arena *arena, const struct strings *list)
{
	struct map map = { 0 };

	for (size_t i = 0; i < list->count; i++)
		map_add(arena, &map, list->items[i], i);
	return map;
}

size_t *map_find(const struct map *map, const char *key)
{
	struct map_slot *slot = map->count && key ? slot_for(map, key) : NULL;

	return slot && slot->key ? &slot->value : NULL;
}
