/* Whether each RDMA device of this container works by itself. */
#pragma once

#include "pkg/base/findings.h"
#include "pkg/check/granted.h"
#include "pkg/check/options.h"
#include "pkg/check/trial.h"
#include "pkg/check/verbs/address.h"
#include "pkg/check/verbs/cm.h"

struct adapter {
	const struct granted_device *granted;
	const char *subject; /* "mlx5_2 (rail 1)" */
	const char *problem; /* why it cannot carry traffic, or NULL */
	struct verbs_port port;
	const struct own_address *ip; /* the pod's usable address on it, or NULL */
	const struct cm *cm;          /* NULL unless rdma_cm binds that address to it */
	bool aside;    /* a storage device beside others, which the job's own traffic uses */
	int rate_mbps; /* 0 if unknown */
	const struct cuda_gpu *gpu; /* one whose memory it has transferred, or NULL */
};

/* A zeroed list is empty. It must not move, because its ports point into it. */
struct adapters {
	struct arena arena;
	struct verbs verbs;
	struct cm cm;
	bool lacks_librdmacm;
	struct adapter *items;
	size_t count;
};

void adapters_check(const struct check_options *options, const struct trial_limits *limits,
		    struct adapters *out, struct findings *findings);
void drop_adapters(struct adapters *adapters);

/*
 * Verifies transfers between two queue pairs of the adapter. With a GPU one of them uses its
 * memory, and *method says how that was registered.
 */
int adapter_loop_back(const struct adapter *adapter, const struct cuda_gpu *gpu,
		      const struct trial_limits *limits, const char **method, struct error *err);
