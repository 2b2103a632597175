#include "pkg/daemon/container/cdi.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "pkg/base/file.h"
#include "pkg/base/hash.h"
#include "pkg/base/json.h"
#include "pkg/base/map.h"
#include "pkg/daemon/container/live.h"

#define CDI_VERSION "0.5.0"
#define VENDOR "rdma-device-plugin"
#define SLOT_KIND VENDOR "/slot"
#define CLAIM_PREFIX "claim-"
#define SLOT_FILE_PREFIX VENDOR "-slot-"

enum { SPEC_MAX_BYTES = 16 * 1024 * 1024 };

static uint64_t tag_of(const char *resource)
{
	return hash_text(HASH_START, resource);
}

static const char *kind_of(const struct pool *pool, struct arena *arena)
{
	const struct pool_config *config = pool->config;

	if (config->traits->cdi_kind)
		return config->traits->cdi_kind(config, arena);
	return arena_printf(arena, VENDOR "/pool-%016" PRIx64, tag_of(config->resource_name));
}

const char *cdi_member_name(const struct pool *pool, const struct member *member,
			    struct arena *arena)
{
	return arena_printf(arena, "%s=%s", kind_of(pool, arena), member->id);
}

const char *cdi_annotation_key(const struct pools *pools, const struct pool *pool,
			       struct arena *arena)
{
	const char *kind = kind_of(pool, arena);
	char *name = arena_strdup(arena, kind);

	for (const struct pool *earlier = pools->items; earlier < pool; earlier++) {
		if (str_eq(kind_of(earlier, arena), kind))
			return arena_printf(arena, "cdi.k8s.io/" VENDOR "_%016" PRIx64,
					    tag_of(pool->config->resource_name));
	}
	name[strcspn(name, "/")] = '_';
	return arena_printf(arena, "cdi.k8s.io/%s", name);
}

static json_t *new_spec(const char *kind)
{
	return must(json_pack("{s:s, s:s}", "cdiVersion", CDI_VERSION, "kind", kind));
}

static void add_device(json_t *spec, const char *name, const struct container_edits *edits)
{
	json_t *device = json_append_object(spec, "devices");
	json_t *out = must(json_object());

	json_put_text(device, "name", name);
	json_object_set_new(device, "containerEdits", out);
	for_each(node, edits->nodes, edits->node_count) {
		json_t *entry = json_append_object(out, "deviceNodes");

		json_put_text(entry, "path", node->container_path);
		json_put_text(entry, "hostPath", node->host_path);
		json_put_text(entry, "permissions", node->permissions);
	}
	for_each(mount, edits->mounts, edits->mount_count) {
		json_t *entry = json_append_object(out, "mounts");

		json_put_text(entry, "hostPath", mount->host_path);
		json_put_text(entry, "containerPath", mount->container_path);
		json_object_set_new(entry, "options",
				    json_pack("[s, s, s, s]", "bind", "ro", "nosuid", "nodev"));
	}
	if (edits->variable_count)
		json_object_set_new(out, "env", must(json_array()));
	for_each(variable, edits->variables, edits->variable_count)
		json_array_append_new(json_object_get(out, "env"),
				      json_text(arena_printf(edits->arena, "%s=%s", variable->key,
							     variable->value)));
}

static int write_spec(const char *path, const struct text *spec, struct error *err)
{
	return dir_make(CDI_DIR, 0755, err) < 0 ? err->code : file_update(path, spec, 0644, err);
}

static char *pool_path(const char *resource)
{
	return xprintf(CDI_DIR "/" VENDOR "-pool-%016" PRIx64 ".json", tag_of(resource));
}

bool cdi_pool_defined(const char *resource)
{
	scoped(mem) char *path = pool_path(resource);

	return file_exists(AT_FDCWD, path);
}

void cdi_remove_pool(const char *resource)
{
	scoped(mem) char *path = pool_path(resource);

	unlink(path);
}

/* A name that two files define resolves to nothing, and a plugin that is killed leaves its file. */
static void remove_compat_spec(const struct pool *pool, struct arena *arena)
{
	const struct pool_config *config = pool->config;

	if (config->traits->leftover_cdi_spec)
		unlink(arena_printf(arena, CDI_DIR "/%s",
				    config->traits->leftover_cdi_spec(config, arena)));
}

static bool defined_earlier(const struct pools *pools, const struct pool *pool,
			    const struct member *member)
{
	for (const struct pool *earlier = pools->items; earlier < pool; earlier++) {
		if (pool->config->traits->shares_cdi_kind &&
		    earlier->config->traits == pool->config->traits &&
		    pool_member(earlier, member->id))
			return true;
	}
	return false;
}

static void add_member(const struct node_source *source, const struct pool *pool,
		       const struct member *member, json_t *spec)
{
	struct container_edits edits = { .arena = source->arena };
	struct strings nodes = { 0 };

	nodes_add(source, pool->config, member, &nodes);
	edits_add_nodes(&edits, &nodes, "rw");
	/* One device with no edits would make the whole spec invalid. */
	if (nodes.count)
		add_device(spec, member->id, &edits);
}

