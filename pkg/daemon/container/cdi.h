/* Container Device Interface specs. Every string that is returned lives in the arena. */
#pragma once

#include "pkg/daemon/container/pciinfo.h"

#define CDI_DIR "/var/run/cdi"

/* The qualified name of a member of a pool. */
const char *cdi_member_name(const struct pool *pool, const struct member *member,
			    struct arena *arena);

/* The annotation for a pool's names. No two pools have
 * the same. */
const char *cdi_annotation_key(const struct pools *pools, const struct pool *pool,
			       struct arena *arena);

/* Defines those names. */
int cdi_write_pool(const struct node_source *source, const struct pools *pools,
		   const struct pool *pool, struct error *err);
bool cdi_pool_defined(const char *resource);

/* Whether the pool's spec gives each of these devices the nodes that it has in the list. */
bool cdi_pool_gives(const struct node_source *source, const struct pool *pool,
		    const struct container_devices *devices);

void cdi_remove_pool(const char *resource);

/* A row that is bound late, or is a claim's, has one CDI device in a spec of its own. */
const char *cdi_slots_name(const char *cdi_name, struct arena *arena);
bool cdi_slots_defined(const char *cdi_name);

/* *replaced tells whether there was a spec that said otherwise. */
int cdi_write_slots(const char *cdi_name, const struct container_edits *edits, bool *replaced,
		    struct error *err);

void cdi_remove_slots(const char *cdi_name);

/* Removes the specs of slots, but for these names. */
void cdi_collect_slots(const struct strings *cdi_names);

/* The name for a claim's row at that position. The caller frees it. */
char *cdi_claim_name(const char *uid, size_t position);

/* The way back from a qualified name. False if it is not a claim's. */
bool cdi_claim_parse(const char *qualified, struct arena *arena, const char **cdi_name,
		     const char **uid);
