#include "pkg/cni/result/device_info.h"

#include <string.h>

#include "pkg/base/remove.h"
#include "pkg/cni/nic/nic.h"

#define DEVICE_INFO_DIR "/run/k8s.cni.cncf.io/devinfo/cni/"

bool device_info_path_is_valid(const char *path)
{
	const char *name =
		path ? str_after(str_or(str_after(path, "/var"), path), DEVICE_INFO_DIR) : NULL;

	return !str_empty(name) && *name != '.' && !strchr(name, '/');
}

int device_info_write(const char *path, const struct record_link *link, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const char *folder = arena_printf(&arena, "%.*s", (int)(path_base(path) - path), path);
	struct nic nic, pf;

	if (!nic_find(link->function_id, &arena, &nic) || !str_eq(nic.bus, "pci"))
		return 0;

	json_t *pci = must(json_object());
	scoped(json) json_t *root =
		must(json_pack("{ssssso}", "type", "pci", "version", "1.1.0", "pci", pci));

	json_put_text(pci, "pci-address", nic.id);
	json_put_text(pci, "pf-pci-address", nic_find_pf(&nic, &pf) ? pf.id : NULL);
	json_put_text(pci, "rdma-device", str_or(nic_rdma_anywhere(&nic), link->rdma.name));
	if (dir_make(folder, 0755, err) < 0)
		return err->code;
	return json_file_replace(path, root, 0444, FILE_VOLATILE, err);
}

int device_info_remove(const char *path, struct error *err)
{
	return device_info_path_is_valid(path) ? file_remove_replaced(path, err) : 0;
}

int device_info_withhold(const char *path, const struct record *record, struct error *err)
{
	if (path)
		return device_info_remove(path, err);

	/* The name is "<namespace>-<network>-<container>_<interface>". */
	scoped(arena) struct arena arena = { 0 };
	const char *ending = arena_printf(&arena, "-%s_%s", record->container_id, record->ifname);
	struct strings names = { 0 };

	dir_list(AT_FDCWD, DEVICE_INFO_DIR, &arena, &names);
	for_each(name, names.items, names.count) {
		if (str_eq(strstr(*name, ending), ending))
			return file_remove(arena_printf(&arena, DEVICE_INFO_DIR "%s", *name), err);
	}
	return 0;
}
