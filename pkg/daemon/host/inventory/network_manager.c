#include "pkg/daemon/host/inventory/network_manager.h"

#include <string.h>

#include "pkg/kernel/sysfs/sysfs.h"

/* It has a key file for each link, named after the ifindex. Reading it needs no D-Bus. */
#define DEVICE_STATES HOST_FILES "/run/NetworkManager/devices"

bool network_manager_has_run(int root)
{
	return file_exists(root, DEVICE_STATES);
}

bool network_manager_manages(int root, const struct function *function)
{
	for_each(netdev, function->netdevs, function->netdev_count) {
		scoped(fd) int link = sysfs_openf(root, "sys/class/net/%s", netdev->name);
		scoped(mem) char *path =
			xprintf(DEVICE_STATES "/%d", sysfs_number(link, "ifindex", 10, 0));
		char state[256];

		sysfs_value(root, path, state, sizeof(state));
		if (strstr(state, "\nmanaged=true"))
			return true;
	}
	return false;
}
