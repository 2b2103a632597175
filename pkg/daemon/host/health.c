#include "pkg/daemon/host/health.h"

#include <string.h>

#include "pkg/base/backoff.h"

/* With a reading once a second, the longest wait keeps a stable link's return under 10 s. */
enum { WAIT_FIRST_MS = 2000, WAIT_LONGEST_MS = 7000, FLAP_WINDOW_MS = 60000 };

/* A PF's carrier is noted as one more port. Real ones count from 1. */
enum { PORT_OF_LINK = 0 };

struct port_health {
	char *function_id;
	int port;
	enum port_state state;
	bool recovering;
	int64_t wait_ms; /* 0 until the port has failed */
	int64_t read_at;
	int64_t failed_at;
	int64_t trusted_at;
};

static const struct {
	const char *name;
	const char *text;
} faults[FAULT_COUNT] = {
	[FAULT_NONE] = { "none", "works" },
	[FAULT_PORT_DOWN] = { "port-down", "has its port down" },
	[FAULT_ADMIN_DOWN] = { "admin-down", "is administratively down" },
	[FAULT_NOT_CONFIGURED] = { "no-subnet-manager", "has a link, but no subnet manager" },
	[FAULT_RECOVERING] = { "recovering", "is back, and its link must first stay up" },
	[FAULT_NO_GUID] = { "no-guid", "has no node GUID, and gets one only while it is idle and "
				       "its PF is visible" },
	[FAULT_LINK_DISABLED] = { "vf-link-disabled", "has the link state \"disable\", which is "
						      "changed only while it is idle" },
	[FAULT_VF_PORT_DOWN] = { "vf-port-down",
				 "has no link, though its PF has; if that lasts, the subnet "
				 "manager must have virtualization on" },
	[FAULT_BEING_PREPARED] = { "being-prepared", "is being given its identity and its link" },
	[FAULT_RESIZING] = { "resizing", "is withdrawn until its rail has the new \"numVfs\"" },
	[FAULT_NOT_SET_UP] = { "not-set-up",
			       "awaits its rail's \"eswitch\", \"devlinkParams\" or \"bridge\"" },
	[FAULT_NO_RDMA] = { "no-rdma-device", "has no RDMA device" },
	[FAULT_MISSING] = { "missing", "is missing" },
	[FAULT_NO_STATE] = { "state-unwritable", "cannot be written" },
};

const char *fault_name(enum fault fault)
{
	return faults[fault].name;
}

const char *fault_text(enum fault fault)
{
	return faults[fault].text;
}

void drop_health(struct health *health)
{
	for (size_t i = 0; i < health->count; i++)
		free(health->ports[i].function_id);
	free(health->ports);
	*health = (struct health){ 0 };
}

static struct port_health *find_port(const struct health *health, const char *function_id, int port)
{
	for (size_t i = 0; i < health->count; i++) {
		if (health->ports[i].port == port &&
		    str_eq(health->ports[i].function_id, function_id))
			return &health->ports[i];
	}
	return NULL;
}

static void note_failure(struct port_health *entry, int64_t now_ms)
{
	bool flapping = entry->wait_ms && now_ms - entry->failed_at < FLAP_WINDOW_MS;

	entry->wait_ms =
		backoff_next(flapping ? entry->wait_ms : 0, WAIT_FIRST_MS, WAIT_LONGEST_MS);
	entry->failed_at = now_ms;
}

bool health_observe(struct health *health, const char *function_id, int port, enum port_state state,
		    int64_t now_ms)
{
	struct port_health *entry = find_port(health, function_id, port);

	if (state == PORT_UNKNOWN)
		return false;
	if (!entry) {
		health->ports = xrealloc(health->ports, health->count + 1, sizeof(*entry));
		entry = &health->ports[health->count++];
		*entry = (struct port_health){ .function_id = xstrdup(function_id), .port = port };
	}
	entry->read_at = now_ms;
	if (entry->state == state)
		return false;
	if (entry->state == PORT_ACTIVE)
		note_failure(entry, now_ms);
	entry->state = state;
	entry->recovering = state == PORT_ACTIVE && entry->wait_ms;
	entry->trusted_at = now_ms + entry->wait_ms;
	return true;
}

