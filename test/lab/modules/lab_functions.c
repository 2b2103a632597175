// SPDX-License-Identifier: GPL-2.0
/*
 * Makes the emulated igb functions behave like a ConnectX's on a node that has udev. Rail 2 is
 * named ens2f0 and brought up, and its first VF is ens2f0v0.
 *
 * igb has one MAC for each VF, which both ends write. mlx5 keeps the admin MAC apart: it starts as
 * zero, and the VF's netdev takes it when its driver binds.
 */
#include <linux/etherdevice.h>
#include <linux/module.h>
#include <linux/rtnetlink.h>

#include "lab_eswitch.h"
#include "lab_ethernet.h"

struct pf {
	struct net_device_ops ops;
	const struct net_device_ops *igb_ops;
	u8 admin_macs[LAB_MAX_VFS][ETH_ALEN];
};

static struct pf *pf_of(struct net_device *netdev)
{
	return container_of(netdev->netdev_ops, struct pf, ops);
}

struct net_device *lab_ethernet_netdev(struct pci_dev *function)
{
	const char *driver = function->is_virtfn ? "igbvf" : "igb";

	return strcmp(dev_driver_string(&function->dev), driver) ? NULL : pci_get_drvdata(function);
}
EXPORT_SYMBOL_GPL(lab_ethernet_netdev);

void lab_ethernet_name(struct pci_dev *function, const char *prefix, const char *infix,
		       char name[IFNAMSIZ])
{
	/* The machine's description ends each PF's MAC with its rail. */
	struct net_device *pf = pci_get_drvdata(pci_physfn(function));
	const u8 *mac = pf->reg_state == NETREG_UNINITIALIZED ? pf->dev_addr : pf->perm_addr;
	int length = scnprintf(name, IFNAMSIZ, "%s%d%s", prefix, mac[ETH_ALEN - 1], infix);

	if (function->is_virtfn)
		scnprintf(name + length, IFNAMSIZ - length, "v%d", pci_iov_vf_id(function));
}
EXPORT_SYMBOL_GPL(lab_ethernet_name);

static u8 *admin_mac(struct pci_dev *vf)
{
	return pf_of(pci_get_drvdata(vf->physfn))->admin_macs[pci_iov_vf_id(vf)];
}

const u8 *lab_ethernet_admin_mac(struct pci_dev *vf)
{
	return admin_mac(vf);
}
EXPORT_SYMBOL_GPL(lab_ethernet_admin_mac);

static int set_vf_mac(struct net_device *netdev, int vf, u8 *mac)
{
	if (vf < 0 || vf >= dev_num_vf(netdev->dev.parent) || is_multicast_ether_addr(mac))
		return -EINVAL;
	memcpy(pf_of(netdev)->admin_macs[vf], mac, ETH_ALEN);
	return 0;
}

static int get_vf_config(struct net_device *netdev, int vf, struct ifla_vf_info *info)
{
	int status = pf_of(netdev)->igb_ops->ndo_get_vf_config(netdev, vf, info);

	if (!status)
		memcpy(info->mac, pf_of(netdev)->admin_macs[vf], ETH_ALEN);
	return status;
}

/* In switchdev mode mlx5 leaves these three to the bridge, and takes only "no VLAN". */
static bool is_switchdev(struct net_device *netdev)
{
	return lab_eswitch_is_switchdev(to_pci_dev(netdev->dev.parent));
}

static int set_vf_vlan(struct net_device *netdev, int vf, u16 vlan, u8 qos, __be16 protocol)
{
	if (is_switchdev(netdev))
		return vlan ? -EOPNOTSUPP : 0;
	return pf_of(netdev)->igb_ops->ndo_set_vf_vlan(netdev, vf, vlan, qos, protocol);
}

static int set_vf_spoofchk(struct net_device *netdev, int vf, bool on)
{
	return is_switchdev(netdev) ? -EOPNOTSUPP
				    : pf_of(netdev)->igb_ops->ndo_set_vf_spoofchk(netdev, vf, on);
}

static int set_vf_trust(struct net_device *netdev, int vf, bool on)
{
	return is_switchdev(netdev) ? -EOPNOTSUPP
				    : pf_of(netdev)->igb_ops->ndo_set_vf_trust(netdev, vf, on);
}

static netdev_tx_t send(struct sk_buff *skb, struct net_device *netdev)
{
	lab_eswitch_before_send(to_pci_dev(netdev->dev.parent));
	return pf_of(netdev)->igb_ops->ndo_start_xmit(skb, netdev);
}

