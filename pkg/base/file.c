#include "pkg/base/file.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void drop_fd(int *fd)
{
	int saved_errno = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved_errno;
}

int fd_read_all(int fd, size_t limit, struct text *out, struct error *err)
{
	char chunk[16384];
	size_t total = 0;

	for (;;) {
		ssize_t len = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)));

		if (len < 0)
			return error_errno(err, "cannot read");
		total += (size_t)len;
		if (total > limit)
			return error_set(err, -EFBIG, "larger than the limit of %zu bytes", limit);
		text_add(out, chunk, (size_t)len);
		if (len == 0)
			return 0;
	}
}

int file_read(int dir, const char *path, size_t limit, struct text *out, struct error *err)
{
	scoped(fd) int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return error_errno(err, "%s", path);
	return fd_read_all(fd, limit, out, err) < 0 ? error_wrap(err, "%s", path) : 0;
}

int fd_write_all(int fd, const void *bytes, size_t len)
{
	for (const char *next = bytes; len;) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, next, len));

		if (written <= 0)
			return written < 0 ? -errno : -EIO;
		next += written;
		len -= (size_t)written;
	}
	return 0;
}

int file_read_value(int dir, const char *path, char *out, size_t size)
{
	scoped(fd) int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	ssize_t len = fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(fd, out, size - 1));

	if (len < 0) {
		out[0] = '\0';
		return -errno;
	}
	while (len && isspace((unsigned char)out[len - 1]))
		len--;
	out[len] = '\0';
	return 0;
}

int file_write_value(int dir, const char *path, const char *value, struct error *err)
{
	scoped(fd) int fd = openat(dir, path, O_WRONLY | O_TRUNC | O_CLOEXEC);

	if (fd < 0 || fd_write_all(fd, value, strlen(value)) < 0)
		return error_errno(err, "cannot write \"%s\" to %s", value, path);
	return 0;
}

static int write_new(int dir, const char *name, const void *bytes, size_t len, mode_t mode,
		     enum durability durability)
{
	int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
	scoped(fd) int fd = openat(dir, name, flags, 0600);

	if (fd < 0 || fd_write_all(fd, bytes, len) < 0 || fchmod(fd, mode) < 0)
		return -1;
	return durability == FILE_DURABLE ? fsync(fd) : 0;
}

int file_replace(const char *path, const void *bytes, size_t len, mode_t mode,
		 enum durability durability, struct error *err)
{
	const char *name = path_base(path);
	scoped(mem) char *parent = xprintf("%.*s.", (int)(name - path), path);
	scoped(mem) char *temporary = xprintf(".%s.tmp", name);
	scoped(fd) int dir = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0)
		return error_errno(err, "cannot write %s", path);
	if (write_new(dir, temporary, bytes, len, mode, durability) < 0 ||
	    renameat(dir, temporary, dir, name) < 0) {
		error_errno(err, "cannot write %s", path);
		unlinkat(dir, temporary, 0);
		return err->code;
	}
	if (durability == FILE_DURABLE && fsync(dir) < 0)
		return error_errno(err, "cannot flush %s", path);
	return 0;
}

bool file_has_content(const char *path, const struct text *content)
{
	scoped(text) struct text found = { 0 };
	struct error ignored;

	return file_read(AT_FDCWD, path, content->len, &found, &ignored) == 0 &&
	       found.len == content->len && !memcmp(text_str(&found), text_str(content), found.len);
}

int file_update(const char *path, const struct text *content, mode_t mode, struct error *err)
{
	if (file_has_content(path, content))
		return 0;
	return file_replace(path, text_str(content), content->len, mode, FILE_VOLATILE, err);
}

bool file_exists(int dir, const char *path)
{
	return faccessat(dir, path, F_OK, 0) == 0;
}

int dir_make(const char *path, mode_t mode, struct error *err)
{
	if (mkdir(path, mode) == 0 || errno == EEXIST)
		return 0;
	if (errno == ENOENT && *path) {
		scoped(mem) char *prefix = xstrdup(path);

		for (char *slash = prefix; (slash = strchr(slash + 1, '/')); *slash = '/') {
			*slash = '\0';
			mkdir(prefix, 0755);
		}
		if (mkdir(path, mode) == 0 || errno == EEXIST)
			return 0;
	}
	return error_errno(err, "cannot create %s", path);
}

int dir_list_unsorted(int dir, const char *path, struct arena *arena, struct strings *out)
{
	/* getdents64 saves opendir's 32 KiB allocation and fstat, thousands of times a scan. */
	_Alignas(struct dirent64) char buffer[8192];
	scoped(fd) int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ssize_t len = 0;

	*out = (struct strings){ 0 };
	if (fd < 0)
		return -errno;
	while ((len = getdents64(fd, buffer, sizeof(buffer))) > 0) {
		for (ssize_t at = 0; at < len;) {
			const struct dirent64 *entry = (const void *)(buffer + at);

			at += entry->d_reclen;
			if (!str_eq(entry->d_name, ".") && !str_eq(entry->d_name, ".."))
				*arena_push(arena, out->items, out->count) =
					arena_strdup(arena, entry->d_name);
		}
	}
	return len < 0 ? -errno : 0;
}

int dir_list(int dir, const char *path, struct arena *arena, struct strings *out)
{
	const int rc = dir_list_unsorted(dir, path, arena, out);

	strings_sort(out);
	return rc;
}

int dir_remove(const char *path, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings names;

	if (dir_list(AT_FDCWD, path, &arena, &names) == -ENOENT)
		return 0;
	for (size_t i = 0; i < names.count; i++)
		unlink(arena_printf(&arena, "%s/%s", path, names.items[i]));
	return rmdir(path) < 0 ? error_errno(err, "cannot remove %s", path) : 0;
}

const char *path_base(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}
