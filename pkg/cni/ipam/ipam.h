/*
 * Runs one verb on the IPAM plugins of several links. Those known to keep to the node run side by
 * side. Others take turns: whereabouts needs 9 MiB or more for each call, and its cluster-wide
 * lock lets all the calls of one pod in together.
 */
#pragma once

#include "pkg/cni/ipam/process_group.h"
#include "pkg/common/journal/record.h"

struct ipam_call {
	const struct record_lease *lease;
	json_t *config;
	const char *type;
	bool awaits_turn;
	pid_t pid;
	int output;

	/* After ipam_finish: */
	bool succeeded;
	int refusal; /* the code of the plugin's own error object, or 0 if it gave none */
	json_t *result;
	struct error error;
};

/* Fill in the first members and zero the rest. */
struct ipam {
	const char *verb;
	const char *container_id;
	const char *netns;
	const char *cni_path;
	const json_t *additions; /* members to add to each config, such as prevResult; or NULL */
	int wait_ms;             /* 0 for the verb's usual limit */

	struct ipam_call *calls; /* one for each lease */
	size_t count;
	struct process_group process_group;
	struct arena arena;
};

/* Gives -ENOENT, with advice, unless the lease's plugin is on the path. */
int ipam_check_installed(const struct record_lease *lease, const char *cni_path, struct error *err);

/* False if every plugin is known to work without its link, and so can run while links change. */
bool ipam_needs_links(const struct record_lease *leases, size_t count);

/* True if every plugin is known to ask nothing beyond this node. */
bool ipam_is_local(const struct record_lease *leases, size_t count);

/* Each distinct "network (plugin)" of the leases, joined by commas. */
const char *ipam_networks(const struct record_lease *leases, size_t count, struct arena *arena);

/* A call that cannot start fails in ipam_finish. */
void ipam_start(struct ipam *ipam, const struct record_lease *leases, size_t count);

/* Waits for every call. Returns the first one that failed, or NULL. It can be called again. */
const struct ipam_call *ipam_finish(struct ipam *ipam);

void drop_ipam(struct ipam *ipam);

/* The path of the first program of this name on a CNI_PATH, or NULL. */
const char *cni_path_find(const char *cni_path, const char *name, struct arena *arena);
