#include "pkg/kernel/netlink/sysctl.h"

#include <errno.h>
#include <string.h>

#include "pkg/base/file.h"
#include "pkg/kernel/netlink/link.h"

static const char *const folders[] = { "ipv4/conf", "ipv4/neigh", "ipv6/conf", "ipv6/neigh" };

/* The kernel logs a warning when these are read. Each has a twin in milliseconds. */
static bool is_deprecated(const char *word)
{
	return str_eq(word, "base_reachable_time") || str_eq(word, "retrans_time");
}

bool sysctl_name_is_valid(const char *name)
{
	for_each(folder, folders, ARRAY_SIZE(folders)) {
		const char *word = str_after(str_or(str_after(name, *folder), ""), "/");

		if (!str_empty(word))
			return !word[strspn(word, "abcdefghijklmnopqrstuvwxyz0123456789_")];
	}
	return false;
}

/* The caller frees *out. */
static int path_of(const char *ifname, const char *name, char **out, struct error *err)
{
	if (!sysctl_name_is_valid(name) || !link_name_is_valid(ifname))
		return error_set(err, -EINVAL, "%.64s is not a setting of a link named %s", name,
				 ifname);

	const char *word = path_base(name);

	*out = xprintf("/proc/sys/net/%.*s%s/%s", (int)(word - name), name, ifname, word);
	return 0;
}

int sysctl_read(const char *ifname, const char *name, char value[SYSCTL_VALUE_SIZE],
		struct error *err)
{
	scoped(mem) char *path = NULL;

	if (path_of(ifname, name, &path, err) < 0)
		return err->code;

	int rc = file_read_value(AT_FDCWD, path, value, SYSCTL_VALUE_SIZE);

	return rc < 0 ? error_set(err, rc, "cannot read %s: %s", path, strerror(-rc)) : 0;
}

int sysctl_write(const char *ifname, const char *name, const char *value, struct error *err)
{
	scoped(mem) char *path = NULL;

	if (path_of(ifname, name, &path, err) < 0)
		return err->code;
	return file_write_value(AT_FDCWD, path, value, err);
}

static int open_folder(const char *folder, const char *ifname)
{
	scoped(mem) char *path = xprintf("/proc/sys/net/%s/%s", folder, ifname);

	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/*
 * Looks at the given words, or with none at the whole folder. Only the first namespace shows the
 * defaults of "neigh", so elsewhere all of those count.
 */
static void add_changed(const char *folder, const char *ifname, struct strings words,
			struct arena *arena, struct sysctls *out)
{
	scoped(arena) struct arena scratch = { 0 };
	scoped(fd) int own = open_folder(folder, ifname);
	scoped(fd) int defaults = open_folder(folder, "default");
	char value[SYSCTL_VALUE_SIZE], usual[SYSCTL_VALUE_SIZE];

	if (own < 0 || (!words.count && dir_list(own, ".", &scratch, &words) < 0))
		return;
	for_each(word, words.items, words.count) {
		const char *name = arena_printf(&scratch, "%s/%s", folder, *word);

		if (is_deprecated(*word) || !sysctl_name_is_valid(name) ||
		    file_read_value(own, *word, value, sizeof(value)) < 0)
			continue;
		if (defaults >= 0 && file_read_value(defaults, *word, usual, sizeof(usual)) == 0 &&
		    str_eq(value, usual))
			continue;
		*arena_push(arena, out->items, out->count) =
			(struct sysctl){ arena_strdup(arena, name), arena_strdup(arena, value) };
	}
}

struct sysctls sysctls_changed(const char *ifname, struct arena *arena)
{
	struct sysctls changed = { 0 };

	for_each(folder, folders, ARRAY_SIZE(folders))
		add_changed(*folder, ifname, (struct strings){ 0 }, arena, &changed);
	return changed;
}

struct sysctls sysctls_changed_autoconf(const char *ifname, struct arena *arena)
{
	const char *words[] = { "accept_ra", "autoconf", "disable_ipv6" };
	struct sysctls changed = { 0 };

	add_changed("ipv6/conf", ifname, (struct strings){ words, ARRAY_SIZE(words) }, arena,
		    &changed);
	return changed;
}
