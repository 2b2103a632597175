/* The kubelet's report of which container holds which device ID, of any plugin. */
#pragma once

#include <errno.h>
#include <stdint.h>

#include "pkg/base/map.h"
#include "pkg/common/checkpoint.h"

/*
 * PodResources is current, but leaves out plain init containers and is empty just after the
 * kubelet starts. The checkpoint has those, but keeps deleted pods until its next write.
 */
enum assignment_source { SOURCE_LISTED, SOURCE_CHECKPOINT };

/* What one container holds of one resource. */
struct assignment {
	enum assignment_source source;
	const char *pod_namespace; /* these two only from PodResources */
	const char *pod_name;
	const char *pod_uid; /* only from the checkpoint */
	const char *container;
	const char *resource;
	bool dynamic;       /* of a DRA claim: resource is the driver, and IDs name devices */
	struct strings ids; /* no repeats */
	struct map id_positions;
};

/* A device of our own DRA driver's, as Prepare answered it. */
struct prepared_device {
	const char *pool;
	const char *device;
	const char *cdi_device;
};

/* A container names a DRA claim. PodResources shows that before any driver has prepared it. */
struct claim_use {
	const char *pod_namespace;
	const char *pod_name;
	const char *container;
	const char *claim; /* NULL for a container that has none, in a pod that has some */
	struct prepared_device *ours;
	size_t our_count;
};

struct assignments {
	struct arena arena;
	struct assignment *items;
	size_t count;
	struct claim_use *claim_uses;
	size_t claim_use_count;
	struct map positions;    /* of the items, by container and resource */
	int64_t asked_ms;        /* nothing that happened later is certain to show */
	struct error list_error; /* code is 0 if PodResources answered, -ENOENT with no socket */
	struct error checkpoint_error; /* likewise */
};

void drop_assignments(struct assignments *assignments);

/* Copies holder's strings, and merges with an earlier entry for the same container and resource. */
void assignments_add(struct assignments *assignments, const struct assignment *holder,
		     const char *id);

/* Adds the kubelet's checkpoint, or sets checkpoint_error. */
void assignments_add_checkpoint(struct assignments *assignments, const char *path);

/*
 * The error of a source that could not be read, or NULL. PodResources may be absent, but not the
 * checkpoint: the kubelet writes one as soon as any plugin has sent it a list.
 */
const struct error *assignments_trouble(const struct assignments *assignments);

/* True if an ID that the report lacks is held by nobody. */
static inline bool assignments_conclusive(const struct assignments *assignments)
{
	return !assignments_trouble(assignments);
}

/* True if there is no checkpoint and nothing else is amiss, as on a node that has had no plugin. */
static inline bool assignments_before_any_plugin(const struct assignments *assignments)
{
	return assignments->checkpoint_error.code == -ENOENT &&
	       (!assignments->list_error.code || assignments->list_error.code == -ENOENT);
}