static const struct netdev *ether_link(const struct function *function)
{
	const struct netdev *netdev =
		function->pf || function->netdev_recalled ? NULL : function_netdev(function, 1);

	return netdev && netdev->link_type == LINK_ETHER ? netdev : NULL;
}

void health_observe_all(struct health *health, const struct inventory *inventory, int64_t begun_ms,
			int64_t now_ms)
{
	for (size_t i = health->count; i--;) {
		const struct function *pf = inventory_find(inventory, health->ports[i].function_id);

		if (pf && (health->ports[i].port == PORT_OF_LINK ? ether_link(pf) != NULL
								 : pf->rdma_count > 0))
			continue;
		free(health->ports[i].function_id);
		health->ports[i] = health->ports[--health->count];
	}
	for (size_t i = 0; i < inventory->function_count; i++) {
		const struct function *function = &inventory->functions[i];
		const struct rdma_device *device =
			function->pf ? NULL : function_verbs_device(function);
		const struct netdev *link = ether_link(function);

		if (link)
			health_observe(health, function->id, PORT_OF_LINK,
				       link->no_carrier ? PORT_DOWN : PORT_ACTIVE, now_ms);
		for (size_t p = 0; device && p < device->port_count; p++) {
			const struct rdma_port *port = &device->ports[p];
			const struct port_health *known =
				find_port(health, function->id, port->number);

			if (!known || known->read_at <= begun_ms)
				health_observe(health, function->id, port->number, port->state,
					       now_ms);
		}
	}
}

bool health_advance(struct health *health, int64_t now_ms)
{
	bool changed = false;

	for (size_t i = 0; i < health->count; i++) {
		if (health->ports[i].recovering && now_ms >= health->ports[i].trusted_at) {
			health->ports[i].recovering = false;
			changed = true;
		}
	}
	return changed;
}

/* An InfiniBand port works whatever its netdev does. */
static bool is_admin_down(const struct function *pf, int port)
{
	const struct netdev *netdev = function_netdev(pf, port);

	return netdev && netdev->admin_down && netdev->link_type != LINK_INFINIBAND;
}

static enum fault judge_port(const struct health *health, const struct function *pf, int port)
{
	const struct port_health *entry = find_port(health, pf->id, port);

	/* A state that could never be read is no evidence of a fault. */
	if (entry && entry->state == PORT_ACTIVE)
		return entry->recovering ? FAULT_RECOVERING : FAULT_NONE;
	if (is_admin_down(pf, port))
		return FAULT_ADMIN_DOWN;
	if (!entry)
		return FAULT_NONE;
	return entry->state == PORT_DOWN ? FAULT_PORT_DOWN : FAULT_NOT_CONFIGURED;
}

enum fault health_of_link(const struct health *health, const struct function *pf)
{
	return judge_port(health, pf, PORT_OF_LINK);
}

/* In a hardware bond the first PF has the RDMA device of both. */
static const struct function *bond_leader(const struct inventory *inventory,
					  const struct function *pf)
{
	/* This runs for each VF, so a PF that is in no bond is spared the search. */
	if (!pf->netdev_count || !pf->netdevs[0].master)
		return pf;
	for_each(other, inventory->functions, inventory->function_count) {
		if (!other->pf && function_merged_into(pf, other))
			return other;
	}
	return pf;
}

enum fault health_of(const struct health *health, const struct inventory *inventory,
		     const struct function *pf, int port)
{
	if (!function_verbs_device(pf))
		pf = bond_leader(inventory, pf);

	const struct rdma_device *device = function_verbs_device(pf);

	if (port || !device)
		return judge_port(health, pf, port ? port : 1);

	enum fault fault = FAULT_NONE;

	for (size_t i = device->port_count; i--;) {
		fault = judge_port(health, pf, device->ports[i].number);
		if (fault == FAULT_NONE)
			break;
	}
	return fault;
}
