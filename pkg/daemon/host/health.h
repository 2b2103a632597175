/* Which ports count as working. A failure counts at once, a recovery once it has lasted. */
#pragma once

#include <stdint.h>

#include "pkg/daemon/host/inventory/inventory.h"

enum fault {
	FAULT_NONE,
	FAULT_PORT_DOWN,
	FAULT_ADMIN_DOWN,
	FAULT_NOT_CONFIGURED,
	FAULT_RECOVERING,
	FAULT_NO_GUID,
	FAULT_LINK_DISABLED,
	FAULT_VF_PORT_DOWN,
	FAULT_BEING_PREPARED,
	FAULT_RESIZING,
	FAULT_NOT_SET_UP,
	FAULT_NO_RDMA,
	FAULT_MISSING,
	FAULT_NO_STATE, /* the daemon cannot record an allocation */
	FAULT_COUNT,
};

const char *fault_name(enum fault fault); /* a label: "port-down" */
const char *fault_text(enum fault fault); /* follows a device's name: "has no link" */

/* True for the faults of a PF's port, which its VFs share. */
static inline bool fault_is_of_port(enum fault fault)
{
	return fault >= FAULT_PORT_DOWN && fault <= FAULT_RECOVERING;
}

/* Zeroed, it has seen no port. */
struct health {
	struct port_health *ports;
	size_t count;
};

void drop_health(struct health *health);

/* Notes a reading. Returns true if the state differs from the last one. */
bool health_observe(struct health *health, const char *function_id, int port, enum port_state state,
		    int64_t now_ms);

/*
 * Notes the snapshot's port states, except where a port has been read since its scan began, and
 * forgets the ports that it lacks.
 */
void health_observe_all(struct health *health, const struct inventory *inventory, int64_t begun_ms,
			int64_t now_ms);

/* Ends the recoveries that have lasted long enough. Returns true if there was one. */
bool health_advance(struct health *health, int64_t now_ms);

/* The verdict on the carrier of a PF's Ethernet link, which needs no RDMA device. */
enum fault health_of_link(const struct health *health, const struct function *pf);

/* The verdict on a PF's port, or with port 0 on its best port. */
enum fault health_of(const struct health *health, const struct inventory *inventory,
		     const struct function *pf, int port);
