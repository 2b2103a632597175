/* Where things are, and what to do. The daemon and its read-only subcommands take the same. */
#pragma once

#include <stdbool.h>

struct options {
	const char *config_file;     /* NULL for the default pools */
	const char *resource_prefix; /* NULL if it was not given */
	const char *kubelet_root;
	const char *host_root;
	const char *state_dir;
	bool state_optional; /* do without the ledger if its directory cannot be written */
	const char *cni_state_dir;
	const char *cni_bin_dir;     /* NULL: no sweep */
	const char *check_binary;    /* or NULL */
	const char *metrics_address; /* or NULL */
	const char *node_name;       /* or NULL */
	const char *nri_socket;
	const char *ovs_socket;
	bool use_cdi;
};
