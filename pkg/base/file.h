/* Files and directories. A dir argument is a descriptor as openat(2) takes it, or AT_FDCWD. */
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include "pkg/base/mem.h"
#include "pkg/base/text.h"

/* Closes a descriptor that is not negative, sets it to -1, and keeps errno. */
void drop_fd(int *fd);

/* Moves a descriptor out of a scoped variable. */
static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

/* Append everything up to the end of input to out. More than limit bytes gives -EFBIG. */
int fd_read_all(int fd, size_t limit, struct text *out, struct error *err);
int file_read(int dir, const char *path, size_t limit, struct text *out, struct error *err);

/* Returns 0 or a negative errno. */
int fd_write_all(int fd, const void *bytes, size_t len);

/* A short sysfs or procfs value, without trailing white space. Returns 0 or a negative errno. */
int file_read_value(int dir, const char *path, char *out, size_t size);

/* Writes a value to a sysfs or procfs file that exists. */
int file_write_value(int dir, const char *path, const char *value, struct error *err);

enum durability { FILE_VOLATILE, FILE_DURABLE };

/*
 * Readers see the old file or the new one, never a part. FILE_DURABLE also survives power loss.
 * The temporary file is ".<name>.tmp" beside it, so writers of one path must take turns.
 */
int file_replace(const char *path, const void *bytes, size_t len, mode_t mode,
		 enum durability durability, struct error *err);

/* True if the file has exactly this content. */
bool file_has_content(const char *path, const struct text *content);

/* A volatile file_replace that leaves the file alone if it has this content already. */
int file_update(const char *path, const struct text *content, mode_t mode, struct error *err);

bool file_exists(int dir, const char *path);

/* Creates the directory and its missing parents. */
int dir_make(const char *path, mode_t mode, struct error *err);

/* The entries but "." and "..", in natural order. Returns 0 or a negative errno. */
int dir_list(int dir, const char *path, struct arena *arena, struct strings *out);

/* The same in any order, which is far cheaper for long names. */
int dir_list_unsorted(int dir, const char *path, struct arena *arena, struct strings *out);

/* Removes a directory that holds only files. A missing one is success. */
int dir_remove(const char *path, struct error *err);

const char *path_base(const char *path);
