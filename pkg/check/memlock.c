#include "pkg/check/memlock.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RAISE_LIMIT                                                                                \
	"give the pool \"memlock\": \"unlimited\" and recreate the pod; if it has that, see the "  \
	"nri check of `rdma-device-plugin doctor`. Without NRI, set LimitMEMLOCK=infinity on the " \
	"unit of containerd or RKE2, or memlock=-1:-1 in CRI-O's default_ulimits"

struct memlock memlock_read(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct memlock memlock = { .granted = prctl(PR_CAPBSET_READ, CAP_IPC_LOCK) == 1,
				   .root = geteuid() == 0 };
	char map[128];

	getrlimit(RLIMIT_MEMLOCK, &memlock.limit);
	syscall(SYS_capget, &header, sets);
	memlock.capable = sets[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK);
	/* Only the first namespace maps every ID. */
	memlock.user_namespace =
		file_read_value(AT_FDCWD, "/proc/self/uid_map", map, sizeof(map)) == 0 &&
		!strstr(map, " 4294967295");
	return memlock;
}

static const char *capability_state(const struct memlock *memlock)
{
	if (memlock->capable)
		return "IPC_LOCK does not count inside a user namespace";
	if (memlock->granted)
		return "IPC_LOCK is granted but not effective, as in a pod that does not run as "
		       "root";
	return "the container does not have IPC_LOCK";
}

static const char *fix_for(const struct memlock *memlock, rlim_t needed)
{
	if (memlock->limit.rlim_max >= needed)
		return "run `ulimit -l hard` before the job: the hard limit is high enough";
	if (!memlock->root || memlock->granted || memlock->user_namespace)
		return RAISE_LIMIT;
	return RAISE_LIMIT ". Or add IPC_LOCK to securityContext.capabilities.add";
}

void memlock_judge(const struct memlock *memlock, long long min_mib, struct findings *findings)
{
	rlim_t needed = (rlim_t)min_mib << 20;
	unsigned long long kib = memlock->limit.rlim_cur >> 10;

	if (memlock->limit.rlim_cur == RLIM_INFINITY)
		findings_add(findings, FINDING_OK, "lock-limit", "container", "unlimited");
	else if (memlock->capable && !memlock->user_namespace)
		findings_add(findings, FINDING_OK, "lock-limit", "container",
			     "IPC_LOCK is effective, so the limit of %llu KiB does not apply", kib);
	else if (memlock->limit.rlim_cur >= needed)
		findings_add(findings, FINDING_OK, "lock-limit", "container", "%llu KiB", kib);
	else
		findings_add(findings, FINDING_FAIL, "lock-limit", "container",
			     "only %llu KiB of memory can be locked (%lld MiB wanted), and %s", kib,
			     min_mib, capability_state(memlock))
			->fix = fix_for(memlock, needed);
}
