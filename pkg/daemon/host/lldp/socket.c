#include "pkg/daemon/host/lldp/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "pkg/base/file.h"
#include "pkg/kernel/netlink/link.h"
#include "pkg/kernel/netlink/vf.h"

/* The kernel drops the part of a flood that does not fit. */
enum { BUFFER_BYTES = 16384, VLAN_ID_MASK = 0xfff };

#define LOAD(size, offset) BPF_STMT(BPF_LD | (size) | BPF_ABS, (uint32_t)(offset))
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)

/* Passes LLDP that was received, not sent, and is in no VLAN. */
static int attach_filter(int fd)
{
	struct sock_filter steps[] = {
		LOAD(BPF_H, offsetof(struct ether_header, ether_type)),
		SKIP_UNLESS(ETH_P_LLDP, 7),
		LOAD(BPF_W, SKF_AD_OFF + SKF_AD_PKTTYPE),
		SKIP_UNLESS(PACKET_MULTICAST, 5),
		LOAD(BPF_W, SKF_AD_OFF + SKF_AD_VLAN_TAG_PRESENT),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 2, 0),
		LOAD(BPF_W, SKF_AD_OFF + SKF_AD_VLAN_TAG),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, VLAN_ID_MASK, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, ETH_FRAME_LEN),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	const struct sock_fprog program = { ARRAY_SIZE(steps), steps };

	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

int lldp_socket_open(const char *netdev, struct error *err)
{
	/* Only a socket for all protocols sees a frame before a bond or Open vSwitch takes it. */
	const struct sockaddr_ll address = { .sll_family = AF_PACKET,
					     .sll_protocol = htons(ETH_P_ALL),
					     .sll_ifindex = (int)if_nametoindex(netdev) };
	struct packet_mreq group = { .mr_ifindex = address.sll_ifindex,
				     .mr_type = PACKET_MR_MULTICAST,
				     .mr_alen = ETH_ALEN };
	const int on = 1, size = BUFFER_BYTES;

	if (!address.sll_ifindex)
		return error_errno(err, "%s", netdev);

	scoped(fd) int fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		return error_errno(err, "a packet socket, which needs CAP_NET_RAW");
	memcpy(group.mr_address, lldp_nearest_bridge, ETH_ALEN);
	/* This spares a copy of each packet that the host sends. Linux has it from 4.20. */
	setsockopt(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof(on));
	if (attach_filter(fd) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size)) < 0 ||
	    bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    setsockopt(fd, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &group, sizeof(group)) < 0)
		return error_errno(err, "%s", netdev);
	return take_fd(&fd);
}

/* None of these calls takes the kernel's lock on links, which a driver may hold for long. */
int lldp_socket_has_link(int fd, const char *netdev)
{
	struct sockaddr_ll address = { 0 };
	socklen_t size = sizeof(address);
	struct ifreq request = { 0 };

	str_copy(request.ifr_name, sizeof(request.ifr_name), netdev);
	if (getsockname(fd, (struct sockaddr *)&address, &size) < 0 ||
	    ioctl(fd, SIOCGIFINDEX, &request) < 0 || request.ifr_ifindex != address.sll_ifindex ||
	    ioctl(fd, SIOCGIFFLAGS, &request) < 0)
		return -ENODEV;
	return !!(request.ifr_flags & IFF_RUNNING);
}

size_t lldp_socket_read(int fd, struct lldp_frame *out, size_t limit)
{
	uint8_t bytes[ETH_FRAME_LEN];
	size_t count = 0;

	for (size_t i = 0; i < limit; i++) {
		const ssize_t len = recv(fd, bytes, sizeof(bytes), 0);

		/* That error is reported once each time the netdev has been set down. */
		if (len < 0 && errno != ENETDOWN)
			break;
		count += len > 0 && lldp_frame_parse(bytes, (size_t)len, &out[count]);
	}
	return count;
}

static void drop_frames_from(const struct hwaddr *address, struct lldp_frame *frames, size_t *count)
{
	size_t kept = 0;

	if (address->len != ETH_ALEN)
		return;
	for (size_t i = 0; i < *count; i++) {
		if (memcmp(frames[i].source, address->bytes, ETH_ALEN) != 0)
			frames[kept++] = frames[i];
	}
	*count = kept;
}

int lldp_drop_local_frames(const char *netdev, int num_vfs, struct lldp_frame *frames,
			   size_t *count, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(netlink) struct netlink route = { 0 };
	struct vf_settings *vfs = arena_new(&arena, struct vf_settings, (size_t)num_vfs);
	struct links links;

	if (netlink_open(&route, NETLINK_ROUTE, err) < 0 ||
	    link_list(&route, &arena, &links, err) < 0)
		return err->code;

	const struct link *pf = links_find(&links, netdev);

	if (pf && num_vfs && vf_list(&route, pf->index, num_vfs, vfs, err) < 0)
		return err->code;
	for_each(link, links.items, links.count)
		drop_frames_from(&link->address, frames, count);
	for_each(vf, vfs, num_vfs)
		drop_frames_from(&vf->mac, frames, count);
	return 0;
}
