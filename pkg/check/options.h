/* What the user asked of rdma-check. */
#pragma once

#include <stdbool.h>

enum {
	CHECK_MAX_SIZE_KIB = 65536,
	CHECK_MAX_MS = 600000,
	CHECK_MIN_TIMEOUT_MS = 100,
};

struct check_options {
	const char *devices; /* names with commas between, or NULL for all */
	long long gid_index; /* -1 finds it */
	long long min_lock_mib;
	long long register_mib; /* 0 for no such test */
	bool no_rdma;
	bool no_gpu;
	bool require_gpu;

	bool listen;
	const char *connect; /* a host, or NULL */
	long long port;
	long long wait_seconds;

	long long size_kib;
	long long measure_ms;
	long long timeout_ms;

	const char *storage; /* a directory or a file, or NULL */
	long long storage_mib;
};
