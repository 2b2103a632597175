/* The check "pool": whether each pool that the config asks for has devices. */
#include "pkg/daemon/doctor/exam.h"

void check_pools(struct exam *exam)
{
	for_each(pool, exam->pools->items, exam->pools->count) {
		if (!pool_lacks_devices(pool))
			continue;
		exam->subject = pool->config->resource_name;
		/* Something other than the daemon may still make them. */
		if (pool->vacancy.lacks_vfs)
			report(exam, FINDING_WARN, "see the check \"sriov\", and the daemon's log",
			       "it has no devices: %s", pool->vacancy.cause);
		else
			report(exam, FINDING_FAIL,
			       "correct that, or remove the pool; \"rdma-device-plugin inspect\" "
			       "says why each function is left out",
			       "it has no devices: %s", pool->vacancy.cause);
	}
}
