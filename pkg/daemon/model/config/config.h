/* The daemon's configuration. Other plugins' formats are translated into this one model. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "pkg/daemon/model/selector/selector.h"

#define DEFAULT_VF_POOL "sriovlegacy" /* under any prefix */
#define DEFAULT_ETHER_POOL "rdma/rdma_shared_device_eth"
#define DEFAULT_INFINIBAND_POOL "rdma/rdma_shared_device_ib"

enum {
	CONFIG_MAX_POOLS = 64,
	CONFIG_MAX_RAILS = 32, /* NCCL's limit on devices */
	CONFIG_MAX_SLOTS = 10000,
	CONFIG_MAX_TOTAL_SLOTS = 100000, /* of all pools, so that they fit the chart's memory */
	CONFIG_MAX_DRA_SLOTS = 1000,
	CONFIG_MAX_DRA_NAME = 64, /* the longest attribute of a device */
	CONFIG_MAX_RAIL_NAME = 8, /* letters, digits, '_' and '-' */
	CONFIG_MAX_RAIL_GPUS = 64,
	CONFIG_MAX_PLANES = 4,
	CONFIG_MAX_DEVLINK_PARAMS = 32,
	CONFIG_MAX_SELECTORS = 64, /* alternatives in one "selectors" */
	CONFIG_MAX_LIST = 2048,    /* values of one key */
	CONFIG_MAX_WARNINGS = 100,
};

#define MEMLOCK_UNLIMITED UINT64_MAX

enum eswitch_wish { ESWITCH_AS_IS, ESWITCH_TO_LEGACY, ESWITCH_TO_SWITCHDEV };

/* An Open vSwitch bridge. The types are NULL for Open vSwitch's defaults. */
struct bridge_config {
	const char *name; /* NULL for no bridge */
	const char *datapath_type;
	const char *interface_type;
};

/* One PF of a rail. */
struct plane_config {
	struct selectors selectors;
	int num_vfs;                 /* 0 leaves the count alone */
	struct bridge_config bridge; /* of a "hardware" rail, only the first plane has one */
};

/* Who spreads traffic over a rail's planes: the job, with a function on each, or the adapter. */
enum multiplane { MULTIPLANE_SOFTWARE, MULTIPLANE_HARDWARE };

const char *multiplane_name(enum multiplane multiplane);

struct rail_config {
	const char *name;
	struct plane_config *planes; /* one for a rail that has "selectors" */
	size_t plane_count;
	enum multiplane multiplane;
	int mtu;             /* 0 leaves the MTU alone */
	struct strings gpus; /* PCI addresses */
	bool resize_when_idle;
	enum eswitch_wish eswitch;
	json_t *devlink_params; /* names to strings, integers and booleans; or NULL */
};

enum pool_mode { POOL_SHARED, POOL_SRIOV, POOL_HOSTDEV };
enum allocation_policy {
	ALLOCATION_SPREAD,
	ALLOCATION_PACK,
	ALLOCATION_BUNDLE,
	ALLOCATION_GPU,
	ALLOCATION_ORDERED
};
enum pool_purpose { PURPOSE_COMPUTE, PURPOSE_STORAGE };
enum pool_api { POOL_API_DEVICE_PLUGIN, POOL_API_DRA, POOL_API_COUNT };

const char *pool_mode_name(enum pool_mode mode);
const char *allocation_name(enum allocation_policy allocation);
const char *purpose_name(enum pool_purpose purpose);
const char *pool_api_name(enum pool_api api);

struct pool_config;

/*
 * Behaviour that no key sets. The parser chooses it by the file's format, so that a pool in another
 * plugin's format acts as that plugin's did.
 */
struct pool_traits {
	const char *name; /* as the ledger stores it */

	/* Towards the kubelet. */
	bool bare_socket_name; /* without the resource's prefix */
	bool ignores_ids;      /* Allocate accepts IDs that the pool does not have */
	bool no_topology;      /* devices have no NUMA node */
	bool prefers;          /* it answers GetPreferredAllocation */

