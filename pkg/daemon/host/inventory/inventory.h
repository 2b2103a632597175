/* An immutable snapshot of the host's network functions and GPUs. */
#pragma once

#include "pkg/base/mem.h"
#include "pkg/base/text.h"
#include "pkg/kernel/netlink/devlink.h"

enum link_type { LINK_UNKNOWN, LINK_ETHER, LINK_INFINIBAND };

/* "ether", "infiniband" or "unknown". */
const char *link_type_name(enum link_type type);

enum port_state { PORT_UNKNOWN, PORT_DOWN, PORT_INIT, PORT_ARMED, PORT_ACTIVE };

const char *port_state_name(enum port_state state);

struct rdma_port {
	int number;
	enum link_type link_type;
	enum port_state state; /* below a visible PF, only read for an InfiniBand VF */
	int rate_mbps;         /* 0 if unknown, and for a port that is not active */
	const char *umad;      /* names under /dev/infiniband, or NULL */
	const char *issm;
};

struct rdma_device {
	const char *name;
	const char *uverbs; /* name under /dev/infiniband; NULL on a multi-plane SMI device */
	const char *ucm;
	bool lacks_guid; /* its node GUID is all zeros or all ones, so rdma_cm cannot use it */
	bool software;   /* Soft-RoCE: it is in sys/class/infiniband, not below the function */
	struct rdma_port *ports; /* by number, without a switchdev PF's representor ports */
	size_t port_count;
};

/* A function's own netdev: never a representor or an IPoIB child. */
struct netdev {
	const char *name;
	enum link_type link_type;
	int port;              /* from 1 */
	const char *master;    /* the bond, bridge, VRF or switch that it is enslaved to, or NULL */
	bool master_stands_in; /* that is an Ethernet bond or bridge, which takes its frames */
	bool admin_down;       /* this and the next two are not read for a VF whose PF is visible */
	bool no_carrier;
	int mtu;
	int index; /* not read for an Ethernet VF whose PF is visible */
};

struct eswitch_param {
	const char *name;
	struct devlink_value value;
	const struct error *error; /* why it has none */
};

/* What devlink says of a PF. */
struct eswitch {
	const struct error *error; /* why it says nothing */
	enum eswitch_mode mode;
	const struct error *mode_error;
	struct eswitch_param *params; /* those that the scan was asked for */
	size_t param_count;
};

/* Begins the alias of a representor that the daemon has set down; it outlasts a restart. */
#define LOWERED_ALIAS "[no uplink]"

struct representor {
	struct netdev netdev; /* its name, index and admin_down */
	bool lowered;
};

enum function_kind { FUNCTION_PF, FUNCTION_VF, FUNCTION_SF };

/* The PCI function through which a Data Direct card reaches the GPU on that function's switch. */
struct dma_function {
	const char *pci_address;
	const char *path; /* as in struct function */
	const char *card; /* what its product data has in common with the card's PFs */
};

/* A PCI network function or a subfunction, with or without RDMA. */
struct function {
	const char *id;          /* the PCI address, or a subfunction's name (mlx5_core.sf.4) */
	const char *pci_address; /* this and the next four are its parent's for a subfunction */
	const char *vendor;      /* four lower-case hex digits */
	const char *device;
	const char *driver;     /* NULL if unbound */
	const char *acpi_index; /* or NULL */
	const char *path;       /* resolved, below the host root: "sys/devices/pci0000:15/..." */
	enum function_kind kind;
	int numa_node;             /* -1 if unknown */
	const struct function *pf; /* NULL for a PF, and for a VF whose PF is hidden (in a guest) */
	int index;                 /* virtfnN or sfnum; -1 without a PF */
	int num_vfs;
	int total_vfs;
	int pcie_mts; /* the most that a PF's link can carry, over all lanes; else 0 */
	const struct dma_function *data_direct; /* only of a PF; or NULL */
	const struct eswitch *eswitch;          /* only of a PF; NULL unless it was asked for */
	const struct representor *representor;  /* likewise, of a switchdev PF's VF */
	const char *setup_failure; /* why the daemon's last change to this PF failed, or NULL */
	bool switchdev;
	bool has_default_route; /* the host has one on it, or on an interface above it */
	bool network_manager;   /* a VF that the host uses, and that NetworkManager manages */
	bool no_fabric; /* it leads to no network: an InfiniBand function that manages NVSwitches */
	bool link_disabled;   /* a VF whose PF has it at link state "disable" */
	bool being_prepared;  /* the daemon is changing this VF; its names are the old ones */
	bool netdev_recalled; /* this and the next: the ledger filled in what the host hides now */
	bool rdma_recalled;
	bool rdma_elsewhere; /* it has a verbs node, but its RDMA device is in another namespace */
	enum link_type link_type; /* its RDMA port's, else its netdev's, else its PF's */
	const char *pkey;         /* InfiniBand: the text of the first port's pkeys/0 */
	const char *user_node;    /* "/dev/vfio/7" or "/dev/uio0" under a userspace driver */
	const char *host_use;     /* why the host needs it ("enslaved to bond0"), or NULL */

