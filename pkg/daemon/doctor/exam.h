/* What the checks share. Private to this package. */
#pragma once

#include "pkg/daemon/doctor/doctor.h"
#include "pkg/kernel/sysfs/sysfs.h"

struct exam {
	const struct options *options;
	const struct config *config;
	const struct inventory *inventory;
	const struct rails *rails;
	const struct pools *pools;
	int root;
	struct arena *scratch;
	struct findings *findings;
	const struct bridges *bridges; /* once the running check has needed them */
	const char *id;                /* of the check that is running */
	const char *subject;           /* of its next finding */
};

/* Adds a finding about exam->subject. fix may be NULL. */
PRINTF_LIKE(4, 5)
void report(struct exam *exam, enum finding_status status, const char *fix, const char *fmt, ...);

/* Text that lasts for the exam. */
#define phrase(exam, ...) arena_printf((exam)->scratch, __VA_ARGS__)

/* "mlx5_0 (0000:1a:00.0)" */
const char *function_subject(struct exam *exam, const struct function *function);
const char *plane_subject(struct exam *exam, const struct plane *plane);

/* The first of our pools in that mode that has the function, or NULL. */
const struct pool *pool_holding(const struct exam *exam, const struct function *function,
				enum pool_mode mode);

/* The Open vSwitch bridge that has the PF's uplink, or NULL. It may wait for Open vSwitch. */
const char *bridge_of_uplink(struct exam *exam, const struct function *pf);

static inline bool same_fabric(const struct plane *a, const struct plane *b)
{
	return a->pf && b->pf && !b->pf->no_fabric && a->pf->link_type == b->pf->link_type;
}

/* A guest's PCIe tree is the hypervisor's invention. */
static inline bool plane_in_guest(const struct plane *plane)
{
	return plane->pf->kind == FUNCTION_VF;
}

/* Checks of the node as a whole. */
void check_modules(struct exam *exam);
void check_netns_mode(struct exam *exam);
void check_rails_exist(struct exam *exam);
void check_lost_planes(struct exam *exam);
void check_gpu_links(struct exam *exam);
void check_gpu_distance(struct exam *exam);
void check_gpudirect_rdma(struct exam *exam);
void check_gpudirect_storage(struct exam *exam);
void check_spectrum_x(struct exam *exam);
void check_pools(struct exam *exam);
void check_network_manager(struct exam *exam);
void check_parents(struct exam *exam);
void check_partitions(struct exam *exam);
void check_no_fabric(struct exam *exam);
void check_uverbs(struct exam *exam);
void check_smi(struct exam *exam);
void check_kubelet(struct exam *exam);
void check_dra(struct exam *exam);
void check_nri(struct exam *exam);
void check_cni(struct exam *exam);

/* Checks of one plane of a rail, whose PF is present and leads to a network. */
void check_port(struct exam *exam, const struct plane *plane);
void check_plane_link(struct exam *exam, const struct plane *plane);
void check_acs(struct exam *exam, const struct plane *plane);
void check_iommu(struct exam *exam, const struct plane *plane);
void check_dpu(struct exam *exam, const struct plane *plane);
void check_switchdev(struct exam *exam, const struct plane *plane);
void check_sriov(struct exam *exam, const struct plane *plane);
void check_vf_link(struct exam *exam, const struct plane *plane);
void check_node_guid(struct exam *exam, const struct plane *plane);
