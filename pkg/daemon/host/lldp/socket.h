/* A packet socket that receives one netdev's LLDP frames. Nothing is ever sent on it. */
#pragma once

#include "pkg/base/mem.h"
#include "pkg/daemon/host/lldp/frame.h"

/*
 * Returns a descriptor, or -ENODEV if there is no such netdev. Needs CAP_NET_RAW. Opening and
 * closing it can block.
 */
int lldp_socket_open(const char *netdev, struct error *err);

/* Returns 1 or 0, or -ENODEV once the socket's netdev has gone or has another name. */
int lldp_socket_has_link(int fd, const char *netdev);

/* Reads at most limit of the frames that wait, and returns how many were good. Never blocks. */
size_t lldp_socket_read(int fd, struct lldp_frame *out, size_t limit);

/*
 * Removes the frames whose source is a link of this host or one of the netdev's VFs, since an
 * adapter passes a VF's multicast to its PF. It can block.
 */
int lldp_drop_local_frames(const char *netdev, int num_vfs, struct lldp_frame *frames,
			   size_t *count, struct error *err);
