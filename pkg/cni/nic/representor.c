#include "pkg/cni/nic/representor.h"

#include <limits.h>

#include "pkg/kernel/sysfs/netdev.h"

/* A subfunction's folder is inside its PF's. */
static bool find_parent(const struct nic *nic, struct nic *pf)
{
	if (!str_eq(nic->bus, "auxiliary"))
		return nic_find_pf(nic, pf);

	scoped(mem) char *parent = realpath(arena_printf(nic->arena, "%s/..", nic->path), NULL);

	return parent && nic_find(path_base(parent), nic->arena, pf);
}

static bool describe(const struct nic *nic, const struct nic *pf, struct represented *out)
{
	const char *sfnum = arena_printf(nic->arena, "%s/sfnum", nic->path);

	*out = (struct represented){ .pf = -1, .is_subfunction = !str_eq(nic->bus, "pci") };
	out->number =
		out->is_subfunction ? sysfs_number(AT_FDCWD, sfnum, 10, -1) : nic_vf_index(nic, pf);
	return out->number >= 0;
}

/* Empty if it cannot be read. */
static const char *attribute_of(const char *netdev, const char *name, struct arena *arena)
{
	const char *path = arena_printf(arena, "/sys/class/net/%s/%s", netdev, name);

	return str_or(sysfs_text(AT_FDCWD, path, arena), "");
}

static bool represents(const char *netdev, const struct represented *wanted, struct arena *arena)
{
	struct represented port;

	return sysfs_parse_representor(attribute_of(netdev, "phys_port_name", arena), &port) &&
	       port.is_subfunction == wanted->is_subfunction && port.number == wanted->number &&
	       (wanted->pf < 0 || port.pf == wanted->pf);
}

const char *nic_representor(const struct nic *nic)
{
	struct represented wanted;
	struct nic pf;

	if (!find_parent(nic, &pf))
		return NULL;

	const struct strings names =
		sysfs_list(AT_FDCWD, arena_printf(nic->arena, "%s/net", pf.path), nic->arena);

	if (names.count < 2 || !describe(nic, &pf, &wanted))
		return NULL;

	/* Their names usually sort as their functions do, so the search starts where it ends. */
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[(i + (size_t)wanted.number) % names.count];

		if (represents(name, &wanted, nic->arena))
			return name;
	}
	return NULL;
}

/* The PFs of one card can share a switch ID. The uplink of "pf1" is "p1". */
const char *nic_virtual_representor(const struct nic *nic)
{
	struct arena *arena = nic->arena;
	struct represented wanted;
	long long pf_number = 0;
	struct nic pf;
	const char *uplink = find_parent(nic, &pf) ? nic_netdev(&pf, 0) : NULL;

	if (!uplink || !describe(nic, &pf, &wanted))
		return NULL;

	const char *switch_id = attribute_of(uplink, "phys_switch_id", arena);
	const char *digits = str_after(attribute_of(uplink, "phys_port_name", arena), "p");

	if (!*switch_id || !digits || !str_to_long(digits, 10, 0, INT_MAX, &pf_number))
		return NULL;
	wanted.pf = (int)pf_number;

	const struct strings names = sysfs_list(AT_FDCWD, "/sys/class/net", arena);

	for_each(name, names.items, names.count) {
		if (str_eq(attribute_of(*name, "phys_switch_id", arena), switch_id) &&
		    represents(*name, &wanted, arena))
			return *name;
	}
	return NULL;
}

const char *nic_uplink(const struct nic *nic)
{
	struct nic pf;

	return find_parent(nic, &pf) ? nic_netdev(&pf, 0) : NULL;
}
