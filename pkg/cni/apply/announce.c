/*
 * The kernel announces a link's addresses as it comes up. For IPv4 it does not try again when the
 * carrier follows later, as a VF's may, so those links get a gratuitous ARP from here. Doing so for
 * all would cost every ADD a grace period, which is what closing a packet socket takes.
 */
#include <arpa/inet.h>
#include <net/if_arp.h>
#include <netinet/if_ether.h>
#include <netpacket/packet.h>
#include <string.h>
#include <unistd.h>

#include "pkg/base/clock.h"
#include "pkg/base/log.h"
#include "pkg/cni/apply/apply.h"

enum { CARRIER_WAIT_MS = 200, CARRIER_POLL_US = 5000 };

static void send_arp(int fd, const struct link *link, const struct ip *ip)
{
	const struct arphdr header = {
		.ar_hrd = htons(link->infiniband ? ARPHRD_INFINIBAND : ARPHRD_ETHER),
		.ar_pro = htons(ETH_P_IP),
		.ar_hln = (uint8_t)link->address.len,
		.ar_pln = 4,
		.ar_op = htons(ARPOP_REQUEST),
	};
	const struct sockaddr_ll head = {
		.sll_family = AF_PACKET,
		.sll_protocol = htons(ETH_P_ARP),
		.sll_ifindex = link->index,
		.sll_halen = (uint8_t)link->broadcast.len,
	};
	struct sockaddr_storage to = { 0 }; /* an IPoIB address is longer than sll_addr */
	scoped(text) struct text packet = { 0 };

	memcpy(&to, &head, sizeof(head));
	memcpy((char *)&to + offsetof(struct sockaddr_ll, sll_addr), link->broadcast.bytes,
	       link->broadcast.len);
	text_add(&packet, (const char *)&header, sizeof(header));
	text_add(&packet, (const char *)link->address.bytes, link->address.len);
	text_add(&packet, (const char *)ip->bytes, 4);
	text_add(&packet, (const char *)link->broadcast.bytes, link->address.len);
	text_add(&packet, (const char *)ip->bytes, 4);
	if (sendto(fd, packet.bytes, packet.len, MSG_DONTWAIT, (struct sockaddr *)&to, sizeof(to)) <
	    0)
		log_debug("cannot announce %s on %s: %m", ip_text(ip).text, link->name);
}

static int open_packet_socket(const struct netns *pod)
{
	scoped(netns_visit) struct netns_visit visit = { 0 };
	struct error ignored;

	if (netns_enter(&visit, pod->fd, &ignored) < 0)
		return -1;
	return socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

static bool await_carrier(struct netlink *route, struct link *link, int64_t deadline)
{
	struct error ignored;

	while (link_get_by_index(route, link->index, link, &ignored) == 0 && !link->carrier &&
	       clock_ms() < deadline)
		usleep(CARRIER_POLL_US);
	return link->carrier;
}

void apply_announce(const struct apply *apply)
{
	const struct preflight *preflight = apply->preflight;
	const int64_t deadline = clock_ms() + CARRIER_WAIT_MS;
	scoped(fd) int fd = -1;
	struct links now = { 0 };
	struct error ignored;

	for (size_t i = 0; i < preflight->plan->link_count; i++) {
		const struct lease *lease = &apply->results[i].lease;

		/* An Ethernet child has its master's carrier at once. */
		if (!apply->in_pod[i].index ||
		    record_link_is_ethernet_child(&preflight->record->links[i]) ||
		    !lease_has_family(lease, AF_INET))
			continue;
		if (!now.count &&
		    link_list(&preflight->pod->route, preflight->arena, &now, &ignored) < 0)
			return;

		const struct link *found = links_find(&now, apply->results[i].ifname);
		struct link link = apply->in_pod[i];

		/* An IPoIB link always comes up without carrier, whatever it has by now. */
		if (!found || (found->carrier && !found->infiniband) ||
		    !await_carrier(&preflight->pod->route, &link, deadline))
			continue;
		if (fd < 0)
			fd = open_packet_socket(preflight->pod);
		for (size_t j = 0; j < lease->address_count; j++) {
			if (lease->addresses[j].ip.family == AF_INET)
				send_arp(fd, &link, &lease->addresses[j].ip);
		}
	}
}
