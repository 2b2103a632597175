/* Pools: the resources, and what each of their device IDs stands for. */
#pragma once

#include "pkg/daemon/host/health.h"
#include "pkg/daemon/model/allocations/allocations.h"
#include "pkg/daemon/model/rails/rails.h"

#define BUNDLE_ID_PREFIX "bundle-"
#define SLOT_ID_PREFIX "slot-"

struct member {
	const char *id;
	const struct function *function; /* NULL if it has vanished while held */
	const struct rail *rail;         /* or NULL */
	const struct plane *plane;       /* of that rail */
	bool wants_rdma;
	bool wants_vhost_net;
	enum fault fault;
};

/*
 * A strand is what a unit gets of one rail: a function on each plane, of equal VF number. Off a
 * rail with "software" planes it is a single function. A pool's members are whole strands, each in
 * plane order, so the first of them stands for the rest.
 */
static inline bool member_leads(const struct member *member)
{
	return !member->plane || !member->plane->number;
}

static inline size_t strand_size(const struct member *first)
{
	return rail_width(first->rail);
}

/* The first of the strand's members that has a fault, or NULL. */
const struct member *strand_culprit(const struct member *first);

/* What one device ID stands for. An unbound slot of a gpu pool has no members. */
struct unit {
	const char *id;
	enum unit_kind kind;
	struct member *members; /* in rail order */
	size_t member_count;
	const char *culprit;               /* the device or rail that has the fault */
	const struct plane *culprit_plane; /* that device's, or NULL */
	enum fault fault;
	int numa_node;     /* -1 for no topology */
	enum pool_api api; /* its pool's, unless a pod still holds it through the other */
	bool pinned;       /* the config no longer puts it here, but a pod still holds it */
};

struct exclusion {
	const char *id;
	const char *reason;
};

/* Why a pool has no units. The cause is NULL if it has some. */
struct vacancy {
	const char *cause;
	bool lacks_vfs;  /* it would have devices if a PF had VFs */
	bool awaits_vfs; /* and the rail policy is about to make them */
	bool optional;   /* it is one of the default pools, which a node need not fill */
};

struct pool {
	const struct pool_config *config;
	struct member *members; /* in the order of member_compare */
	size_t member_count;
	struct unit *units; /* in natural order of their IDs */
	size_t unit_count;
	struct strings span;       /* the rails of a bundle */
	const struct plane **gaps; /* for each strand that is not whole, a plane that it lacks */
	size_t gap_count;
	struct exclusion *exclusions;
	size_t exclusion_count;
	struct vacancy vacancy;
	const char *problem; /* why its members make no units, or NULL */
	bool retired;        /* gone from the config, and kept for its pinned units */
	bool foreign;        /* another plugin's resource: withheld from ours, never served */
};

/* Zeroed, it is empty. */
struct pools {
	struct arena arena;
	json_t *kept; /* owns the JSON of retired pools' configs */
	struct pool *items;
	size_t count;
	size_t withheld; /* functions that no pool offers until they are back from a pod */
};

void drop_pools(struct pools *pools);

/* Keeps value, which may be NULL, alive as long as the pools, and returns it. */
json_t *pools_keep_json(struct pools *pools, json_t *value);

/* Each gives NULL if there is none. */
const struct pool *pools_find(const struct pools *pools, const char *resource);
const struct unit *pool_unit(const struct pool *pool, const char *id);
const struct member *pool_member(const struct pool *pool, const char *function_id);

/* Whether the pool is meant for that API, or has units that pods still hold through it. */
bool pool_uses_api(const struct pool *pool, enum pool_api api);

/* How many units and functions are not where the config puts them, because of a pod. */
size_t pools_count_pinned(const struct pools *pools);
size_t pool_count_faults(const struct pool *pool, enum fault fault);

/* "rail 2: 0000:3c:00.0 has its port down", or NULL for a healthy unit. */
const char *unit_reason(const struct unit *unit, struct arena *arena);

/* Natural order of IDs. For qsort. */
int unit_compare(const void *a, const void *b);

/* Rail order, with functions on no rail last, then by address or by strand. For qsort. */
int member_compare(const void *a, const void *b);

/* The RDMA port that the member's rail uses, else its first. NULL without a verbs device. */
const struct rdma_port *member_port(const struct member *member);

static inline bool pool_is_exclusive(const struct pool *pool)
{
	return pool->config->mode != POOL_SHARED;
}

/* Whether the config asks for a pool that has no devices. Its vacancy says why. */
static inline bool pool_lacks_devices(const struct pool *pool)
{
	return pool->vacancy.cause && !pool->vacancy.optional;
}

static inline bool pool_binds_late(const struct pool *pool)
{
	return pool->config->allocation == ALLOCATION_GPU;
}

/* In any other pool, the kubelet may have given each function to a pod under another ID. */
static inline bool pool_takes_bindings(const struct pool *pool)
{
	return pool_binds_late(pool) && !pool->retired;
}

static inline bool unit_is_share(const struct unit *unit)
{
	return unit->kind == UNIT_SHARE;
}

/* A pool that has changed its allocation may still have pinned units of another kind. */
static inline bool unit_binds_late(const struct pool *pool, const struct unit *unit)
{
	return unit->kind == UNIT_SLOT ||
	       (unit_is_share(unit) && !unit->pinned && pool_binds_late(pool));
}

static inline enum pool_api allocation_api(const struct allocation *row)
{
	return allocation_is_claim(row) ? POOL_API_DRA : POOL_API_DEVICE_PLUGIN;
}

/* Sets the resource and the kind of an allocation of the draft's IDs, if the pool can give them. */
int pool_draft_allocation(const struct pool *pool, struct allocation *draft, struct error *err);

/* Gives each of the row's IDs that has no function yet the members of its unit. */
void pool_fill_allocation(const struct pool *pool, struct allocation *row);

/* For each unit, whether a row has it. The caller owns the array. */
bool *pool_held_units(const struct pool *pool, const struct allocations *table);
