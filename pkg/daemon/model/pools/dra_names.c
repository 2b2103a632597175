#include "pkg/daemon/model/pools/dra_names.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "pkg/base/file.h"
#include "pkg/base/hash.h"

/* With the longest resource name and two hashes, this stays within the 253 bytes of a name. */
enum { NODE_PART_MAX = 140 };

#define DIGITS "0123456789"

/* Lower case, with '-' for all but letters and digits. */
static char *to_label(char *text)
{
	for (char *next = text; *next; next++)
		*next = (char)(isalnum((unsigned char)*next) ? tolower((unsigned char)*next) : '-');
	return text;
}

static const char *node_part(const char *node, struct arena *arena)
{
	if (strlen(node) <= NODE_PART_MAX)
		return node;
	return to_label(arena_printf(arena, "%.*s-%016" PRIx64, NODE_PART_MAX, node,
				     hash_text(HASH_START, node)));
}

const char *dra_pool_name(const char *node, const char *resource, struct arena *arena)
{
	const char *name = path_base(resource);
	const char *label = to_label(arena_strdup(arena, name));

	if (str_eq(label, name))
		return arena_printf(arena, "%s/%s", node_part(node, arena), resource);
	return arena_printf(arena, "%s/%.*s%s/%016" PRIx64, node_part(node, arena),
			    (int)(name - resource), resource, label, hash_text(HASH_START, name));
}

const char *dra_slice_name(const char *node, const char *resource, size_t index,
			   struct arena *arena)
{
	/* Slices of all nodes share one set of names, and '-' is in both parts. */
	return arena_printf(arena, "%s-%s-%016" PRIx64 "-%03zu", node_part(node, arena),
			    to_label(arena_strdup(arena, path_base(resource))),
			    hash_text(hash_text(HASH_START, node), resource), index);
}

const char *dra_device_name(const char *unit_id, struct arena *arena)
{
	const char *prefix = "aux-";

	if (str_after(unit_id, BUNDLE_ID_PREFIX) || str_after(unit_id, SLOT_ID_PREFIX))
		prefix = "";
	else if (!unit_id[strspn(unit_id, DIGITS)])
		prefix = "share-";
	else if (strchr(unit_id, ':'))
		prefix = "pci-";
	return to_label(arena_printf(arena, "%s%s", prefix, unit_id));
}

const struct pool *dra_find_pool(const struct pools *pools, const char *node, const char *name)
{
	scoped(arena) struct arena arena = { 0 };

	for_each(pool, pools->items, pools->count) {
		if (!pool->foreign &&
		    str_eq(dra_pool_name(node, pool->config->resource_name, &arena), name))
			return pool;
	}
	return NULL;
}

/* Puts the characters, in turn, in place of the last dashes, and '_' in place of any others. */
static const char *restore(char *text, const char *last_first)
{
	for (char *dash = NULL; (dash = strrchr(text, '-'));)
		*dash = (char)(*last_first ? *last_first++ : '_');
	return text;
}

static const char *unit_id_of(const char *device, struct arena *arena)
{
	const char *address = str_after(device, "pci-"), *auxiliary = str_after(device, "aux-");

	if (address)
		return restore(arena_strdup(arena, address), ".::");
	if (auxiliary)
		return restore(arena_strdup(arena, auxiliary), "..");
	return str_or(str_after(device, "share-"), device);
}

const struct unit *dra_find_unit(const struct pool *pool, const char *device)
{
	scoped(arena) struct arena arena = { 0 };
	const struct unit *unit = pool_unit(pool, unit_id_of(device, &arena));

	return unit && str_eq(dra_device_name(unit->id, &arena), device) ? unit : NULL;
}
