#include "pkg/tools/install/netlist.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pkg/base/document.h"
#include "pkg/base/log.h"

/*
 * A single plugin's file cannot hold a chain, and a symbolic link's target is not ours to edit.
 * Those get a list beside them whose name sorts just before theirs.
 */
static const char STAND_IN_SUFFIX[] = "-rdma-cni.conflist";

struct network {
	const char *path;
	struct text bytes;
	json_t *document;
	mode_t mode;
	bool editable;
};

static void drop_network(struct network *network)
{
	drop_text(&network->bytes);
	json_decref(network->document);
}

static bool has_suffix(const char *name, const char *suffix)
{
	size_t len = strlen(name);

	return len >= strlen(suffix) && str_eq(name + len - strlen(suffix), suffix);
}

static int compare_bytes(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The paths that a runtime would load, in its order. */
static int list_networks(const char *conf_dir, struct arena *arena, struct strings *out,
			 struct error *err)
{
	struct strings names;
	int rc = dir_list(AT_FDCWD, conf_dir, arena, &names);

	if (rc < 0)
		return error_set(err, rc, "%s: %s", conf_dir, strerror(-rc));
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i];

		if (has_suffix(name, ".conflist") || has_suffix(name, ".conf") ||
		    has_suffix(name, ".json"))
			strings_add(arena, out, arena_printf(arena, "%s/%s", conf_dir, name));
	}
	if (out->count)
		qsort(out->items, out->count, sizeof(*out->items), compare_bytes);
	return 0;
}

static int network_read(const char *path, struct network *out, struct error *err)
{
	struct stat entry, target;

	out->path = path;
	if (lstat(path, &entry) < 0 || stat(path, &target) < 0)
		return error_errno(err, "%s", path);
	if (!S_ISREG(target.st_mode))
		return error_set(err, -EINVAL, "%s is not a file", path);
	out->mode = target.st_mode & 0777;
	out->editable = S_ISREG(entry.st_mode) && has_suffix(path, ".conflist");
	if (file_read(AT_FDCWD, path, DOCUMENT_MAX_BYTES, &out->bytes, err) < 0)
		return err->code;
	if (document_parse(text_str(&out->bytes), out->bytes.len, &out->document, err) < 0)
		return error_wrap(err, "%s", path);
	return 0;
}

/*
 * The file's owner may write at any time and takes no lock. So swap the files and look at the one
 * that came out: if it is not what we read, the owner's newer version goes back in.
 */
static int swap_in(const char *staged, const struct network *network, struct error *err)
{
	if (renameat2(AT_FDCWD, staged, AT_FDCWD, network->path, RENAME_EXCHANGE) < 0) {
		if (errno == EINVAL && rename(staged, network->path) == 0)
			return 0; /* a file system that cannot exchange */
		return error_errno(err, "cannot replace %s", network->path);
	}
	if (file_has_content(staged, &network->bytes))
		return 0;
	if (rename(staged, network->path) < 0)
		return error_errno(err, "cannot put back %s", network->path);
	return error_set(err, -EAGAIN, "%s changed while it was being edited", network->path);
}

static int network_write(const struct network *network, struct error *err)
{
	scoped(mem) char *staged = xprintf("%s.rdma-cni-staged", network->path);
	scoped(text) struct text bytes = { 0 };

	json_render(network->document, JSON_INDENT(2), &bytes);
	if (file_replace(staged, bytes.bytes, bytes.len, network->mode, FILE_DURABLE, err) < 0)
		return err->code;

	int rc = swap_in(staged, network, err);

	unlink(staged);
	return rc;
}

static bool is_our_entry(const json_t *plugin)
{
	return str_eq(json_text_at(plugin, "type"), "rdma-cni") &&
	       str_eq(json_text_at(plugin, "attach"), "pod");
}

static bool remove_our_entries(json_t *plugins)
{
	size_t before = json_array_size(plugins);

	for (size_t i = before; i--;)
		if (is_our_entry(json_array_get(plugins, i)))
			json_array_remove(plugins, i);
	return json_array_size(plugins) != before;
}

/* Multus copies the primary network, and with it our entry, into its "delegates". */
static bool delegates_to_us(const json_t *plugin)
{
	json_t *delegate, *entry;
	size_t i, j;

	json_array_foreach(document_get(plugin, "delegates"), i, delegate)
		json_array_foreach(document_get(delegate, "plugins"), j, entry)
			if (is_our_entry(entry))
				return true;
	return false;
}

