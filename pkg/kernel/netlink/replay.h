/*
 * A replay is an address, a neighbour, a next hop or a route in the kernel's own words, kept so
 * that it can be made again with every attribute, known to us or not.
 */
#pragma once

#include "pkg/base/text.h"
#include "pkg/kernel/netlink/link.h"

struct replay {
	struct nlmsghdr *message; /* as it was listed, but with the flags of a request */
	struct strings links;     /* by name: its link, or that of each next hop in turn */
	int64_t listed_ms;        /* on clock_ms(), since lifetimes go on running */
};

struct replays {
	struct replay *items;
	size_t count;
};

/* All that the kernel drops when the link leaves its namespace, and does not make again itself. */
int replays_of_link(struct netlink *route, const struct link *link, struct arena *arena,
		    struct replays *out, struct error *err);

/* Adds it, in place of one with fewer next hops for the same route or group. */
void replays_merge(struct replays *replays, const struct replay *replay, struct arena *arena);

/* True if the bytes are a whole message of a type that can be replayed. */
bool replay_is_valid(const struct nlmsghdr *message, size_t len);

/* In the order in which to replay: each may need those before it. */
enum replay_stage {
	REPLAY_ADDRESS,
	REPLAY_NEIGHBOUR,
	REPLAY_DIRECT_ROUTE,
	REPLAY_NEXT_HOP,
	REPLAY_NEXT_HOP_GROUP,
	REPLAY_INDIRECT_ROUTE,
	REPLAY_STAGE_COUNT,
};

enum replay_stage replay_stage(const struct replay *replay);

/* For messages: "the route to 10.0.0.0/8 in table 254". */
const char *replay_describe(const struct replay *replay, struct arena *arena);

/*
 * The request that makes it again. indexes has each link's present index, or 0 to leave that next
 * hop out. Returns NULL if none is left, or if its lifetime is over.
 */
struct nl_msg *replay_message(const struct replay *replay, const int *indexes, int64_t now_ms);
