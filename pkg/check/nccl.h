/*
 * NCCL's settings, and the GID that 2.21 and later choose on a RoCE port. The kernel shows every
 * namespace's GIDs to every pod and NCCL takes the first that fits, so in a shared pool it may be
 * another pod's.
 */
#pragma once

#include "pkg/base/findings.h"
#include "pkg/check/verbs/gid.h"

struct nccl_settings {
	long long gid_index;    /* NCCL_IB_GID_INDEX; negative if NCCL is to search */
	long long roce_version; /* NCCL_IB_ROCE_VERSION_NUM */
	bool ipv6;              /* NCCL_IB_ADDR_FAMILY */
	struct in6_addr range;  /* NCCL_IB_ADDR_RANGE */
	int range_bits;         /* of 128; 0 without a range */
};

/* From the environment, then NCCL_CONF_FILE or else ~/.nccl.conf, then /etc/nccl.conf. */
struct nccl_settings nccl_settings_read(void);

/* NCCL reads one file besides /etc/nccl.conf. Warns if the user's settings or ours are lost by
 * that. */
void nccl_judge_files(struct findings *findings);

long long nccl_choose_gid(const struct nccl_settings *settings, const struct gid_table *table);

/* Reports whether that choice is one of the pod's own. own_index is the entry that would do. */
void nccl_judge(const struct nccl_settings *settings, const struct gid_table *table,
		const struct own_addresses *own, int own_index, const char *subject,
		struct findings *findings);
