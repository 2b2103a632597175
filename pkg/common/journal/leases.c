#include "pkg/common/journal/leases.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "pkg/base/json.h"
#include "pkg/base/remove.h"

enum {
	FORMAT_VERSION = 1,
	MAX_BYTES = 256 * 1024,
	FREED_KEPT = 256,
};

static char *leases_path(const char *dir, const char *key)
{
	return xprintf("%s/" LEASES_FOLDER "/%s", dir, key);
}

static char *address_path(const char *dir, const struct ip *ip)
{
	return xprintf("%s/addresses/%s", dir, ip_text(ip).text);
}

static char *freed_path(const char *dir)
{
	return xprintf("%s/" LEASES_CURSOR_FOLDER "/freed", dir);
}

static bool is_absence(int code)
{
	return code == -ENOENT || code == -ENOTDIR;
}

static int write_file(const char *path, int flags, const struct text *content, struct error *err)
{
	scoped(fd) int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC | flags, 0600);

	if (fd < 0 || fd_write_all(fd, content->bytes, content->len) < 0)
		return error_errno(err, "cannot write %s", path);
	return 0;
}

static void encode(const struct leases *leases, struct text *out)
{
	scoped(json) json_t *root = must(json_pack("{si}", "version", FORMAT_VERSION));
	json_t *addresses = must(json_array());

	json_put_text(root, "bootID", leases->boot_id);
	json_put_text(root, "netns", leases->netns);
	for_each(ip, leases->addresses.items, leases->addresses.count)
		json_array_append_new(addresses, json_text(ip_text(ip).text));
	json_object_set_new(root, "addresses", addresses);
	json_render(root, JSON_COMPACT, out);
}

/* The file is whole before any address points to its key, so it needs no temporary one. */
int leases_take(const char *dir, const char *key, const struct leases *leases, struct error *err)
{
	scoped(mem) char *leases_folder = xprintf("%s/" LEASES_FOLDER, dir);
	scoped(mem) char *address_folder = xprintf("%s/addresses", dir);
	scoped(mem) char *path = leases_path(dir, key);
	scoped(text) struct text content = { 0 };

	encode(leases, &content);
	if (dir_make(leases_folder, 0700, err) < 0 || dir_make(address_folder, 0700, err) < 0 ||
	    write_file(path, O_EXCL, &content, err) < 0)
		return err->code;
	for_each(ip, leases->addresses.items, leases->addresses.count) {
		scoped(mem) char *link = address_path(dir, ip);

		if (symlink(key, link) < 0)
			return error_errno(err, "cannot create %s", link);
	}
	return 0;
}

int leases_read(const char *dir, const char *key, struct arena *arena, struct leases *out,
		struct error *err)
{
	scoped(mem) char *path = leases_path(dir, key);
	scoped(json) json_t *root = NULL;
	int rc = json_file_read(path, MAX_BYTES, &root, err);

	*out = (struct leases){ 0 };
	if (rc < 0)
		return err->code = is_absence(rc) ? -ENOENT : rc == -EFBIG ? -EINVAL : rc;

	const struct strings texts = json_texts_at(root, "addresses", arena);
	struct ips *ips = &out->addresses;

	if (json_int_at(root, "version", 0) != FORMAT_VERSION || !texts.count)
		return error_set(err, -EINVAL, "%s is not a list of leases of version 1", path);
	for_each(text, texts.items, texts.count) {
		if (!ip_parse(*text, arena_push(arena, ips->items, ips->count)))
			return error_set(err, -EINVAL, "%s: \"%.64s\" is no address", path, *text);
	}
	out->boot_id = arena_strdup(arena, json_text_at(root, "bootID"));
	out->netns = arena_strdup(arena, json_text_at(root, "netns"));
	return 0;
}

bool leases_exist(const char *dir, const char *key)
{
	scoped(mem) char *path = leases_path(dir, key);

	return access(path, F_OK) == 0 || !is_absence(-errno);
}

int leases_holder(const char *dir, const struct ip *ip, struct arena *arena, const char **out,
		  struct error *err)
{
	scoped(mem) char *path = address_path(dir, ip);
	char key[NAME_MAX + 1] = "";

