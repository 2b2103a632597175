#include "pkg/cni/ipam/cursor.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#include "pkg/base/remove.h"
#include "pkg/common/journal/leases.h"

struct cursor cursor_of(const struct ipam_range *range, const struct ipam_block *block)
{
	if (range->node_count)
		return (struct cursor){ .span = block->prefix, .node_prefix = -1 };
	return (struct cursor){ range->subnet, range->node_prefix, range->node_network };
}

bool cursors_conflict(const struct cursor *a, const struct cursor *b)
{
	if (!ip_networks_overlap(&a->span, &b->span) || (a->node_prefix < 0 && b->node_prefix < 0))
		return false;
	return !ip_eq(&a->span, &b->span) || a->node_prefix != b->node_prefix ||
	       !ip_networks_eq(&a->node_network, &b->node_network);
}

static void replace_all(char *text, char from, char to)
{
	while ((text = strchr(text, from)))
		*text++ = to;
}

/* Such as "10.1.0.0_16,24,192.0.2.0_24". */
static char *cursor_path(const char *dir, const struct cursor *cursor)
{
	const struct ip *nodes = &cursor->node_network;
	scoped(mem) char *name =
		xprintf("%s,%d,%s", ip_cidr(&cursor->span).text, cursor->node_prefix,
			nodes->family ? ip_cidr(nodes).text : "");

	replace_all(name, '/', '_');
	return xprintf("%s/" LEASES_CURSOR_FOLDER "/%s", dir, name);
}

static bool parse_name(const char *name, struct cursor *out)
{
	scoped(mem) char *copy = xstrdup(name);
	char *rest = copy;
	long long node_prefix = 0;

	*out = (struct cursor){ 0 };
	replace_all(copy, '_', '/');
	if (!ip_parse_network(strsep(&rest, ","), &out->span) || !rest ||
	    !str_to_long(strsep(&rest, ","), 10, -1, 128, &node_prefix) || !rest)
		return false;
	out->node_prefix = (int)node_prefix;
	return !*rest || ip_parse_network(rest, &out->node_network);
}

int cursor_list(const char *dir, struct arena *arena, struct cursors *out, struct error *err)
{
	const char *path = arena_printf(arena, "%s/" LEASES_CURSOR_FOLDER, dir);
	struct strings names;
	struct cursor cursor;
	int rc = dir_list(AT_FDCWD, path, arena, &names);

	*out = (struct cursors){ 0 };
	if (rc == -ENOENT)
		return dir_make(path, 0700, err);
	if (rc < 0)
		return error_set(err, rc, "cannot read %s: %s", path, strerror(-rc));
	for_each(name, names.items, names.count) {
		if (parse_name(*name, &cursor))
			*arena_push(arena, out->items, out->count) = cursor;
	}
	return 0;
}

struct ip cursor_read(const char *dir, const struct cursor *cursor)
{
	scoped(mem) char *path = cursor_path(dir, cursor);
	struct address_text text;
	struct ip last = { 0 };

	if (file_read_value(AT_FDCWD, path, text.text, sizeof(text.text)) == 0)
		ip_parse(text.text, &last);
	return last;
}

/* In place and of one length: ext4 would flush a file that is truncated or renamed over. */
int cursor_write(const char *dir, const struct cursor *cursor, const struct ip *last,
		 struct error *err)
{
	scoped(mem) char *path = cursor_path(dir, cursor);
	scoped(mem) char *line = xprintf("%-*s\n", INET6_ADDRSTRLEN, ip_text(last).text);
	scoped(fd) int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0 || fd_write_all(fd, line, strlen(line)) < 0)
		return error_errno(err, "cannot write %s", path);
	return 0;
}

int cursor_remove(const char *dir, const struct cursor *cursor, struct error *err)
{
	scoped(mem) char *path = cursor_path(dir, cursor);

	return file_remove(path, err);
}
