/* Open vSwitch's bridges at one moment, without the ports that come and go with pods. */
#pragma once

#include <stdint.h>

#include "pkg/common/ovsdb/ovsdb.h"

#define BRIDGE_OWNER "rdma-device-plugin" /* in the external_ids of what the daemon makes */
#define UPLINK_KEY "uplink-of"            /* likewise, with the address of an uplink's PF */

/* In both structs, text that is empty in the database is NULL. */
struct bridge {
	const char *name;
	const char *datapath_type; /* "system" for the default */
};

/* One interface. */
struct bridge_link {
	const char *name;
	const char *bridge;
	const char *type; /* "system" for a plain netdev */
	const char *port_uuid;
	const char *uplink_of;
	const char *error; /* why ovs-vswitchd has not taken it */
	int mtu_request;
	bool taken;
	bool ours;
};

struct bridges {
	const char *error; /* why there is nothing else */
	struct bridge *items;
	size_t count;
	struct bridge_link *links;
	size_t link_count;
	bool offloads; /* these two are what other_config asks for */
	bool has_doca;

	/* What is known of ovs-vswitchd. The digest leaves these out. */
	long long applied; /* the number of the last change that it has applied */
	bool is_behind;    /* there is a later one */
	bool has_pid_file; /* it holds the lock of its pid file, beside the database's socket */

	uint64_t digest;  /* equal for equal content */
	int64_t asked_ns; /* it has every change that was made before then */
};

/* Both block for some seconds at most, and may run on any thread. The result is in the arena. */
const struct bridges *bridges_read(const char *socket_path, struct arena *arena);
int bridges_select(struct ovsdb *db, struct arena *arena, struct bridges *out, struct error *err);

/* In place of a reading that is of no use, because ovs-vswitchd has stopped. */
const struct bridges *bridges_without_vswitchd(const char *socket_path, int64_t asked_ns,
					       struct arena *arena);

const struct bridges *bridges_copy(const struct bridges *bridges, struct arena *arena);

/* Each gives NULL if there is none. */
const struct bridge *bridges_find(const struct bridges *bridges, const char *name);
const struct bridge_link *bridges_find_link(const struct bridges *bridges, const char *name);
