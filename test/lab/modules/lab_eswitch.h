/* SPDX-License-Identifier: GPL-2.0 */
#ifndef LAB_ESWITCH_H
#define LAB_ESWITCH_H

#include <linux/netdevice.h>
#include <linux/pci.h>

enum { LAB_MAX_VFS = 8 };

/* A PF has its switch for as long as its driver is bound. It starts in legacy mode. */
void lab_eswitch_add(struct pci_dev *pf);
void lab_eswitch_remove(struct pci_dev *pf);

/* In switchdev mode a VF has a representor, whether its driver is bound or not. */
void lab_eswitch_add_vf(struct pci_dev *vf);
void lab_eswitch_remove_vf(struct pci_dev *vf);

/* Of a PF, or of a VF's PF. */
bool lab_eswitch_is_switchdev(struct pci_dev *function);

/* Joins a VF's netdev to its representor in place of the wire. It must not be registered yet. */
void lab_eswitch_take_netdev(struct net_device *netdev);

/* To be called before a PF sends a frame. */
void lab_eswitch_before_send(struct pci_dev *pf);

/* For a PF's netdev, which has both in either mode, as mlx5's has. */
int lab_eswitch_id(struct net_device *netdev, struct netdev_phys_item_id *id);
int lab_eswitch_uplink_name(struct net_device *netdev, char *name, size_t size);

#endif
