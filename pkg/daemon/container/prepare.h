/*
 * The edits for a container's functions, and the files on the host that those edits refer to.
 *
 * The kubelet asks for the edits before the CNI attaches anything, and attaching a VF or a whole PF
 * can renumber its nodes. So the edits name something that can still be corrected before the
 * container is created: a folder of nodes, or a CDI device. They give plain paths only for a shared
 * pool, for a pool in another plugin's format, and where neither of the two can be had.
 */
#pragma once

#include "pkg/daemon/container/pciinfo.h"
#include "pkg/daemon/container/rundir.h"

struct container_context {
	const char *host_root;
	const char *state_dir;
	bool use_cdi;
	const struct rundirs *rundirs;
	const struct view *view;
};

/* What a container has of one pool. */
struct container_part {
	const struct pool *pool;
	const struct strings *ids;
	const char *cdi_name; /* of slots that are bound late, or of a claim; else NULL */
};

int prepare_edits(const struct container_context *context, const struct container_part *part,
		  const struct container_devices *devices, struct container_edits *out,
		  struct error *err);

/* For slots that have no functions yet. The edits name a CDI device that nothing defines so far. */
int prepare_unbound_edits(const struct container_context *context,
			  const struct container_part *part, struct container_edits *out,
			  struct error *err);

/* Defines that device. Gives -EAGAIN if it had to replace a spec that said otherwise. */
int prepare_bound_spec(const struct container_context *context, const struct container_part *part,
		       const struct container_devices *devices, struct error *err);

/*
 * Defines a claim's CDI device, with the nodes of the part's own devices. A runtime keeps one mount
 * and one value of a variable, so those describe all that the container has.
 */
int prepare_claim_spec(const struct container_context *context, const struct container_part *part,
		       const struct container_devices *own, const struct container_devices *all,
		       struct error *err);

/*
 * Before each start: makes the edits of prepare_edits give the functions' present nodes, or fails.
 */
int prepare_nodes(const struct container_context *context, const struct container_part *part,
		  const struct container_devices *devices, struct error *err);

/* Describes the functions in each of the directories. */
int prepare_rundirs(const struct container_context *context, const struct strings *paths,
		    const struct container_devices *devices, struct error *err);

/* Keeps the pool's CDI spec current, if it hands out CDI names. */
int prepare_pool_spec(const struct container_context *context, const struct pool *pool,
		      struct error *err);
