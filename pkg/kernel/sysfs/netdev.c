#include "pkg/kernel/sysfs/netdev.h"

#include <limits.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <string.h>

/* "pf0vf3", "pf0sf88", "c1pf0" or "vf3". An uplink is "p0". */
bool sysfs_netdev_is_representor(int netdev)
{
	char name[IFNAMSIZ * 2];

	sysfs_value(netdev, "phys_port_name", name, sizeof(name));
	return strstr(name, "pf") || strstr(name, "vf");
}

/* "pf0vf3", "pf0sf88" or "vf3". Another machine's starts with its controller, as "c1pf0vf3". */
bool sysfs_parse_representor(const char *port_name, struct represented *out)
{
	const char *pf = str_after(port_name, "pf");
	char *function = (char *)port_name;
	long long number = 0;

	out->pf = pf ? (int)strtol(pf, &function, 10) : -1;
	out->is_subfunction = str_after(function, "sf");
	if ((!out->is_subfunction && !str_after(function, "vf")) ||
	    !str_to_long(function + 2, 10, 0, INT_MAX, &number))
		return false;
	out->number = (int)number;
	return true;
}

bool sysfs_netdev_is_child(int netdev)
{
	return file_exists(netdev, "parent");
}

/* A VRF has no DEVTYPE. Bonds are the only other Ethernet links with IFF_MASTER. */
bool sysfs_netdev_is_vrf(int netdev)
{
	return (sysfs_number(netdev, "flags", 16, 0) & IFF_MASTER) &&
	       !file_exists(netdev, "bonding");
}

int sysfs_netdev_type(int netdev)
{
	return sysfs_number(netdev, "type", 10, 0);
}

int sysfs_netdev_port(int netdev, int type)
{
	int port = sysfs_number(netdev, "dev_port", 10, 0);

	/* Old IPoIB sets only dev_id. */
	if (port == 0 && type == ARPHRD_INFINIBAND)
		port = sysfs_number(netdev, "dev_id", 16, 0);
	return port > 0 && port < 255 ? port + 1 : 1;
}
