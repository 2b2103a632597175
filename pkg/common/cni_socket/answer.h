/* The daemon's answer: which devices and rails a pod's units stand for on this node. */
#pragma once

#include "pkg/base/json.h"
#include "pkg/common/cni_socket/protocol.h"

/* Strings and JSON are borrowed from the answer, and NULL if absent. */
struct unit_device {
	const char *id;
	const char *pci_address;
	const char *pf;
	const char *rail;
	bool has_plane; /* the unit has a device on each of several planes of that rail */
	int plane;      /* from 0 */
	const char *netdev;
	const char *rdma_device;
	int port;
	const char *link_type;
	const char *bridge; /* the Open vSwitch bridge for its representor */
	const char *interface_type;
};

void answer_put_device(json_t *out, const struct unit_device *device);

/* -EAGAIN becomes CNI's "try again later". The caller owns the result. */
json_t *answer_refusal(const struct error *err);

struct resolved_unit {
	const char *resource_name;
	const char *device_id;
	const char *interface_name; /* that its claim asks for */
	bool shared;
	bool spare; /* set by the CNI: it is attached only because no other attachment has asked */
	json_t *network;
	struct unit_device *devices;
	size_t device_count;
};

/* A zeroed answer is empty. */
struct answer {
	json_t *root;
	bool verified;   /* the kubelet confirmed that the pod holds these units */
	bool has_claims; /* so the daemon must be told when they are attached */
	struct resolved_unit *units;
	size_t unit_count;
	const json_t *node_rails; /* the names of all of the node's rails, or NULL */
};

/* A refusal gives -EACCES, "try again" -EAGAIN, and anything unreadable -EPROTO. */
int answer_decode(const char *bytes, size_t len, struct arena *arena, struct answer *out,
		  struct error *err);
void drop_answer(struct answer *answer);

/* True if a JSON list has this string. */
bool json_list_has(const json_t *list, const char *text);
