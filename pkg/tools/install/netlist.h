/* Our place in the cluster's network list, for "attach": "pod". */
#pragma once

#include "pkg/base/error.h"

/* What our entry names. NULL leaves the CNI its default. */
struct netlist_sockets {
	const char *daemon;
	const char *ovs;
};

/*
 * Makes ours the last plugin of the network that the runtime uses, which is the folder's first by
 * name, and takes it out of every other. Writes nothing if that is so already.
 * -ENOENT means that the folder holds no network yet.
 */
int netlist_join(const char *conf_dir, const struct netlist_sockets *sockets, struct error *err);

/* Undoes netlist_join. */
int netlist_leave(const char *conf_dir, struct error *err);
