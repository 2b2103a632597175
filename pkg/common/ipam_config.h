/* The object "ipam": {"type": "rdma-cni"}, and the block that each of its ranges gives a node. */
#pragma once

#include "pkg/base/json.h"
#include "pkg/common/ip_block.h"

enum { IPAM_MAX_RANGES = 8, IPAM_MAX_LISTED = 64 };

enum ipam_source {
	IPAM_NONE,
	IPAM_PLUGIN, /* another program */
	IPAM_RANGES,
	IPAM_FROM_HOST,
	IPAM_SLAAC,
};

/* What a node has of a range. */
struct ipam_block {
	struct ip prefix;
	struct ip link;    /* the subnet of a link with one of its addresses */
	struct ip gateway; /* or absent */
};

struct ipam_node {
	const char *name;
	struct ipam_block block;
};

struct ipam_range {
	struct ip subnet;
	struct ip node_network; /* or absent */
	bool routed;
	int node_prefix;   /* has no meaning with a table */
	int gateway_index; /* -1 for none */
	struct ipam_node *nodes;
	size_t node_count; /* 0 if there is no table */
	struct ip *excluded;
	size_t excluded_count;
};

struct ipam_route {
	struct ip destination;
	struct ip gateway; /* or absent */
};

/* Names are borrowed from the JSON. */
struct ipam_config {
	enum ipam_source source;
	struct ipam_range *ranges;
	size_t range_count;
	struct ipam_route *routes;
	size_t route_count;
};

/* Where a link's addresses come from, even by a config that has errors. ipam may be NULL. */
enum ipam_source ipam_source_of(const json_t *ipam);

/* Reads an "ipam" whose type is rdma-cni. Errors are -EINVAL, and name the key. */
int ipam_config_read(const json_t *ipam, struct arena *arena, struct ipam_config *out,
		     struct error *err);

/* The block of the node with this number, in a range without a table. Past the last, -ERANGE. */
int ipam_block_by_number(const struct ipam_range *range, ip_number number, struct ipam_block *out,
			 struct error *err);

/* The block of the node with this name, in a range with a table. -ENOENT if it is not listed. */
int ipam_block_by_name(const struct ipam_range *range, const char *name, struct ipam_block *out,
		       struct error *err);

/* False for the link's own and broadcast address, and its gateway or else the usual one. */
bool ipam_block_may_give(const struct ipam_block *block, const struct ip *ip);
