/* What a node knows of itself, from which its block of each range follows. */
#pragma once

#include "pkg/common/ipam_config.h"
#include "pkg/common/node_identity.h"
#include "pkg/kernel/netlink/route.h"

struct node {
	struct link_addresses addresses;
	struct node_identity identity;
	const char *why_unknown; /* what to say if the identity lacks what is needed */
};

/* The addresses of the calling thread's namespace. */
int node_list_addresses(struct arena *arena, struct link_addresses *out, struct error *err);

/* Reads the identity beside the daemon's socket. One that is missing is no error yet. */
int node_read(const char *daemon_socket, struct arena *arena, struct node *out, struct error *err);

/* The offset of the node's own address in the CIDR that holds all nodes. */
int node_offset(const struct link_addresses *addresses, const struct ip *node_network,
		ip_number *out, struct error *err);

/* Gives -EAGAIN while the daemon has not stored the name or the number that the range needs. */
int node_block(const struct node *node, const struct ipam_range *range, struct ipam_block *out,
	       struct error *err);
