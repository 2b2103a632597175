/* A network's config, for rdma-cni or for a plugin that it replaces, in one model. */
#pragma once

#include "pkg/cni/netconf/settings.h"

#define DAEMON_SOCKET "/var/lib/rdma-device-plugin/cni.sock"

enum {
	NETWORK_MAX_PLANES = 4,
};

enum attach {
	ATTACH_AUTO,
	ATTACH_SRIOV,
	ATTACH_HOST_DEVICE,
	ATTACH_MACVLAN,
	ATTACH_IPOIB,
	ATTACH_RDMA,
	ATTACH_POD,
	ATTACH_IPVLAN,
};

/* What a pod's author can set, through annotations. None of it is trusted. */
struct pod_runtime_config {
	const char *device_id;
	struct hwaddr mac;
	uint64_t guid;
	const char *rdma_name;
};

struct rail_entry {
	/* The top level's, overridden by the rail's and then the plane's. */
	struct link_settings settings;
	bool is_base; /* its rail has entries for planes too, so it is no link by itself */
	bool names_device;
	bool names_master;
};

/* Strings and JSON are borrowed from config. */
struct network {
	const json_t *config;
	enum persona persona;
	enum attach attach;
	bool all_units; /* "units": "all" */
	const char *resource_name;
	const char *daemon_socket;
	const char *ovs_socket;
	const char *device_info_file;
	struct link_settings top;
	struct rail_entry *rails;
	size_t rail_count;
	struct pod_runtime_config runtime_config;
};

/* The value of "attach" or what the persona implies, even from a config that has errors. */
enum attach network_attach_of(const json_t *config, enum persona persona);

/* mac_arg is CNI_ARGS's MAC, or NULL. A wait for ib-kubernetes gives -EAGAIN. */
int network_read(const json_t *config, enum persona persona, const char *mac_arg,
		 struct arena *arena, struct network *out, struct error *err);

/* Refuses an unknown key that looks like one that isolates tenants. Only ADD may fail for it. */
int network_check_isolation_keys(const struct network *network, struct error *err);

/* Logs the keys of a config for rdma-cni that have no effect, with the likely ones. */
void network_warn_of_unknown_keys(const struct network *network);

/* The entry for a plane, else for its rail, or NULL. A rail without planes is its own plane 0. */
const struct rail_entry *network_rail(const struct network *network, const char *rail, int plane);
