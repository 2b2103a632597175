/* What a network interface's directory says of it. netdev is a descriptor of that directory. */
#pragma once

#include "pkg/kernel/sysfs/sysfs.h"

/* A switchdev PF's directory lists these beside its own uplink. */
bool sysfs_netdev_is_representor(int netdev);

/* The function that a representor stands for. */
struct represented {
	int pf; /* -1 if the driver does not say */
	bool is_subfunction;
	int number;
};

/* Reads a phys_port_name. False for an uplink, and for a DPU's port for another machine. */
bool sysfs_parse_representor(const char *port_name, struct represented *out);

/* An IPoIB child, which is listed beside its parent. */
bool sysfs_netdev_is_child(int netdev);

bool sysfs_netdev_is_vrf(int netdev);

/* ARPHRD_*, or 0. */
int sysfs_netdev_type(int netdev);

/* The port of its function that it belongs to, from 1. */
int sysfs_netdev_port(int netdev, int type);
