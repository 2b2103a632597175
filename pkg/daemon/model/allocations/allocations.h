/*
 * The allocation table: the daemon's one record of who holds what.
 *
 * A row is one container's share of one resource. Allocate adds it, with the functions that its IDs
 * stand for, and the kubelet is answered only once the row is stored. The kubelet has no call that
 * releases a device, so reconcile.h compares the table with what the kubelet reports: that names
 * each row's pod, adds rows for what was handed out before the table knew of it, and releases the
 * rows of pods that are gone. A released row has no IDs, and lasts until its functions are back on
 * the host.
 *
 * A DRA claim has a row for each of its requests and pools. Prepare adds it and Unprepare releases
 * it. The kubelet's reports only say which container uses it.
 *
 * The kubelet passes an init container's IDs on to later containers of the same pod, so rows can
 * overlap. Pools, the CNI's socket, clean-up, metrics and inspect read the table and nothing else.
 */
#pragma once

#include <stdint.h>

#include "pkg/base/map.h"

/* What a device ID stands for. */
enum unit_kind {
	UNIT_FIXED, /* one function or a bundle, which the config has chosen */
	UNIT_SLOT,  /* one function, which is chosen once the container's GPUs are known */
	UNIT_SHARE, /* the use of PFs that other pods use too */
};

struct held_function {
	const char *id;
	const char *unit; /* the ID that stands for it; NULL in a share, where every ID does */
	bool wants_rdma;
	bool wants_vhost_net;

	/* These three only with late binding. */
	const char *gpu;  /* the PCI address of the GPU that it serves, or NULL */
	const char *note; /* why it is not on a GPU's rail; NULL if it is */
	bool inherited;   /* it was bound for another container of the pod */
};

/* The DRA claim that a row is part of. All is NULL in a row of the device plugin's. */
struct claim_owner {
	const char *uid;
	const char *namespace;
	const char *name;
	const char *request;        /* "nics" or "nics/first-choice" */
	const char *interface_name; /* the claim's "interfaceName", or NULL */
	struct strings containers;  /* those of the row's pod that have the request */

	/* The rest is not stored. */
	struct strings pods;              /* all that PodResources last showed to use the claim */
	struct strings listed_containers; /* all of the row's pod that it has shown */
	int64_t shown_ms;                 /* when the claim was last known to be in use */
	uint64_t described;               /* a hash of what its CDI spec was made from */
	const char *withheld;             /* why it has long had no CDI spec, or NULL */
};

struct allocation {
	struct arena arena;
	uint64_t serial; /* names its file */
	bool unsaved;

	/* The owner. */
	const char *resource;
	struct strings ids; /* in natural order */
	uint64_t key;       /* a hash of both */
	struct claim_owner claim;

	enum unit_kind kind;
	bool binds_late;
	bool needs_interfaces; /* its pool had "multusNetworks" when the pod was admitted */
	const char *cdi_name;  /* of a CDI device that is this row's alone, or NULL */
	struct held_function *functions;
	size_t function_count;

	/* Each is NULL until the kubelet has told it. */
	const char *pod_namespace;
	const char *pod_name;
	const char *pod_uid;
	const char *container;

	int64_t made_ms;   /* of its Allocate; 0 if that was long ago, or not ours */
	bool confirmed;    /* the kubelet has shown it at least once */
	bool listed;       /* PodResources showed it in the last report */
	bool checkpointed; /* likewise, the checkpoint */
};

/* Zeroed, it is empty. A row stays at its address until it is removed. */
struct allocations {
	struct allocation **rows; /* oldest first */
	size_t count;
	uint64_t last_serial;
	uint64_t *removed; /* the serials of rows whose files are still to be deleted */
	size_t removed_count;

	/* Of the kubelet's last report, as in struct assignments. */
	struct error list_error;
	struct error checkpoint_error;

	bool kubelet_read; /* one report has had no unreadable source */
	bool complete;     /* and the journal has been read whole since */

	/* The functions that were in pods when the CNI's journal was last read. */
	struct arena attached_arena;
	struct map attached;
	bool has_strays; /* some of them were in no row */
};

void drop_allocations(struct allocations *table);

/* Adds a copy of the draft, with its functions. A serial of 0 takes the next one. */
struct allocation *allocations_add(struct allocations *table, const struct allocation *draft);
void allocations_remove(struct allocations *table, struct allocation *row);

/* Copies the function's strings. */
void allocation_add_function(struct allocation *row, const struct held_function *function);

/* Takes the row's IDs and CDI name from it. A row that has no function to wait for is removed. */
void allocations_release(struct allocations *table, struct allocation *row);

/*
 * Releases the rows that the kubelet must have given up, since it is allocating these IDs. Returns
 * true if there were any.
 */
bool allocations_vacate(struct allocations *table, const char *resource, const struct strings *ids);

/* The newest row that has this ID, and the device plugin's with exactly these IDs. Or NULL. */
struct allocation *allocations_find(const struct allocations *table, const char *resource,
				    const char *id);
struct allocation *allocations_find_exact(const struct allocations *table, const char *resource,
					  const struct strings *ids);

/* A row that has the function for itself, and of several one that is not released. Or NULL. */
const struct allocation *allocations_holder(const struct allocations *table,
					    const char *function_id);

/* The same for many functions. It is true until the table changes. */
struct holders {
	const struct allocations *table;
	struct map positions; /* of rows, by function */
};

struct holders allocations_holders(const struct allocations *table, struct arena *arena);
const struct allocation *holders_find(const struct holders *holders, const char *function_id);

/* False only if the function is known to be in no pod's hands. */
bool allocations_may_hold(const struct allocations *table, const char *function_id);

uint64_t allocation_key(const char *resource, const struct strings *ids);
bool allocation_has_id(const struct allocation *row, const char *id);

/* True if the row has exactly these IDs, whose allocation_key is given, and is no claim's. */
bool allocation_matches(const struct allocation *row, uint64_t key, const char *resource,
			const struct strings *ids);
bool allocations_overlap(const struct allocation *a, const struct allocation *b);

/* True if the kubelet gave both to one container. Several containers can have a claim's row. */
bool allocations_share_container(const struct allocation *a, const struct allocation *b);

/* The first function that the ID stands for, and the row's entry for a function. Or NULL. */
const struct held_function *allocation_function_of(const struct allocation *row, const char *id);
const struct held_function *allocation_function(const struct allocation *row,
						const char *function_id);

/* True if each of its IDs stands for a function. */
bool allocation_is_bound(const struct allocation *row);

/* Gives the row's unbound IDs the functions that overlapping rows have for them. */
void allocations_inherit(const struct allocations *table, struct allocation *row);

static inline bool allocation_is_released(const struct allocation *row)
{
	return !row->ids.count;
}

static inline bool allocation_is_claim(const struct allocation *row)
{
	return row->claim.uid;
}

static inline bool allocation_is_exclusive(const struct allocation *row)
{
	return row->kind != UNIT_SHARE;
}
