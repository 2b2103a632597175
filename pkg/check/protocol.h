/* What two pods tell each other: one JSON object a line. The other pod is not trusted. */
#pragma once

#include "pkg/base/json.h"
#include "pkg/check/trial.h"

enum {
	PROTOCOL_VERSION = 1,
	PROTOCOL_MAX_BYTES = 128 * 1024,
	PROTOCOL_MAX_RAILS = 64,
	PROTOCOL_MAX_PROBLEM = 256,
};

/* One adapter. Text that is not known is empty. Text that is too long is cut. */
struct offer {
	char rail[16];
	bool has_plane; /* an earlier release sends none */
	int plane;
	char device[IBV_SYSFS_NAME_MAX];
	char pci_address[PCI_ADDRESS_SIZE];
	char problem[PROTOCOL_MAX_PROBLEM];
	bool roce;
	bool has_gpu;
	struct in6_addr address;
	int prefix_len;     /* of a RoCE address, out of 128; else 0 */
	struct in6_addr ip; /* the pod's address on the rail, or :: */
	bool has_cm;        /* rdma_cm binds that address to the device */
	int mtu;
	int rate_mbps;
};

/* Each pod's first message. */
struct hello {
	struct trial_limits limits;
	struct offer offers[PROTOCOL_MAX_RAILS];
	size_t offer_count;
	bool tests_ip;     /* the first release has no steps for IP and rdma_cm */
	bool tries_across; /* nor does it try rails that only one pod has */
	bool lacks_librdmacm;
};

/* Every later message: how the sender's last step went. */
struct step {
	char problem[PROTOCOL_MAX_PROBLEM];
	int code;          /* 0, or a negative errno with a problem */
	bool has_endpoint; /* after the step that opens a queue */
	struct queue_address endpoint;
	int port; /* after a step in which the sender began to listen; else 0 */
};

/* Both append one line. */
void protocol_write_hello(const struct hello *hello, struct text *out);
void protocol_write_step(const struct step *step, struct text *out);

/* Give -EPROTONOSUPPORT for another version of the protocol, and -EPROTO for anything else. */
int protocol_read_hello(const char *line, size_t len, struct hello *out, struct error *err);
int protocol_read_step(const char *line, size_t len, struct step *out, struct error *err);