	*out = NULL;
	if (readlink(path, key, sizeof(key) - 1) < 0)
		return errno == ENOENT ? 0 : error_errno(err, "cannot read %s", path);
	*out = arena_strdup(arena, key);
	return 0;
}

int leases_list(const char *dir, const struct ip *network, struct arena *arena,
		struct held_addresses *out, struct error *err)
{
	const char *path = arena_printf(arena, "%s/addresses", dir);
	struct strings names;
	int rc = dir_list(AT_FDCWD, path, arena, &names);

	*out = (struct held_addresses){ 0 };
	if (rc < 0 && rc != -ENOENT)
		return error_set(err, rc, "cannot read %s: %s", path, strerror(-rc));
	for_each(name, names.items, names.count) {
		struct held_address held;

		if (!ip_parse(*name, &held.ip) || (network && !ip_contains(network, &held.ip)))
			continue;
		if (leases_holder(dir, &held.ip, arena, &held.key, err) < 0)
			return err->code;
		if (held.key)
			*arena_push(arena, out->items, out->count) = held;
	}
	return 0;
}

static void render_lines(const struct ip *ips, size_t count, struct text *out)
{
	for_each(ip, ips, count)
		text_printf(out, "%s\n", ip_text(ip).text);
}

static void note_freed(const char *dir, const struct ips *ips)
{
	scoped(mem) char *path = freed_path(dir);
	scoped(text) struct text lines = { 0 };
	struct error ignored; /* the list only orders addresses that are free */

	render_lines(ips->items, ips->count, &lines);
	write_file(path, O_APPEND, &lines, &ignored);
}

struct ips leases_recently_freed(const char *dir, struct arena *arena)
{
	scoped(mem) char *path = freed_path(dir);
	scoped(text) struct text content = { 0 };
	scoped(text) struct text kept = { 0 };
	struct ips freed = { 0 };
	struct error ignored;
	struct ip ip;

	const bool too_long = file_read(AT_FDCWD, path, MAX_BYTES, &content, &ignored) == -EFBIG;
	char *rest = arena_strdup(arena, text_str(&content));

	for (const char *line = NULL; (line = strsep(&rest, "\n")) && rest;) {
		if (ip_parse(line, &ip))
			*arena_push(arena, freed.items, freed.count) = ip;
	}
	if (too_long || freed.count > 2 * (size_t)FREED_KEPT) {
		const size_t count = freed.count < FREED_KEPT ? freed.count : FREED_KEPT;

		if (count)
			render_lines(freed.items + freed.count - count, count, &kept);
		write_file(path, O_TRUNC, &kept, &ignored);
	}
	return freed;
}

int leases_release_one(const char *dir, const char *key, const struct ip *ip, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(mem) char *path = address_path(dir, ip);
	const char *holder = NULL;

	if (leases_holder(dir, ip, &arena, &holder, err) < 0)
		return err->code;
	return str_eq(holder, key) ? file_remove(path, err) : 0;
}

static int search_for_addresses(const char *dir, const char *key, struct arena *arena,
				struct ips *out, struct error *err)
{
	struct held_addresses all;

	*out = (struct ips){ 0 };
	if (leases_list(dir, NULL, arena, &all, err) < 0)
		return err->code;
	for_each(held, all.items, all.count) {
		if (str_eq(held->key, key))
			*arena_push(arena, out->items, out->count) = held->ip;
	}
	return 0;
}

int leases_release(const char *dir, const char *key, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(mem) char *path = leases_path(dir, key);
	struct leases leases;
	int rc = leases_read(dir, key, &arena, &leases, err);

	if (rc == -EINVAL)
		rc = search_for_addresses(dir, key, &arena, &leases.addresses, err);
	if (rc < 0)
		return rc == -ENOENT ? 0 : rc;
	note_freed(dir, &leases.addresses);
	for_each(ip, leases.addresses.items, leases.addresses.count) {
		if (leases_release_one(dir, key, ip, err) < 0)
			return err->code;
	}
	return file_remove(path, err);
}