	/* Members and their health. */
	bool rdma_optional;     /* a member needs RDMA only if its selector has "isRdma" */
	bool any_member_serves; /* a working member of any link type keeps the slots healthy */
	bool raises_links;      /* every member's netdev is set up */
	bool prepares_devices;  /* VFs and their PFs are made ready for a pod, or withheld */

	/* What a container receives. */
	bool run_rdma;         /* /run/rdma, which needs PreStartContainer and a state directory */
	bool first_port_nodes; /* the first port's issm and umad, whatever "management" says */
	bool userspace_nodes;  /* the vfio or uio node of a member that has such a driver */
	bool may_mknod;        /* the nodes' permissions are "rwm", not "rw" */
	bool ids_as_requested; /* PCIDEVICE_* has the kubelet's IDs, not functions in rail order */

	/* CDI. The kubelet replays names for running pods, so another plugin's must not change. */
	bool cdi_by_annotation; /* names go in an annotation, not in the answer's own field */
	bool shares_cdi_kind;   /* pools with these traits define each common member once */
	/* NULL where each pool has a kind of its own. */
	const char *(*cdi_kind)(const struct pool_config *pool, struct arena *arena);
	/* The name of the spec file that the replaced plugin may have left. NULL for none. */
	const char *(*leftover_cdi_spec)(const struct pool_config *pool, struct arena *arena);
};

/* Those of "pools", of "configList" and of "resourceList". */
extern const struct pool_traits own_pool_traits, config_list_traits, resource_list_traits;

/* Any other name, and NULL, gives our own. */
const struct pool_traits *pool_traits_named(const char *name);

struct pool_config {
	const char *resource_name; /* "prefix/name", valid for the kubelet */
	enum pool_api api;
	enum pool_mode mode;
	enum allocation_policy allocation;
	enum pool_purpose purpose;
	struct strings namespaces;      /* empty for all */
	struct strings multus_networks; /* those that attach it, as "namespace/name" */
	uint64_t memlock;               /* bytes or MEMLOCK_UNLIMITED; 0 leaves the limit alone */
	const struct pool_traits *traits;
	unsigned kinds; /* a bit (1 << function_kind) for each kind that may join */
	struct selectors selectors;
	struct strings rails;
	int slots; /* rdmaHcaMax */
	bool strict;
	bool management;
	bool exclude_topology;
	bool one_link_type;  /* InfiniBand members if there are any, else Ethernet */
	bool register_empty; /* register even with no devices */
	json_t *network;     /* the CNI config for "attach": "pod", or NULL */
	json_t *extra_info;  /* additionalInfo: "*" or an address, to strings by name; or NULL */
};

/*
 * The name of the pool's socket without ".sock", which no other pool of its config has. A pool in
 * another plugin's format has that plugin's, and so replaces a socket that it left. The caller
 * frees it.
 */
char *pool_socket_name(const struct pool_config *pool);

/* False if the pool's "namespaces" keep out that one's pods. NULL stands for an unknown one. */
static inline bool pool_admits(const struct pool_config *pool, const char *pod_namespace)
{
	return !pool->namespaces.count ||
	       (pod_namespace && strings_have(&pool->namespaces, pod_namespace));
}

struct config {
	struct arena arena;
	json_t *document;  /* owns the JSON that the pools point to; NULL for the defaults */
	bool rails_listed; /* false: rails are found from the PCIe tree */
	struct rail_config *rails;
	size_t rail_count;
	struct pool_config *pools;
	size_t pool_count;
	const char *topology_file; /* or NULL */
	int rescan_seconds;        /* 0: only on events */
	struct strings warnings;   /* for the log and inspect; each names the file */
	struct strings errors;     /* likewise: why a pool in another plugin's format was skipped */
};

/*
 * name is the file's name, for messages. prefix is --resource-prefix, or NULL if it was not
 * given. On success the caller owns *out.
 */
int config_parse(const char *name, const char *bytes, size_t len, const char *prefix,
		 struct config **out, struct error *err);

/* config_parse of a file, or the three default pools if path is NULL. */
int config_load(const char *path, const char *prefix, struct config **out, struct error *err);

void config_free(struct config *config); /* accepts NULL */

static inline void drop_config(struct config **config)
{
	config_free(*config);
}
