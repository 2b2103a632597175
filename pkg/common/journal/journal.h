/*
 * The CNI's state directory:
 *
 *   attachments/<key>   a record, written before anything changes
 *   copies/<key>        the same bytes, for when that file is damaged or lost
 *   claims/<device>     a symbolic link to the key that owns the device
 *   claims/link@pod:*   one more for each key, which shows without a search that it has claims
 *   lock                byte-range locks, which leave no files behind
 *
 * leases.h describes the rest. Only the holder of a key's lock changes its record or removes its
 * claims.
 */
#pragma once

#include "pkg/common/journal/record.h"
#include "pkg/common/journal/summary.h"

enum { JOURNAL_LOCK_WAIT_MS = 60 * 1000 };

/* The status of "rdma-cni sweep" if it ran, and the journal still has work for it. */
enum { SWEEP_EXIT_UNFINISHED = 3 };

/*
 * Each returns a descriptor that holds the lock until every copy of it is closed, or -EAGAIN
 * after the wait. The node's lock covers what renumbers uverbs devices; take it last.
 */
int journal_lock(const char *dir, const char *key, int wait_ms, struct error *err);
int journal_lock_node(const char *dir, struct error *err);

/* Keeps out the holders of the node's lock, but not others who share it: for binding idle VFs. */
int journal_share_node_lock(const char *dir, struct error *err);

/* Reads the record or its copy. Fails with -ENOENT for neither, and as record_decode does. */
int journal_read(const char *dir, const char *key, struct arena *arena, struct record *out,
		 struct error *err);
bool journal_has(const char *dir, const char *key);

/* False only if no string of the record is that text. It is far cheaper than reading the record. */
bool journal_may_mention(const char *dir, const char *key, const char *text);

/* Also true for a lease, half a record or journal_leave_trace. It reads nothing of other keys. */
bool journal_has_trace_of(const char *dir, const char *key);

/* Comes before a key's claims, and goes with them or with its record. */
int journal_leave_trace(const char *dir, const char *key, struct error *err);

/* Differs after any change to the record or its copy. 0 if it cannot tell. */
uint64_t journal_stamp(const char *dir, const char *key);

int journal_write(const char *dir, const struct record *record, struct error *err);
int journal_set_state(const char *dir, struct record *record, enum record_state state,
		      struct error *err);

/* Rewrites whichever of a record and its copy is damaged or missing. Returns 1 if it did. */
int journal_repair(const char *dir, const char *key, struct error *err);

/* Frees its own leases, then removes the record, its copy and half of one. It needs no space. */
int journal_remove(const char *dir, const char *key, struct error *err);

/* Seconds since the record last changed, or -1. */
long long journal_age(const char *dir, const char *key);

/*
 * The keys that have a record. With leftovers, also those with only claims, leases or half a
 * record. A missing folder is empty. After an error, out has what could be read.
 */
int journal_list(const char *dir, bool leftovers, struct arena *arena, struct strings *out,
		 struct error *err);

/* The first of those in any order, and the devices that have a claim. Both fail likewise. */
int journal_list_unsorted(const char *dir, struct arena *arena, struct strings *out,
			  struct error *err);
int journal_list_claimed(const char *dir, struct arena *arena, struct strings *out,
			 struct error *err);

/* Fails with -EEXIST if the device has an owner. */
int journal_claim(const char *dir, const char *device, const char *key, struct error *err);
const char *journal_owner(const char *dir, const char *device, struct arena *arena); /* or NULL */
int journal_read_owner(const char *dir, const char *device, struct arena *arena, const char **out,
		       struct error *err); /* the same, but it fails if it cannot tell */
/* Returns 1 or 0, or an error if it cannot tell. */
int journal_owns(const char *dir, const char *device, const char *key, struct error *err);
int journal_release(const char *dir, const char *device, struct error *err);
struct strings journal_claims_of(const char *dir, const char *key, struct arena *arena);

/* This boot's ID, or NULL if it cannot be read. */
const char *journal_boot_id(struct arena *arena);
