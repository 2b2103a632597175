// SPDX-License-Identifier: GPL-2.0
/*
 * Gives each igb PF the devlink interface of a ConnectX's embedded switch.
 *
 * In switchdev mode a VF's hardware is never started. Its frames go to its representor and come
 * from there, so they reach the wire only if a bridge joins the representor to the PF.
 */
#include <linux/etherdevice.h>
#include <linux/ethtool.h>
#include <linux/rtnetlink.h>
#include <net/devlink.h>

#include "lab_eswitch.h"
#include "lab_ethernet.h"

enum { BUSES = 256, IGB_DTXSWC = 0x3500, IGB_LOOPBACK = BIT(31) };

/* Each end is here while it is up. */
struct vport {
	struct net_device __rcu *vf;
	struct net_device __rcu *representor;
};

struct eswitch {
	struct pci_dev *pf;
	void __iomem *registers;
	bool switchdev;
	bool multiport;
	char steering[8];
	struct net_device *representors[LAB_MAX_VFS];
};

struct representor {
	struct vport *vport;
	int number;
};

/* By the PF's bus. The ports outlast their switch, since igb removes its VFs last. */
static struct eswitch *eswitches[BUSES];
static struct vport vports[BUSES][LAB_MAX_VFS];
/* Guards modes and representors. It is taken before the RTNL. */
static DEFINE_MUTEX(lock);

static struct eswitch *eswitch_of(struct pci_dev *function)
{
	return eswitches[pci_physfn(function)->bus->number];
}

bool lab_eswitch_is_switchdev(struct pci_dev *function)
{
	struct eswitch *eswitch = eswitch_of(function);

	return eswitch && eswitch->switchdev;
}

static struct vport *vport_of(struct pci_dev *vf)
{
	return &vports[vf->physfn->bus->number][pci_iov_vf_id(vf)];
}

static netdev_tx_t pass(struct sk_buff *skb, struct net_device *from, struct net_device *to)
{
	unsigned int length = skb->len;

	skb_orphan(skb);
	if (!to)
		kfree_skb(skb);
	if (!to || dev_forward_skb(to, skb) != NET_RX_SUCCESS) {
		DEV_STATS_INC(from, tx_dropped);
		return NETDEV_TX_OK;
	}
	DEV_STATS_INC(from, tx_packets);
	DEV_STATS_ADD(from, tx_bytes, length);
	DEV_STATS_INC(to, rx_packets);
	DEV_STATS_ADD(to, rx_bytes, length);
	return NETDEV_TX_OK;
}

/* A VF has a link while its representor is up. */
static void update_carrier(struct vport *vport)
{
	struct net_device *vf = rtnl_dereference(vport->vf);

	if (vf && rtnl_dereference(vport->representor))
		netif_carrier_on(vf);
	else if (vf)
		netif_carrier_off(vf);
}

static int set_end(struct vport *vport, struct net_device __rcu **end, struct net_device *netdev)
{
	rcu_assign_pointer(*end, netdev);
	update_carrier(vport);
	return 0;
}

static int vf_open(struct net_device *netdev)
{
	struct vport *vport = vport_of(to_pci_dev(netdev->dev.parent));

	netif_start_queue(netdev);
	return set_end(vport, &vport->vf, netdev);
}

static int vf_stop(struct net_device *netdev)
{
	struct vport *vport = vport_of(to_pci_dev(netdev->dev.parent));

	netif_carrier_off(netdev);
	return set_end(vport, &vport->vf, NULL);
}

static netdev_tx_t vf_send(struct sk_buff *skb, struct net_device *netdev)
{
	struct vport *vport = vport_of(to_pci_dev(netdev->dev.parent));

	return pass(skb, netdev, rcu_dereference_bh(vport->representor));
}

static int vf_speed(struct net_device *netdev, struct ethtool_link_ksettings *settings)
{
	settings->base.speed = SPEED_1000;
	settings->base.duplex = DUPLEX_FULL;
	return 0;
}

static const struct net_device_ops vf_ops = {
	.ndo_open = vf_open,
	.ndo_stop = vf_stop,
	.ndo_start_xmit = vf_send,
	.ndo_set_mac_address = eth_mac_addr,
};

static const struct ethtool_ops vf_ethtool_ops = {
	.get_link = ethtool_op_get_link,
	.get_link_ksettings = vf_speed,
};