static void add_members(const struct node_source *source, const struct pools *pools,
			const struct pool *pool, const struct unit *unit, json_t *spec)
{
	for (size_t i = 0; i < unit->member_count; i++) {
		struct member member = unit->members[i];

		if (!member.function || defined_earlier(pools, pool, &member))
			continue;
		member.function = function_live(source->host_root, member.function, source->arena)
					  ?: member.function;
		add_member(source, pool, &member, spec);
	}
}

static bool has_device(const json_t *spec, const json_t *device)
{
	const json_t *candidate = NULL;
	size_t i = 0;

	json_array_foreach(json_object_get(spec, "devices"), i, candidate) {
		if (json_equal(candidate, device))
			return true;
	}
	return false;
}

bool cdi_pool_gives(const struct node_source *source, const struct pool *pool,
		    const struct container_devices *devices)
{
	scoped(mem) char *path = pool_path(pool->config->resource_name);
	scoped(json) json_t *wanted = must(json_object());
	scoped(json) json_t *spec = NULL;
	const json_t *entry = NULL;
	struct error ignored;
	size_t i = 0;

	if (json_file_read(path, SPEC_MAX_BYTES, &spec, &ignored) < 0)
		return false;
	for_each(device, devices->items, devices->count)
		add_member(source, pool, &device->member, wanted);
	json_array_foreach(json_object_get(wanted, "devices"), i, entry) {
		if (!has_device(spec, entry))
			return false;
	}
	return true;
}

int cdi_write_pool(const struct node_source *source, const struct pools *pools,
		   const struct pool *pool, struct error *err)
{
	scoped(json) json_t *spec = new_spec(kind_of(pool, source->arena));
	scoped(mem) char *path = pool_path(pool->config->resource_name);
	scoped(text) struct text content = { 0 };
	bool share_added = false;

	for (size_t i = 0; i < pool->unit_count; i++) {
		const struct unit *unit = &pool->units[i];
		bool is_share = unit_is_share(unit);

		/* A share's holder may have been admitted before its pool began to bind late. */
		if (is_share ? !share_added : !unit_binds_late(pool, unit))
			add_members(source, pools, pool, unit, spec);
		share_added |= is_share;
	}
	remove_compat_spec(pool, source->arena);
	if (!json_object_get(spec, "devices")) {
		unlink(path);
		return 0;
	}
	json_render(spec, JSON_COMPACT, &content);
	return write_spec(path, &content, err);
}

const char *cdi_slots_name(const char *cdi_name, struct arena *arena)
{
	return arena_printf(arena, SLOT_KIND "=%s", cdi_name);
}

char *cdi_claim_name(const char *uid, size_t position)
{
	return xprintf(CLAIM_PREFIX "%s-%zu", uid, position);
}

bool cdi_claim_parse(const char *qualified, struct arena *arena, const char **cdi_name,
		     const char **uid)
{
	const char *start = str_after(qualified, SLOT_KIND "=" CLAIM_PREFIX);
	const char *end = start ? strrchr(start, '-') : NULL;

	if (!end || end == start)
		return false;
	*cdi_name = str_after(qualified, SLOT_KIND "=");
	*uid = arena_printf(arena, "%.*s", (int)(end - start), start);
	return true;
}

static const char *slots_path(const char *cdi_name, struct arena *arena)
{
	return arena_printf(arena, CDI_DIR "/" SLOT_FILE_PREFIX "%s.json", path_base(cdi_name));
}

bool cdi_slots_defined(const char *cdi_name)
{
	scoped(arena) struct arena arena = { 0 };

	return file_exists(AT_FDCWD, slots_path(cdi_name, &arena));
}

void cdi_remove_slots(const char *cdi_name)
{
	scoped(arena) struct arena arena = { 0 };

	unlink(slots_path(cdi_name, &arena));
}

int cdi_write_slots(const char *cdi_name, const struct container_edits *edits, bool *replaced,
		    struct error *err)
{
	scoped(json) json_t *spec = new_spec(SLOT_KIND);
	scoped(text) struct text content = { 0 };
	const char *path = slots_path(cdi_name, edits->arena);

	add_device(spec, cdi_name, edits);
	json_render(spec, JSON_COMPACT, &content);
	*replaced = file_exists(AT_FDCWD, path) && !file_has_content(path, &content);
	return write_spec(path, &content, err);
}

/* Removes the files whose names have the prefix, but for those at the paths. */
static void collect(const char *prefix, const struct strings *paths, struct arena *arena)
{
	const struct map kept = map_of_strings(arena, paths);
	struct strings names;

	dir_list_unsorted(AT_FDCWD, CDI_DIR, arena, &names);
	for_each(name, names.items, names.count) {
		const char *path = arena_printf(arena, CDI_DIR "/%s", *name);

		if (str_after(*name, prefix) && !map_find(&kept, path))
			unlink(path);
	}
}

void cdi_collect_slots(const struct strings *cdi_names)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings paths = { 0 };

	for_each(name, cdi_names->items, cdi_names->count)
		strings_add(&arena, &paths, slots_path(*name, &arena));
	collect(SLOT_FILE_PREFIX, &paths, &arena);
}
