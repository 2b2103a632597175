/* Whether this process may lock enough memory. Registering memory for RDMA locks it. */
#pragma once

#include <sys/resource.h>

#include "pkg/base/findings.h"

struct memlock {
	struct rlimit limit;
	bool capable;        /* IPC_LOCK is effective */
	bool granted;        /* IPC_LOCK is in the bounding set: the pod asked for it */
	bool root;           /* no other user keeps a capability that the pod adds */
	bool user_namespace; /* the kernel then ignores the capability */
};

struct memlock memlock_read(void);

void memlock_judge(const struct memlock *memlock, long long min_mib, struct findings *findings);