void lab_eswitch_take_netdev(struct net_device *netdev)
{
	netdev->netdev_ops = &vf_ops;
	netdev->ethtool_ops = &vf_ethtool_ops;
	netdev->features = netdev->hw_features = netdev->wanted_features = 0;
	netdev->priv_flags |= IFF_LIVE_ADDR_CHANGE;
}

static int representor_open(struct net_device *netdev)
{
	struct vport *vport = ((struct representor *)netdev_priv(netdev))->vport;

	return set_end(vport, &vport->representor, netdev);
}

static int representor_stop(struct net_device *netdev)
{
	struct vport *vport = ((struct representor *)netdev_priv(netdev))->vport;

	return set_end(vport, &vport->representor, NULL);
}

static netdev_tx_t representor_send(struct sk_buff *skb, struct net_device *netdev)
{
	struct representor *representor = netdev_priv(netdev);

	return pass(skb, netdev, rcu_dereference_bh(representor->vport->vf));
}

static int representor_name(struct net_device *netdev, char *name, size_t size)
{
	snprintf(name, size, "pf0vf%d", ((struct representor *)netdev_priv(netdev))->number);
	return 0;
}

int lab_eswitch_uplink_name(struct net_device *netdev, char *name, size_t size)
{
	strscpy(name, "p0", size);
	return 0;
}

int lab_eswitch_id(struct net_device *netdev, struct netdev_phys_item_id *id)
{
	id->id_len = 8;
	memset(id->id, to_pci_dev(netdev->dev.parent)->bus->number, id->id_len);
	return 0;
}

static const struct net_device_ops representor_ops = {
	.ndo_open = representor_open,
	.ndo_stop = representor_stop,
	.ndo_start_xmit = representor_send,
	.ndo_get_phys_port_name = representor_name,
	.ndo_get_port_parent_id = lab_eswitch_id,
};

/* Rail 2's first is ens2f0r0. It starts down. */
static void add_representor(struct eswitch *eswitch, int number)
{
	struct net_device *netdev = alloc_etherdev(sizeof(struct representor));

	if (WARN_ON(!netdev))
		return;
	*(struct representor *)netdev_priv(netdev) =
		(struct representor){ &vports[eswitch->pf->bus->number][number], number };
	lab_ethernet_name(eswitch->pf, "ens", "f0", netdev->name);
	snprintf(netdev->name + strlen(netdev->name), sizeof("r0"), "r%u", number & 7);
	SET_NETDEV_DEV(netdev, &eswitch->pf->dev);
	eth_hw_addr_random(netdev);
	netdev->netdev_ops = &representor_ops;
	netdev->max_mtu = ETH_MAX_MTU;
	netdev->netns_immutable = true;
	if (WARN_ON(register_netdev(netdev)))
		free_netdev(netdev);
	else
		eswitch->representors[number] = netdev;
}

static void remove_representor(struct eswitch *eswitch, int number)
{
	struct net_device *netdev = eswitch->representors[number];

	if (!netdev)
		return;
	eswitch->representors[number] = NULL;
	unregister_netdev(netdev);
	free_netdev(netdev);
}

void lab_eswitch_add_vf(struct pci_dev *vf)
{
	guard(mutex)(&lock);
	if (lab_eswitch_is_switchdev(vf))
		add_representor(eswitch_of(vf), pci_iov_vf_id(vf));
}

void lab_eswitch_remove_vf(struct pci_dev *vf)
{
	guard(mutex)(&lock);
	if (eswitch_of(vf))
		remove_representor(eswitch_of(vf), pci_iov_vf_id(vf));
}

/* With VFs, igb hands the PF its own broadcasts, which would teach a bridge the wrong ports. */
void lab_eswitch_before_send(struct pci_dev *pf)
{
	struct eswitch *eswitch = eswitch_of(pf);

	if (eswitch && eswitch->switchdev)
		writel(readl(eswitch->registers + IGB_DTXSWC) & ~IGB_LOOPBACK,
		       eswitch->registers + IGB_DTXSWC);
}

static int get_mode(struct devlink *devlink, u16 *mode)
{
	struct eswitch *eswitch = devlink_priv(devlink);

	*mode = eswitch->switchdev ? DEVLINK_ESWITCH_MODE_SWITCHDEV : DEVLINK_ESWITCH_MODE_LEGACY;
	return 0;
}

