#include "pkg/daemon/container/rundir.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "pkg/base/hash.h"
#include "pkg/base/json.h"
#include "pkg/base/log.h"
#include "pkg/base/map.h"
#include "pkg/base/remove.h"
#include "pkg/common/faults_file.h"
#include "pkg/daemon/container/live.h"

enum { CHECK_BINARY_MAX_BYTES = 64 * 1024 * 1024, NOTE_MAX_BYTES = 1024 * 1024, NOTE_VERSION = 1 };

#define LABEL_ATTRIBUTE "security.selinux"
#define CHECK_NAME "rdma-check"
#define NOTE_NAME ".allocated"

/* The kubelet does not relabel a plugin's mounts. With no categories, any container may read. */
static int label(const struct rundirs *rundirs, const char *path, struct error *err)
{
	static const char readable[] = "system_u:object_r:container_file_t:s0";

	if (rundirs->needs_label &&
	    setxattr(path, LABEL_ATTRIBUTE, readable, sizeof(readable), 0) < 0 &&
	    errno != ENOTSUP && errno != EINVAL)
		return error_errno(err, "cannot label %s for containers", path);
	return 0;
}

static int put(const struct rundirs *rundirs, const char *path, const struct text *content,
	       mode_t mode, struct error *err)
{
	return file_update(path, content, mode, err) < 0 ? err->code : label(rundirs, path, err);
}

static int put_in(const struct rundirs *rundirs, const char *dir, const char *name,
		  const struct text *content, struct error *err)
{
	scoped(mem) char *path = xprintf("%s/%s", dir, name);

	return put(rundirs, path, content, 0644, err);
}

static int copy_check_binary(const struct rundirs *rundirs, struct error *err)
{
	scoped(text) struct text program = { 0 };

	if (file_read(AT_FDCWD, rundirs->check_source, CHECK_BINARY_MAX_BYTES, &program, err) < 0 ||
	    put(rundirs, rundirs->check_binary, &program, 0755, err) < 0)
		return error_wrap(err, "--check-binary");
	return 0;
}

int rundirs_init(struct rundirs *rundirs, const char *state_dir, const char *check_binary,
		 struct error *err)
{
	rundirs->root = xprintf("%s/" RUNDIRS_NAME, state_dir);
	rundirs->nodes_root = xprintf("%s/nodes", state_dir);
	rundirs->needs_label = getxattr(state_dir, LABEL_ATTRIBUTE, NULL, 0) > 0;
	if (!check_binary)
		return 0;
	rundirs->check_source = xstrdup(check_binary);
	rundirs->check_binary = xprintf("%s/" CHECK_NAME, state_dir);
	return copy_check_binary(rundirs, err);
}

const char *rundir_nodes_path(const struct rundirs *rundirs, const char *path, struct arena *arena)
{
	return arena_printf(arena, "%s/%s", rundirs->nodes_root, path_base(path));
}

const char *rundir_path(const struct rundirs *rundirs, const char *resource,
			const struct strings *ids, struct arena *arena)
{
	struct strings sorted = strings_copy(arena, ids);
	uint64_t hash = hash_text(HASH_START, resource);

	strings_sort(&sorted);
	for (size_t i = 0; i < sorted.count; i++)
		hash = hash_text(hash, sorted.items[i]);
	return arena_printf(arena, "%s/%016" PRIx64, rundirs->root, hash);
}

static int link_check_binary(const struct rundirs *rundirs, const char *dir, struct error *err)
{
	scoped(mem) char *path = xprintf("%s/" CHECK_NAME, dir);
	struct stat ours, there;

	if (!file_exists(AT_FDCWD, rundirs->check_binary) && copy_check_binary(rundirs, err) < 0)
		return err->code;
	if (stat(rundirs->check_binary, &ours) == 0 && stat(path, &there) == 0) {
		if (ours.st_ino == there.st_ino)
			return 0;
		unlink(path);
	}
	return link(rundirs->check_binary, path) < 0 ? error_errno(err, "cannot create %s", path)
						     : 0;
}

static int put_faults(const struct rundirs *rundirs, const char *dir, struct error *err)
{
	scoped(mem) char *path = xprintf("%s/" FAULTS_FILE_NAME, dir);

	if (rundirs->faults.len)
		return put(rundirs, path, &rundirs->faults, 0644, err);
	/* A read-only file system refuses to remove even a file that is not there. */
	return file_exists(AT_FDCWD, path) ? file_remove(path, err) : 0;
}

