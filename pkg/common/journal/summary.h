/* What the daemon may know of the CNI's journal. Reading takes no lock and changes nothing. */
#pragma once

#include "pkg/base/map.h"
#include "pkg/base/text.h"
#include "pkg/kernel/netlink/address.h"

#define JOURNAL_DIR "/var/lib/cni/rdma-cni"

/* In both structs, a string that is not known is NULL. */
struct attached_link {
	const char *ifname;      /* inside the pod */
	const char *function_id; /* the function that moved, or a child's parent */
	const char *master;      /* the parent netdev of a child, else NULL */
	const char *rail;
	const char *hardware_address; /* that ADD left it with */
	int traffic_class;            /* -1 if the network sets none */
	struct ip *addresses;         /* those that ADD gave it in the pod */
	size_t address_count;
	bool unrouted; /* it is known to reach only the subnets of those addresses */
};

struct attachment_summary {
	bool finished; /* its ADD ran to the end, and no undo has begun */
	const char *container_id;
	const char *netns; /* the path on the host */
	const char *pod_namespace;
	const char *pod_name;
	const char *pod_uid;
	struct strings resource_names; /* those that the daemon resolved for it */
	struct attached_link *links;
	size_t link_count;
};

struct attachment_summaries {
	struct attachment_summary *items;
	size_t count;
	struct error error; /* the first thing that could not be read; its code is 0 if none */
};

/* Remembers finished records, so that only changed ones are read again. Zeroed, it is empty. */
struct journal_cache {
	struct arena arena;
	struct cached_record **records;
	struct map positions; /* by key */
};

void drop_journal_cache(struct journal_cache *cache);

/*
 * Lists every attachment, finished or not. One that has claims and no usable record shows as
 * unfinished, with its container ID and claimed functions alone. A missing dir gives none.
 * Returns out->error.code: after an error the list holds what could be read, and a function's
 * absence from it proves nothing.
 */
int journal_summarize(const char *dir, struct arena *arena, struct attachment_summaries *out);
int journal_summarize_cached(struct journal_cache *cache, const char *dir, struct arena *arena,
			     struct attachment_summaries *out);

/* Only the records of pods that have this UID or this name, either of which may be NULL. */
int journal_summarize_pod(struct journal_cache *cache, const char *dir, const char *pod_uid,
			  const char *pod_name, struct arena *arena,
			  struct attachment_summaries *out);
