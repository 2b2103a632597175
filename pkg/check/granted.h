/* The RDMA devices that this container holds. */
#pragma once

#include "pkg/base/json.h"

#define GRANTED_FILE "/run/rdma/devices.json"

/* A string that is not known is NULL. */
struct granted_device {
	const char *name; /* the PCI address for a function with no RDMA device; never NULL */
	int port;
	const char *node; /* the path of its verbs node */
	const char *rail;
	bool has_plane; /* the pod has a device on each plane of that rail */
	int plane;
	const char *netdev;
	const char *pci_address;
	const char *gpu; /* a PCI address */
	bool misaligned; /* it is not known to be on the GPU's own rail */
	const char *note;
	int traffic_class;
	bool storage;    /* of a pool whose "purpose" keeps it from the job's collectives */
	bool unattached; /* a RoCE device that has no interface in the pod */
};

struct granted {
	const char *source; /* where the list came from */
	struct granted_device *items;
	size_t count;
};

/* Reads devices.json, or without it (in a pool of another plugin's format) /dev/infiniband. */
int granted_read(struct arena *arena, struct granted *out, struct error *err);

int granted_parse(const json_t *document, struct arena *arena, struct granted *out,
		  struct error *err);

/* Keeps the devices of a list with commas. A name that matches none is an error. */
int granted_select(struct granted *granted, const char *names, struct error *err);

/* The device that a verbs node belongs to now, or NULL. */
const char *granted_node_owner(const char *node, struct arena *arena);
