/*
 * What the rest of the daemon calls. This file turns rows of the allocation table into lists of
 * functions for prepare.c.
 */
#pragma once

#include "pkg/daemon/container/collect.h"
#include "pkg/daemon/container/prepare.h"

/*
 * Adds what these IDs stand for in the row, or with no row in the pool. An unbound slot adds
 * nothing, and a vanished device is an error.
 */
int container_devices_add(struct container_devices *devices, const struct pool *pool,
			  const struct allocation *row, const struct strings *ids,
			  struct error *err);

/* The edits that give a container the row's devices. Writes the files that they refer to. */
int container_edits(const struct container_context *context, const struct allocation *row,
		    const struct strings *ids, struct container_edits *out, struct error *err);

/* Writes the CDI spec of a row that was bound late, unless it has one. */
int container_write_spec(const struct container_context *context, const struct allocation *row,
			 struct error *err);

/*
 * Before each start of the row's container: checks that its edits still give it its own nodes and
 * that it has the interfaces that its pool demands, and writes all that it has from our pools into
 * each of its /run/rdma directories.
 */
int container_prepare_start(const struct container_context *context,
			    const struct allocations *table, const struct allocation *row,
			    const struct attachment_summaries *journal, struct error *err);

/*
 * Writes the CDI spec and the /run/rdma of a claim's row. Gives -ENETDOWN while the pod lacks a
 * network that the pool demands. No container can then be made from the row.
 */
int container_prepare_claim(const struct container_context *context,
			    const struct allocations *table, const struct allocation *row,
			    const struct attachment_summaries *journal, struct error *err);

/* Whether the claim's CDI spec and its /run/rdma are still there. */
bool container_claim_has_files(const struct container_context *context,
			       const struct allocation *row);

/* Fails unless the CNI has attached the network of the row's pool to the row's pod. */
int container_check_network(const struct pool *pool, const struct allocations *table,
			    const struct allocation *row,
			    const struct attachment_summaries *journal, struct error *err);

/* The error for IDs whose Allocate answer is not on record. */
int container_refuse_unrecorded(const char *resource, const struct strings *ids, struct error *err);

/* Removes the CDI specs of released rows, so that no container can still be made from one. */
void container_collect_specs(const struct pools *pools, const struct allocations *table);

/* Removes all the files that no row accounts for. The table must have every holder. */
void container_collect(const struct container_context *context, const struct allocations *table);
