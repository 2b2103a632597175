/* The keys that describe one link, at the top level of a config or in an entry of "rails". */
#pragma once

#include "pkg/cni/netconf/addressing.h"
#include "pkg/cni/netconf/request.h"
#include "pkg/common/ovsdb/port.h"
#include "pkg/kernel/netlink/vf.h"

enum { UNSET = -1, LINK_WAIT_DEFAULT_S = 15, LINK_WAIT_MAX_S = 60 };

/* Strings and JSON are borrowed from the config, and NULL if absent or empty. */
struct link_settings {
	const char *rail;
	int plane; /* UNSET on a rail that has none */
	const char *device_id;
	const char *pci_bus_id;
	const char *master;
	const char *device;
	const char *kernel_path;
	struct hwaddr hwaddr;

	json_t *ipam;
	json_t *dns;
	struct ip gateways[ADDRESSING_FAMILIES]; /* IPv4's and IPv6's; either may be absent */
	json_t *routes;
	json_t *sysctl;
	int mtu; /* 0 to leave it */
	struct hwaddr mac;
	uint64_t guid;         /* 0 to leave it */
	struct vf_settings vf; /* without the MAC and the GUIDs */

	const char *bridge; /* these three are for a switchdev VF's representor */
	const char *interface_type;
	json_t *trunk;

	const char *mode;
	int pkey; /* 0 for the parent's */
	int broadcast_queue;
	bool link_in_container;

	int link_wait_seconds;
	bool link_wait_is_given;
	bool rdma_isolation;
	int source_routing; /* this and the rest may be UNSET */
	int traffic_class;
	int rdma_cm_tos;
};

struct link_settings link_settings_default(void);

/* Reads the keys that the persona knows over those already in settings. */
int link_settings_read(const json_t *object, enum persona persona, struct link_settings *settings,
		       struct error *err);

/* Refuses keys that contradict each other. */
int link_settings_check(const struct link_settings *settings, struct error *err);

/* Refuses, with -EOPNOTSUPP, keys that belong to the other link type. */
int link_settings_check_type(const struct link_settings *settings, bool infiniband,
			     struct error *err);

bool link_settings_disable_link(const struct link_settings *settings);

/* The first key that only a representor's port can have, or NULL. */
const char *link_settings_port_key(const struct link_settings *settings);

/* "routes", "sysctl" and "trunk", which were checked when they were read. */
struct routes settings_routes(const struct link_settings *settings, struct arena *arena);
struct sysctls settings_sysctls(const struct link_settings *settings, struct arena *arena);
struct ovs_trunks settings_trunks(const struct link_settings *settings);

/* How long ADD waits for an InfiniBand link, or for a router advertisement. */
int link_settings_wait_seconds(const struct link_settings *settings);

/* The names of the keys, then those in more, then NULL. */
const char **link_settings_keys(const char *const *more, struct arena *arena);

/* For values that also come from the pod. Errors name key. Empty text leaves *out alone. */
int settings_parse_mac(const char *key, const char *text, struct hwaddr *out, struct error *err);
int settings_parse_guid(const char *key, const char *text, uint64_t *out, struct error *err);
