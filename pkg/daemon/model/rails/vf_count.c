/* What a rail's "numVfs" and "resize" ask of each of its PFs. */
#include "pkg/daemon/model/rails/rails.h"

static bool count_differs(const struct plane *plane)
{
	return plane->pf && plane->setup && plane->setup->num_vfs &&
	       plane->setup->num_vfs != plane->pf->num_vfs;
}

/* mlx5 removes the bond's RDMA device for VFs, and in legacy mode does not form it again. */
bool bond_forbids_vfs(const struct inventory *inventory, const struct function *pf)
{
	return !pf->switchdev && function_in_hardware_bond(inventory, pf);
}

static bool can_make_vfs(const struct inventory *inventory, const struct plane *plane)
{
	return count_differs(plane) && plane->setup->num_vfs <= plane->pf->total_vfs &&
	       !plane->pf->netdev_recalled && !bond_forbids_vfs(inventory, plane->pf);
}

bool plane_awaits_vfs(const struct inventory *inventory, const struct plane *plane)
{
	return can_make_vfs(inventory, plane) && !plane->pf->num_vfs;
}

bool plane_awaits_resize(const struct inventory *inventory, const struct plane *plane)
{
	return plane->setup && plane->rail->setup->resize_when_idle &&
	       can_make_vfs(inventory, plane) && plane->pf->num_vfs;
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

const char *plane_vfs_obstacle(const struct inventory *inventory, const struct plane *plane,
			       struct arena *arena)
{
	const struct function *pf = plane->pf;

	if (!count_differs(plane))
		return NULL;
	if (plane->setup->num_vfs > pf->total_vfs)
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
	if (plane->rail->setup->resize_when_idle)
		return arena_printf(
			arena, "%s has %d VFs, which are withdrawn and wait until none is in use%s",
			pf->id, pf->num_vfs, use_by_host(inventory, pf, arena));
	return arena_printf(arena,
			    "%s has %d VFs; set \"resize\": \"whenIdle\", or drain the node and "
			    "write 0 to its sriov_numvfs",
			    pf->id, pf->num_vfs);
}