	/* Both are sorted by name, and empty on the host while the function is inside a pod. */
	struct netdev *netdevs;
	size_t netdev_count;
	struct rdma_device *rdma;
	size_t rdma_count;
};

/* By the firmware's table, in which a node is 10 from itself. */
struct numa_distance {
	int node;
	int distance;
};

struct gpu {
	const char *pci_address;
	const char *vendor;
	const char *path; /* as in struct function */
	const char *uuid; /* "GPU-..." where NVIDIA's driver gives it, or NULL */
	int numa_node;
	int minor;           /* of its /dev/nvidiaN, or -1 */
	bool passed_through; /* bound to vfio-pci, so its driver gives it no index */
	struct numa_distance *numa_distances; /* from its node; none if they are unknown */
	size_t numa_distance_count;
};

struct inventory {
	struct arena arena;
	struct function *functions; /* in address order; subfunctions follow their parent */
	size_t function_count;
	struct gpu *gpus; /* in address order, which is also the order of GPU indexes */
	size_t gpu_count;
	const struct bridges *bridges; /* no scan reads them, so that none waits; or NULL */
	bool netns_exclusive;          /* the RDMA namespace mode */
	bool has_uverbs;               /* the ib_uverbs module is loaded */
	bool has_rdma_cm;              /* /dev/infiniband/rdma_cm exists */
	bool has_vhost_net;            /* /dev/vhost-net and /dev/net/tun both exist */
};

/* What a scan can do without, because it costs a call to the firmware for each VF. */
struct scan_extras {
	bool vf_pkeys;
	bool vf_links;  /* link_disabled, and the port states of InfiniBand VFs */
	bool eswitches; /* with representors */
	struct strings devlink_params;
};

/*
 * Reads sys, dev and proc below host_root, and this namespace's addresses and routes. It can
 * block on firmware, and may run on any thread. A host with no RDMA is no error, and a
 * shortage of descriptors or memory is. The caller owns *out.
 */
int inventory_scan(const char *host_root, struct scan_extras extras, struct inventory **out,
		   struct error *err);

/* Takes a PF's VFs out of a snapshot that is not shared yet, as if it had none. */
void inventory_hide_vfs(struct inventory *inventory, const char *pf_id);

void inventory_free(struct inventory *inventory); /* accepts NULL */

static inline void drop_inventory(struct inventory **inventory)
{
	inventory_free(*inventory);
}

/* By id, in logarithmic time for a PCI address. NULL if there is none. */
const struct function *inventory_find(const struct inventory *inventory, const char *id);

/* By a device plugin's ID: a UUID, an index or a PCI address, each with or without "::<n>". */
const struct gpu *inventory_find_gpu(const struct inventory *inventory, const char *id);

/* The GPU behind a device of a DRA driver, or NULL. */
const struct gpu *inventory_find_dra_gpu(const struct inventory *inventory, const char *driver,
					 const char *device);

/* The function's first RDMA device that has a verbs node, or NULL. */
const struct rdma_device *function_verbs_device(const struct function *function);

/* That device, or while ib_uverbs is not loaded the function's first; or NULL. */
const struct rdma_device *function_main_device(const struct function *function);

/* The port of its main device with that number, or NULL. */
const struct rdma_port *function_port(const struct function *function, int number);

/* The netdev of that RDMA port, else the function's first, or NULL. */
const struct netdev *function_netdev(const struct function *function, int port);

/* Whether function is a port whose RDMA device a hardware bond has merged into carrier's. */
bool function_merged_into(const struct function *function, const struct function *carrier);

/* Whether the PF is a port of a hardware bond: the one with the RDMA device, or another. */
bool function_in_hardware_bond(const struct inventory *inventory, const struct function *pf);

/*
 * Reads a port's state afresh, for changes that raise no event. path is the function's. It can
 * block on firmware, and may run on any thread.
 */
enum port_state inventory_read_port(const char *host_root, const char *path,
				    const char *rdma_device, int port);
