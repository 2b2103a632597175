/* Arithmetic on addresses and prefixes of either family. */
#pragma once

#include "pkg/kernel/netlink/address.h"

typedef unsigned __int128 ip_number;

static inline int ip_bits(const struct ip *ip)
{
	return (int)ip_size(ip) * 8;
}

/* Wants "/prefix", and clears the host bits, so that an address copied from ip(8) will do. */
bool ip_parse_network(const char *text, struct ip *out);

/* The number of a network's last address: one less than its size, which may not fit. */
ip_number ip_last_offset(const struct ip *network);

/* Between an address and its number within a network. The address has the network's prefix. */
struct ip ip_at(const struct ip *network, ip_number offset);
ip_number ip_offset(const struct ip *network, const struct ip *ip);

/* Block number of those of this length in the subnet. False if there are not that many. */
bool ip_block(const struct ip *subnet, int prefix, ip_number number, struct ip *out);

bool ip_networks_eq(const struct ip *a, const struct ip *b);
bool ip_networks_overlap(const struct ip *a, const struct ip *b);

/* By family, then address, then the shorter prefix first. */
int ip_compare(const struct ip *a, const struct ip *b);
