#include "pkg/cni/nic/representor.h"

#include <stdio.h>
#include <string.h>

#include "pkg/kernel/sysfs/sysfs.h"

/* A function, as its PF's switch knows it. */
struct switch_port {
	struct nic pf;
	const char *kind; /* "vf" or "sf" */
	int number;
};

/* A subfunction's folder is inside its PF's. */
static bool find_parent(const struct nic *nic, struct nic *pf)
{
	if (!str_eq(nic->bus, "auxiliary"))
		return nic_find_pf(nic, pf);

	scoped(mem) char *parent = realpath(arena_printf(nic->arena, "%s/..", nic->path), NULL);

	return parent && nic_find(path_base(parent), nic->arena, pf);
}

static bool number_port(const struct nic *nic, struct switch_port *port)
{
	const bool is_vf = str_eq(nic->bus, "pci");

	port->kind = is_vf ? "vf" : "sf";
	port->number =
		is_vf ? nic_vf_index(nic, &port->pf)
		      : sysfs_number(AT_FDCWD, arena_printf(nic->arena, "%s/sfnum", nic->path), 10,
				     -1);
	return port->number >= 0;
}

static const char *attribute_of(const char *netdev, const char *name, struct arena *arena)
{
	return sysfs_text(AT_FDCWD, arena_printf(arena, "/sys/class/net/%s/%s", netdev, name),
			  arena);
}

/* "pf0vf3", or "vf3" with some drivers. "c1pf0vf3" is a VF of another host. pf_number may be NULL.
 */
static bool represents(const char *netdev, const struct switch_port *port, const char *pf_number)
{
	const char *name = str_or(attribute_of(netdev, "phys_port_name", port->pf.arena), "");
	char own[32];

	name = str_or(str_after(name, "c0"), name);
	if (str_after(name, "pf")) {
		name = str_after(name, "pf");
		name = pf_number ? str_after(name, pf_number) : name + strspn(name, "0123456789");
	}
	snprintf(own, sizeof(own), "%s%d", port->kind, port->number);
	return str_eq(name, own);
}

const char *nic_representor(const struct nic *nic)
{
	struct switch_port port;

	if (!find_parent(nic, &port.pf))
		return NULL;

	const struct strings names =
		sysfs_list(AT_FDCWD, arena_printf(nic->arena, "%s/net", port.pf.path), nic->arena);

	if (names.count < 2 || !number_port(nic, &port))
		return NULL;

	/* Their names usually sort as their functions do, so the search starts where it ends. */
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[(i + (size_t)port.number) % names.count];

		if (represents(name, &port, NULL))
			return name;
	}
	return NULL;
}

/* The PFs of one card can share a switch ID. The uplink of "pf1" is "p1". */
const char *nic_virtual_representor(const struct nic *nic)
{
	struct arena *arena = nic->arena;
	const char *uplink = nic_uplink(nic);
	const char *switch_id = uplink ? attribute_of(uplink, "phys_switch_id", arena) : NULL;
	struct switch_port port;

	if (!switch_id || !find_parent(nic, &port.pf) || !number_port(nic, &port))
		return NULL;

	const char *uplink_port = str_or(attribute_of(uplink, "phys_port_name", arena), "");
	const char *pf_number = str_after(uplink_port, "p");
	const struct strings names = sysfs_list(AT_FDCWD, "/sys/class/net", arena);

	for_each(name, names.items, names.count) {
		if (pf_number && str_eq(attribute_of(*name, "phys_switch_id", arena), switch_id) &&
		    represents(*name, &port, pf_number))
			return *name;
	}
	return NULL;
}

const char *nic_uplink(const struct nic *nic)
{
	struct nic pf;

	return find_parent(nic, &pf) ? nic_netdev(&pf, 0) : NULL;
}