static int wrap_pf(struct net_device *netdev)
{
	struct pf *pf = devm_kzalloc(netdev->dev.parent, sizeof(*pf), GFP_KERNEL);

	if (!pf)
		return -ENOMEM;
	pf->igb_ops = netdev->netdev_ops;
	pf->ops = *pf->igb_ops;
	pf->ops.ndo_set_vf_mac = set_vf_mac;
	pf->ops.ndo_get_vf_config = get_vf_config;
	pf->ops.ndo_set_vf_vlan = set_vf_vlan;
	pf->ops.ndo_set_vf_spoofchk = set_vf_spoofchk;
	pf->ops.ndo_set_vf_trust = set_vf_trust;
	pf->ops.ndo_start_xmit = send;
	pf->ops.ndo_get_port_parent_id = lab_eswitch_id;
	pf->ops.ndo_get_phys_port_name = lab_eswitch_uplink_name;
	netdev->netdev_ops = &pf->ops;
	return 0;
}

/* At NETDEV_POST_INIT, nothing else has seen the netdev or its name yet. */
static int on_netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *netdev = netdev_notifier_info_to_dev(info);
	struct device *parent = netdev->dev.parent;
	struct pci_dev *function;

	if (event != NETDEV_POST_INIT || !parent || !dev_is_pci(parent))
		return NOTIFY_DONE;
	function = to_pci_dev(parent);
	if (lab_ethernet_netdev(function) != netdev)
		return NOTIFY_DONE;
	lab_ethernet_name(function, "ens", "f0", netdev->name);
	if (function->is_virtfn && lab_eswitch_is_switchdev(function))
		lab_eswitch_take_netdev(netdev);
	return notifier_from_errno(function->is_virtfn ? 0 : wrap_pf(netdev));
}

static int take_admin_mac(struct pci_dev *vf, struct net_device *netdev)
{
	struct sockaddr_storage address = { .ss_family = netdev->type };

	/* igb steers a VF's first MAC past the PF, where no bridge would see its frames. */
	if (!is_zero_ether_addr(admin_mac(vf)))
		memcpy(address.__data, admin_mac(vf), ETH_ALEN);
	else if (lab_eswitch_is_switchdev(vf))
		eth_random_addr(address.__data);
	else
		return 0;
	return dev_set_mac_address(netdev, &address, NULL);
}

static void start(struct pci_dev *function)
{
	struct net_device *netdev = lab_ethernet_netdev(function);
	int status;

	if (!function->is_virtfn)
		lab_eswitch_add(function);
	rtnl_lock();
	status = function->is_virtfn ? take_admin_mac(function, netdev) : dev_open(netdev, NULL);
	rtnl_unlock();
	if (status)
		pci_err(function, "cannot start: error %d\n", status);
}

static int on_pci_event(struct notifier_block *block, unsigned long event, void *device)
{
	struct pci_dev *function = to_pci_dev(device);

	if (!lab_ethernet_netdev(pci_physfn(function)))
		return NOTIFY_DONE;
	if (event == BUS_NOTIFY_ADD_DEVICE && function->is_virtfn) {
		eth_zero_addr(admin_mac(function));
		lab_eswitch_add_vf(function);
	} else if (event == BUS_NOTIFY_REMOVED_DEVICE && function->is_virtfn) {
		lab_eswitch_remove_vf(function);
	} else if (event == BUS_NOTIFY_BOUND_DRIVER && lab_ethernet_netdev(function)) {
		start(function);
	} else if (event == BUS_NOTIFY_UNBIND_DRIVER && !function->is_virtfn) {
		lab_eswitch_remove(function);
	}
	return NOTIFY_DONE;
}

static struct notifier_block netdev_notifier = { .notifier_call = on_netdev_event };
static struct notifier_block pci_notifier = { .notifier_call = on_pci_event };

/* There is no exit, because the PFs' netdevs point into this module. */
static int __init lab_ethernet_init(void)
{
	int status;

	if (driver_find("igb", &pci_bus_type)) {
		pr_err("lab_ethernet must be loaded before igb\n");
		return -EBUSY;
	}
	status = register_netdevice_notifier(&netdev_notifier);
	if (status)
		return status;
	status = bus_register_notifier(&pci_bus_type, &pci_notifier);
	if (status)
		unregister_netdevice_notifier(&netdev_notifier);
	return status;
}
module_init(lab_ethernet_init);

MODULE_DESCRIPTION("Names, admin MACs and embedded switches for the lab's Ethernet functions");
MODULE_LICENSE("GPL");
