/* What a rail's "numVfs" and "resize" ask of its PF. */
#include "pkg/daemon/model/rails/rails.h"

static bool count_differs(const struct rail *rail)
{
	return rail->pf && rail->setup && rail->setup->num_vfs &&
	       rail->setup->num_vfs != rail->pf->num_vfs;
}

/* mlx5 removes the bond's RDMA device for VFs, and in legacy mode does not form it again. */
bool bond_forbids_vfs(const struct inventory *inventory, const struct function *pf)
{
	return !pf->switchdev && function_in_hardware_bond(inventory, pf);
}

static bool can_make_vfs(const struct inventory *inventory, const struct rail *rail)
{
	return count_differs(rail) && rail->setup->num_vfs <= rail->pf->total_vfs &&
	       !rail->pf->netdev_recalled && !bond_forbids_vfs(inventory, rail->pf);
}

bool rail_awaits_vfs(const struct inventory *inventory, const struct rail *rail)
{
	return can_make_vfs(inventory, rail) && !rail->pf->num_vfs;
}

bool rail_awaits_resize(const struct inventory *inventory, const struct rail *rail)
{
	return rail->setup && rail->setup->resize_when_idle && can_make_vfs(inventory, rail) &&
	       rail->pf->num_vfs;
}

/* No pod's end will free such a VF, so an administrator has to hear of it. */
static const char *use_by_host(const struct inventory *inventory, const struct function *pf,
			       struct arena *arena)
{
	for_each(vf, inventory->functions, inventory->function_count) {
		if (vf->pf != pf || vf->kind != FUNCTION_VF)
			continue;
		if (vf->host_use)
			return arena_printf(arena, "; the host uses %s (%s)", vf->id, vf->host_use);
		if (vf->user_node)
			return arena_printf(arena, "; %s is bound to %s", vf->id, vf->driver);
	}
	return "";
}

const char *rail_vfs_obstacle(const struct inventory *inventory, const struct rail *rail,
			      struct arena *arena)
{
	const struct function *pf = rail->pf;

	if (!count_differs(rail))
		return NULL;
	if (rail->setup->num_vfs > pf->total_vfs)
		return arena_printf(
			arena, "the firmware of %s allows %d; change that with the vendor's tools",
			pf->id, pf->total_vfs);
	if (bond_forbids_vfs(inventory, pf))
		return arena_printf(
			arena,
			"VFs would destroy the hardware bond that %s is in; put its ports "
			"in switchdev mode, or remove the key",
			pf->id);
	if (!pf->num_vfs)
		return NULL;
	if (rail->setup->resize_when_idle)
		return arena_printf(
			arena, "%s has %d VFs, which are withdrawn and wait until none is in use%s",
			pf->id, pf->num_vfs, use_by_host(inventory, pf, arena));
	return arena_printf(arena,
			    "%s has %d VFs; set \"resize\": \"whenIdle\", or drain the node and "
			    "write 0 to its sriov_numvfs",
			    pf->id, pf->num_vfs);
}
