/*
 * Attributes in sysfs, relative to a directory descriptor. Devices come and go and many
 * attributes refuse to be read in some states, so a failure gives a fallback and no error.
 */
#pragma once

#include "pkg/base/file.h"

/* The host's whole file system, below the host root. */
#define HOST_FILES "proc/1/root"

/*
 * A failure for want of descriptors or memory says nothing about a device. This gives the negative
 * errno of the last such failure on this thread, or 0, and forgets it.
 */
int sysfs_take_shortage(void);

/* A descriptor to resolve paths from, or -1. */
int sysfs_open(int dir, const char *path);
PRINTF_LIKE(2, 3) int sysfs_openf(int dir, const char *fmt, ...);

/* A descriptor to read a binary attribute from, or -1. */
int sysfs_open_file(int dir, const char *path);

/* The value without trailing white space; empty if it is unreadable. */
void sysfs_value(int dir, const char *path, char *out, size_t size);

/* The value in the arena, or NULL if it is unreadable or empty. */
const char *sysfs_text(int dir, const char *path, struct arena *arena);

/* The number that the value starts with ("4: ACTIVE", "0x1021"), or fallback. */
int sysfs_number(int dir, const char *path, int base, int fallback);

/* The decimal that the value starts with ("2.5 Gb/sec"), times 1,000; or 0. */
int sysfs_thousandths(int dir, const char *path);

/* The last part of a link's target, in the arena, or NULL. */
const char *sysfs_link_name(int dir, const char *path, struct arena *arena);

/* The entries in natural order; none if there is no such directory. */
struct strings sysfs_list(int dir, const char *path, struct arena *arena);

#define SYSFS_RDMA_NETNS_MODE "sys/module/ib_core/parameters/netns_mode"

/* Whether an RDMA device belongs to one network namespace. root is the directory that holds sys. */
bool sysfs_rdma_is_exclusive(int root);

/* Where the entry of a bus or class directory leads, below the root that holds both. */
const char *sysfs_resolve(int root, const char *directory, const char *name, struct arena *arena);

/* Makes the driver whose directory this is take a device anew. */
int sysfs_rebind(const char *driver_path, const char *id, bool is_bound, struct error *err);
