/* The defaults that point NCCL, UCX and NVSHMEM at a container's own ports. Pure logic. */
#pragma once

#include "pkg/base/text.h"
#include "pkg/kernel/netlink/address.h"

#define RUN_RDMA "/run/rdma"
#define NCCL_CONF "nccl.conf"

struct container_port {
	const char *device; /* the RDMA device's name */
	int number;
	bool has_plane; /* the container has a port on each plane of this one's rail */
	int rail;       /* with has_plane: the rail's place among the node's, from 0 */
	int plane;
	bool roce;
	bool shared;       /* its GID table has the host's and other pods' entries too */
	bool attached;     /* our CNI gave the pod a link on it */
	bool unattached;   /* the pod is known to have no interface on it */
	bool storage;      /* it is not for the job's own traffic */
	bool unrouted;     /* that link reaches only its own subnet */
	struct ip address; /* the pod's on that link, IPv4 for choice; its family is 0 if unknown */
	int gid_index;     /* of the RoCE v2 entry for that address, or -1 */
	int traffic_class; /* or -1 */
};

/* Appends a script for a shell to env, and NCCL's variables alone to nccl_conf. */
void variables_render(const struct container_port *ports, size_t count, struct text *env,
		      struct text *nccl_conf);
