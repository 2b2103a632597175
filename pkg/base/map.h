/* A hash table from text to a number, such as a position in an array. */
#pragma once

#include "pkg/base/text.h"

/* Zeroed, it is empty. Its memory is an arena's, and it borrows its keys. */
struct map {
	struct map_slot *slots;
	size_t capacity;
	size_t count;
};

/* Returns false, and changes nothing, if the key is there already. */
bool map_add(struct arena *arena, struct map *map, const char *key, size_t value);

/* Each text has the position at which the list first has it. */
struct map map_of_strings(struct arena *arena, const struct strings *list);

/* The key's value, which may be changed until the next map_add. NULL if it has none. */
size_t *map_find(const struct map *map, const char *key);
