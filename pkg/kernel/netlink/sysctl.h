/* A link's own settings in /proc/sys/net, in the calling thread's namespace. A move resets them. */
#pragma once

#include <stdbool.h>

#include "pkg/base/mem.h"

enum { SYSCTL_VALUE_SIZE = 64 };

struct sysctl {
	const char *name; /* without the link: "ipv4/conf/rp_filter" */
	const char *value;
};

struct sysctls {
	struct sysctl *items;
	size_t count;
};

/* True for ipv4 or ipv6, conf or neigh, and one plain word. The others refuse any other name. */
bool sysctl_name_is_valid(const char *name);

/* A setting that the link lacks gives -ENOENT. */
int sysctl_read(const char *ifname, const char *name, char value[SYSCTL_VALUE_SIZE],
		struct error *err);
int sysctl_write(const char *ifname, const char *name, const char *value, struct error *err);

/* Those that differ from what a link gets when it arrives in the namespace. */
struct sysctls sysctls_changed(const char *ifname, struct arena *arena);

/* The same, but only of those that keep a link that is up from taking IPv6 addresses. */
struct sysctls sysctls_changed_autoconf(const char *ifname, struct arena *arena);