static int check_chainable(const struct network *network, const json_t *plugins, struct error *err)
{
	const char *version = str_or(json_text_at(network->document, "cniVersion"), "0.1.0");

	if (str_compare_natural(version, "0.3.0") < 0)
		return error_set(err, -EINVAL, "%s: cniVersion %s cannot chain; 0.3.0 is the least",
				 network->path, version);
	if (!document_get(json_array_get(plugins, 0), "type"))
		return error_set(err, -EINVAL, "%s names no plugin", network->path);
	return 0;
}

static json_t *as_list(const struct network *network)
{
	json_t *document = network->document;

	if (document_get(document, "plugins"))
		return json_deep_copy(document);
	return json_pack("{sO*sO*s[O]}", "cniVersion", document_get(document, "cniVersion"), "name",
			 document_get(document, "name"), "plugins", document);
}

static int write_stand_in(const char *path, const struct network *network, struct error *err)
{
	scoped(text) struct text bytes = { 0 };

	json_render(network->document, JSON_INDENT(2), &bytes);
	if (file_has_content(path, &bytes))
		return 0;
	if (file_replace(path, bytes.bytes, bytes.len, network->mode, FILE_DURABLE, err) < 0)
		return err->code;
	log_info("joined %s through %s", network->path, path);
	return 0;
}

/* Sets *joined to the file that holds our entry. */
static int join_network(const char *path, const struct netlist_sockets *sockets,
			struct arena *arena, const char **joined, struct error *err)
{
	scoped(network) struct network network = { 0 };

	if (network_read(path, &network, err) < 0)
		return err->code;

	scoped(json) json_t *before = network.document;

	network.document = must(as_list(&network));

	json_t *plugins = document_get(network.document, "plugins");

	remove_our_entries(plugins);
	if (check_chainable(&network, plugins, err) < 0)
		return err->code;
	if (!delegates_to_us(json_array_get(plugins, 0)))
		json_array_append_new(plugins,
				      json_pack("{ssssss*ss*}", "type", "rdma-cni", "attach", "pod",
						"daemonSocket", sockets->daemon, "socket_file",
						sockets->ovs));
	if (!network.editable) {
		*joined = arena_printf(arena, "%.*s%s", (int)(strrchr(path, '.') - path), path,
				       STAND_IN_SUFFIX);
		return write_stand_in(*joined, &network, err);
	}
	*joined = path;
	if (json_equal(before, network.document))
		return 0;
	if (network_write(&network, err) < 0)
		return err->code;
	log_info("joined %s", path);
	return 0;
}

static int leave_network(const char *path, struct error *err)
{
	scoped(network) struct network network = { 0 };
	struct error unreadable; /* not a file that we wrote, then */

	if (has_suffix(path, STAND_IN_SUFFIX)) {
		if (unlink(path) < 0 && errno != ENOENT)
			return error_errno(err, "cannot remove %s", path);
		log_info("removed %s", path);
		return 0;
	}
	if (network_read(path, &network, &unreadable) < 0 || !network.editable)
		return 0;

	json_t *plugins = document_get(network.document, "plugins");

	if (!remove_our_entries(plugins) || !json_array_size(plugins))
		return 0;
	if (network_write(&network, err) < 0)
		return err->code;
	log_info("left %s", path);
	return 0;
}

static int leave_all_but(const struct strings *paths, const char *kept, struct error *err)
{
	int rc = 0;

	for (size_t i = 0; i < paths->count; i++)
		if (!str_eq(paths->items[i], kept) && leave_network(paths->items[i], err) < 0)
			rc = err->code;
	return rc;
}

int netlist_join(const char *conf_dir, const struct netlist_sockets *sockets, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings paths = { 0 };
	const char *kept = NULL;

	if (list_networks(conf_dir, &arena, &paths, err) < 0)
		return err->code;
	for (size_t i = 0; i < paths.count && !kept; i++)
		if (!has_suffix(paths.items[i], STAND_IN_SUFFIX))
			kept = paths.items[i];

	int rc = kept ? join_network(kept, sockets, &arena, &kept, err)
		      : error_set(err, -ENOENT, "%s holds no network yet", conf_dir);

	/*
	 * This runs after a failure too, since a stale list of ours would hide the primary CNI's
	 * new one.
	 */
	return leave_all_but(&paths, kept, err) < 0 ? err->code : rc;
}

int netlist_leave(const char *conf_dir, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings paths = { 0 };

	if (list_networks(conf_dir, &arena, &paths, err) < 0)
		return err->code;
	return leave_all_but(&paths, NULL, err);
}
