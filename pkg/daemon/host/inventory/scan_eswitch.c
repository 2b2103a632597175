/* What devlink says of each PF, and the state of its VFs' representors. */
#include "pkg/daemon/host/inventory/internal.h"
#include "pkg/kernel/sysfs/netdev.h"

#include <limits.h>
#include <string.h>

#include "pkg/kernel/netlink/link.h"

static const struct error *keep_error(struct scan *scan, const struct error *err)
{
	return memcpy(arena_new(scan->arena, struct error, 1), err, sizeof(*err));
}

static void read_eswitch(struct scan *scan, struct devlink *devlink, struct function *pf,
			 struct eswitch *eswitch)
{
	const struct strings *names = &scan->extras.devlink_params;
	struct error err;

	if (devlink_get_eswitch(devlink, pf->id, &eswitch->mode, &err) < 0)
		eswitch->mode_error = keep_error(scan, &err);
	else
		pf->switchdev = eswitch->mode != ESWITCH_LEGACY;
	for_each(name, names->items, names->count) {
		struct eswitch_param *param =
			arena_push(scan->arena, eswitch->params, eswitch->param_count);

		param->name = arena_strdup(scan->arena, *name);
		if (devlink_get_param(devlink, pf->id, *name, &param->value, &err) < 0)
			param->error = keep_error(scan, &err);
	}
}

static int represented_vf(const char *port_name)
{
	struct represented port;

	return sysfs_parse_representor(port_name, &port) && !port.is_subfunction ? port.number : -1;
}

static void read_representors(struct scan *scan, const struct links *links,
			      const struct function *pf)
{
	struct inventory *inventory = scan->inventory;
	scoped(fd) int dir = sysfs_openf(scan->root, "%s/net", pf->path);
	const struct strings names = sysfs_list(dir, ".", &scan->scratch);
	struct representor *all = arena_new(scan->arena, struct representor, (size_t)pf->num_vfs);

	for_each(name, names.items, names.count) {
		const char *path = arena_printf(&scan->scratch, "%s/phys_port_name", *name);
		const int number =
			represented_vf(str_or(sysfs_text(dir, path, &scan->scratch), ""));
		const struct link *link = number >= 0 ? links_find(links, *name) : NULL;

		if (!link || number >= pf->num_vfs)
			continue;
		all[number] = (struct representor){
			.netdev = { .name = arena_strdup(scan->arena, *name),
				    .index = link->index,
				    .admin_down = !link->up },
			.lowered = str_after(link->alias, LOWERED_ALIAS) != NULL,
		};
	}
	for_each(vf, inventory->functions, inventory->function_count) {
		if (vf->pf == pf && vf->kind == FUNCTION_VF && vf->index >= 0 &&
		    vf->index < pf->num_vfs && all[vf->index].netdev.name)
			vf->representor = &all[vf->index];
	}
}

int scan_eswitches(struct scan *scan, struct netlink *route, struct error *err)
{
	struct inventory *inventory = scan->inventory;
	scoped(devlink) struct devlink devlink = { 0 };
	const struct error *absent = devlink_open(&devlink, err) < 0 ? keep_error(scan, err) : NULL;
	struct links links = { 0 };

	for_each(pf, inventory->functions, inventory->function_count) {
		if (pf->pf || !pf->driver)
			continue;

		struct eswitch *eswitch = arena_new(scan->arena, struct eswitch, 1);

		pf->eswitch = eswitch;
		eswitch->mode_error = eswitch->error = absent;
		if (!absent)
			read_eswitch(scan, &devlink, pf, eswitch);
		if (!pf->switchdev || pf->num_vfs <= 0)
			continue;
		if (!links.count && link_list(route, &scan->scratch, &links, err) < 0)
			return err->code;
		read_representors(scan, &links, pf);
	}
	return 0;
}