void rundirs_set_faults(struct rundirs *rundirs, const char *content)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings names = { 0 };
	struct error err;

	if (rundirs->faults_written && str_eq(content, text_str(&rundirs->faults)))
		return;
	drop_text(&rundirs->faults);
	text_printf(&rundirs->faults, "%s", content);
	rundirs->faults_written = true;
	dir_list(AT_FDCWD, rundirs->root, &arena, &names);
	for_each(name, names.items, names.count) {
		if (put_faults(rundirs, arena_printf(&arena, "%s/%s", rundirs->root, *name), &err) <
		    0) {
			log_debug("%s", err.text);
			rundirs->faults_written = false;
		}
	}
}

int rundir_write(const struct rundirs *rundirs, const char *path, const struct rundir_files *files,
		 struct error *err)
{
	if (dir_make(path, 0755, err) < 0 || label(rundirs, path, err) < 0 ||
	    put_in(rundirs, path, "devices.json", &files->devices_json, err) < 0 ||
	    put_faults(rundirs, path, err) < 0 ||
	    put_in(rundirs, path, "env", &files->env, err) < 0 ||
	    put_in(rundirs, path, NCCL_CONF, &files->nccl_conf, err) < 0)
		return err->code;
	return rundirs->check_binary ? link_check_binary(rundirs, path, err) : 0;
}

int rundir_note_nodes(const char *path, const struct node_source *source,
		      const struct container_devices *devices, bool by_path, struct error *err)
{
	scoped(json) json_t *note = must(
		json_pack("{s:i, s:{}, s:{}}", "version", NOTE_VERSION, "functions", "uverbs"));
	scoped(text) struct text content = { 0 };

	for (size_t i = 0; i < devices->count; i++) {
		const struct function *function = devices->items[i].member.function;

		json_put_flag(json_object_get(note, "functions"), function->id, true);
		json_put_text(json_object_get(note, "uverbs"), function->id,
			      by_path ? node_uverbs(source, function) : NULL);
	}
	json_render(note, JSON_COMPACT, &content);
	return file_update(arena_printf(source->arena, "%s/" NOTE_NAME, path), &content, 0644, err);
}

/* NULL for a pod that another plugin admitted. The caller owns the result. */
static json_t *read_note(const char *path)
{
	scoped(mem) char *file = xprintf("%s/" NOTE_NAME, path);
	json_t *note = NULL;
	struct error ignored;

	return json_file_read(file, NOTE_MAX_BYTES, &note, &ignored) < 0 ? NULL : note;
}

struct strings rundir_noted_functions(const char *path, struct arena *arena)
{
	scoped(json) json_t *note = read_note(path);
	struct strings functions = { 0 };
	const char *id = NULL;
	json_t *value = NULL;

	json_object_foreach(json_object_get(note, "functions"), id, value)
		strings_add(arena, &functions, arena_strdup(arena, id));
	return functions;
}

static bool is_own_node(const struct node_source *source, const struct container_devices *devices,
			const char *node)
{
	for (size_t i = 0; i < devices->count; i++) {
		if (!devices->items[i].lacks_verbs &&
		    str_eq(node, node_uverbs(source, devices->items[i].member.function)))
			return true;
	}
	return false;
}

int rundir_check_nodes(const char *path, const struct node_source *source,
		       const struct container_devices *devices, struct error *err)
{
	scoped(json) json_t *note = read_note(path);
	const char *id;
	json_t *node;

	json_object_foreach(json_object_get(note, "uverbs"), id, node) {
		const struct function *function = inventory_find(source->inventory, id);
		const struct function *live =
			function ? function_live(source->host_root, function, source->arena) : NULL;
		const char *now = live ? node_uverbs(source, live) : NULL;

		/* Nodes that have changed places among the container's own do no harm. */
		if (!str_eq(json_string_value(node), now) &&
		    !is_own_node(source, devices, json_string_value(node)))
			return error_set(
				err, -ESTALE,
				"%s belonged to %s when the pod was admitted, but that device "
				"now has %s; delete the pod so that it is admitted again",
				str_or(json_string_value(node), "a node"), id,
				str_or(now, "no verbs node"));
	}
	return 0;
}

static void remove_all_but(const char *root, const struct strings *kept, struct arena *arena)
{
	const struct map known = map_of_strings(arena, kept);
	struct strings names;
	struct error err;

	dir_list_unsorted(AT_FDCWD, root, arena, &names);
	for_each(name, names.items, names.count) {
		if (!map_find(&known, *name) &&
		    dir_remove(arena_printf(arena, "%s/%s", root, *name), &err) < 0)
			log_debug("%s", err.text);
	}
}

void rundirs_collect(const struct rundirs *rundirs, const struct strings *held)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings names = { 0 };

	for_each(path, held->items, held->count)
		strings_add(&arena, &names, path_base(*path));
	remove_all_but(rundirs->nodes_root, &names, &arena);
	remove_all_but(rundirs->root, &names, &arena);
}
