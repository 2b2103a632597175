/* Our own IPAM: chooses free addresses in this node's blocks, and leases them in the journal. */
#pragma once

#include "pkg/common/ipam_config.h"
#include "pkg/common/journal/leases.h"

/* One address for one link. */
struct demand {
	const char *ifname;
	const struct ipam_range *range;
	struct ipam_block block;
	struct ip wished; /* or absent */
	struct ip given;  /* by allocator_take, with the link's prefix */
};

struct allocator {
	const char *journal_dir;
	struct demand *demands;
	size_t demand_count;
	struct ips reserved; /* addresses and networks that no pod may have */

	struct ip contested; /* after -EBUSY: the network whose holders are in the way */
};

/* Gives a wish to the first demand whose block has it. One that none may have gives -EINVAL. */
int allocator_wish(struct allocator *allocator, const struct ip *wish, struct error *err);

/* Leases an address for every demand, or none. Hold the key's lock. */
int allocator_take(struct allocator *allocator, const char *key, const char *netns,
		   struct error *err);

/* Frees the addresses in a network (NULL for all) whose key has no other trace. Says how many. */
int allocator_free_strays(const char *journal_dir, const struct ip *network, struct error *err);