static bool has_bound_vf(struct pci_dev *pf)
{
	struct pci_dev *function = NULL;
	bool found = false;

	for_each_pci_dev(function)
		found |= function->is_virtfn && function->physfn == pf && function->driver;
	return found;
}

static int set_mode(struct devlink *devlink, u16 mode, struct netlink_ext_ack *extack)
{
	struct eswitch *eswitch = devlink_priv(devlink);
	bool switchdev = mode == DEVLINK_ESWITCH_MODE_SWITCHDEV;

	guard(mutex)(&lock);
	if (switchdev == eswitch->switchdev)
		return 0;
	if (has_bound_vf(eswitch->pf)) {
		NL_SET_ERR_MSG(extack, "VFs are bound to their driver");
		return -EBUSY;
	}
	eswitch->switchdev = switchdev;
	eswitch->multiport = false;
	for (int number = 0; number < pci_num_vf(eswitch->pf); number++)
		(switchdev ? add_representor : remove_representor)(eswitch, number);
	return 0;
}

enum { STEERING = DEVLINK_PARAM_GENERIC_ID_MAX + 1, MULTIPORT };

static int get_param(struct devlink *devlink, u32 id, struct devlink_param_gset_ctx *context,
		     struct netlink_ext_ack *extack)
{
	struct eswitch *eswitch = devlink_priv(devlink);

	if (id == STEERING)
		strscpy(context->val.vstr, eswitch->steering);
	else
		context->val.vbool = eswitch->multiport;
	return 0;
}

/* mlx5 takes a steering mode only before switchdev, and multiport only after it. */
static int set_param(struct devlink *devlink, u32 id, struct devlink_param_gset_ctx *context,
		     struct netlink_ext_ack *extack)
{
	static const char *const modes[] = { "dmfs", "smfs", "hmfs" };
	struct eswitch *eswitch = devlink_priv(devlink);

	if (eswitch->switchdev != (id == MULTIPORT)) {
		NL_SET_ERR_MSG(extack, "not in this eswitch mode");
		return -EOPNOTSUPP;
	}
	if (id == MULTIPORT)
		eswitch->multiport = context->val.vbool;
	else if (match_string(modes, ARRAY_SIZE(modes), context->val.vstr) >= 0)
		strscpy(eswitch->steering, context->val.vstr);
	else
		return -EINVAL;
	return 0;
}

static const struct devlink_param params[] = {
	DEVLINK_PARAM_DRIVER(STEERING, "flow_steering_mode", DEVLINK_PARAM_TYPE_STRING,
			     BIT(DEVLINK_PARAM_CMODE_RUNTIME), get_param, set_param, NULL),
	DEVLINK_PARAM_DRIVER(MULTIPORT, "esw_multiport", DEVLINK_PARAM_TYPE_BOOL,
			     BIT(DEVLINK_PARAM_CMODE_RUNTIME), get_param, set_param, NULL),
};

static const struct devlink_ops eswitch_ops = {
	.eswitch_mode_get = get_mode,
	.eswitch_mode_set = set_mode,
};

void lab_eswitch_add(struct pci_dev *pf)
{
	struct devlink *devlink = devlink_alloc(&eswitch_ops, sizeof(struct eswitch), &pf->dev);
	struct eswitch *eswitch;

	if (WARN_ON(!devlink))
		return;
	eswitch = devlink_priv(devlink);
	*eswitch = (struct eswitch){ pf, pci_iomap(pf, 0, 0), .steering = "dmfs" };
	eswitches[pf->bus->number] = eswitch;
	WARN_ON(devlink_params_register(devlink, params, ARRAY_SIZE(params)));
	devlink_register(devlink);
}

void lab_eswitch_remove(struct pci_dev *pf)
{
	struct eswitch *eswitch = eswitch_of(pf);
	struct devlink *devlink;

	if (!eswitch)
		return;
	devlink = priv_to_devlink(eswitch);
	devlink_unregister(devlink);
	devlink_params_unregister(devlink, params, ARRAY_SIZE(params));
	scoped_guard(mutex, &lock) {
		eswitches[pf->bus->number] = NULL;
		for (int number = 0; number < LAB_MAX_VFS; number++)
			remove_representor(eswitch, number);
	}
	synchronize_net();
	pci_iounmap(pf, eswitch->registers);
	devlink_free(devlink);
}
