/*
 * The allocation table on disk: a file for each row, in <state-dir>/allocations. Storing one row
 * costs the same however many there are, damage spoils only that row, and removal needs no space.
 */
#pragma once

#include <jansson.h>

#include "pkg/daemon/model/allocations/allocations.h"

/*
 * Only a claim's row has version 2. A release that knows no claims would hand its functions out
 * again, and so must not start beside it.
 */
enum { ALLOCATION_FILE_VERSION = 2, ALLOCATION_FILE_MAX_BYTES = 4 * 1024 * 1024 };

char *allocation_files_dir(const char *state_dir); /* the caller frees it */

/* The caller owns the result. */
json_t *allocation_encode(const struct allocation *row);

/* Adds the row. Damage gives -EINVAL, and a later version -EPROTO. */
int allocation_decode(const json_t *root, uint64_t serial, int64_t now_ms,
		      struct allocations *table, struct error *err);

/*
 * Adds the stored rows, and needs no lock. Damaged files are passed over, and the first is
 * described in damage. Fails if a file cannot be read at all.
 */
int allocation_files_load(const char *dir, int64_t now_ms, struct allocations *table,
			  struct error *damage, struct error *err);

/*
 * Stores the rows that have changed, oldest first, and deletes the files of removed ones. The paths
 * that were written go into written, for the caller to sync.
 */
int allocation_files_save(const char *dir, struct allocations *table, struct arena *arena,
			  struct strings *written, struct error *err);

/* Deletes every file that is not a row's, and marks each row whose file differs as unsaved. */
void allocation_files_audit(const char *dir, struct allocations *table);
