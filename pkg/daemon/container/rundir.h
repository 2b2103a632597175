/* The directories that containers see as /run/rdma: one for each set of IDs of a resource. */
#pragma once

#include "pkg/daemon/container/rundir_files.h"
#include "pkg/daemon/container/variables.h"

#define RUNDIRS_NAME "containers" /* in the state directory */

struct rundirs {
	char *root;
	char *nodes_root;    /* of the folders of node_folder.h */
	char *check_source;  /* the program in the daemon's own image; or NULL */
	char *check_binary;  /* its copy on the host, which is linked into each directory */
	struct text faults;  /* what every directory's faults.json has; empty for no such file */
	bool faults_written; /* since the daemon started */
	bool needs_label;    /* SELinux is on */
};

/* check_binary may be NULL. */
int rundirs_init(struct rundirs *rundirs, const char *state_dir, const char *check_binary,
		 struct error *err);

/* The path lives in the arena. */
const char *rundir_path(const struct rundirs *rundirs, const char *resource,
			const struct strings *ids, struct arena *arena);

/* The folder of device nodes that goes with the directory at path. It lives in the arena. */
const char *rundir_nodes_path(const struct rundirs *rundirs, const char *path, struct arena *arena);

/* Creates whatever is missing of the directory. */
int rundir_write(const struct rundirs *rundirs, const char *path, const struct rundir_files *files,
		 struct error *err);

/* Writes faults.json into every directory, now and later. Empty content removes it. */
void rundirs_set_faults(struct rundirs *rundirs, const char *content);

/*
 * The kubelet replays an Allocate answer for the life of the pod. This notes which functions the
 * answer had, and with by_path the paths that it gave for their verbs nodes.
 */
int rundir_note_nodes(const char *path, const struct node_source *source,
		      const struct container_devices *devices, bool by_path, struct error *err);

/* Fails if a noted path is no longer that of a verbs node of these devices. */
int rundir_check_nodes(const char *path, const struct node_source *source,
		       const struct container_devices *devices, struct error *err);

/* The functions that the answer had, in rail order. The list lives in the arena. */
struct strings rundir_noted_functions(const char *path, struct arena *arena);

/* Removes every directory, with its folder of nodes, but those at these paths. */
void rundirs_collect(const struct rundirs *rundirs, const struct strings *held);
