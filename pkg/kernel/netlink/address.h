/* Hardware and IP addresses, and their text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAC_BYTES = 6, GUID_BYTES = 8, IPOIB_ADDRESS_BYTES = 20 };

/* A zeroed address is absent. */
struct hwaddr {
	size_t len;
	uint8_t bytes[32];
};

struct ip {
	int family; /* AF_INET or AF_INET6; 0 if absent */
	int prefix;
	uint8_t bytes[16];
};

/* Returned by value, so that it can be an argument: ip_text(&ip).text. */
struct address_text {
	char text[96];
};

/* Takes aa:bb:.., aa-bb-.., aabb.ccdd... and sysfs's aabb:ccdd:.., in either case. */
bool hwaddr_parse(const char *text, struct hwaddr *out);
struct address_text hwaddr_text(const struct hwaddr *address);
bool hwaddr_eq(const struct hwaddr *a, const struct hwaddr *b);

/* The last eight bytes as a number: a GUID, or the port GUID of an IPoIB address. Else 0. */
uint64_t hwaddr_guid(const struct hwaddr *address);

/* All zeros and all ones both mean that none is assigned. */
static inline bool guid_is_assigned(uint64_t guid)
{
	return guid != 0 && guid != UINT64_MAX;
}

/* Without "/prefix" the prefix is the whole address. */
bool ip_parse(const char *text, struct ip *out);
struct address_text ip_text(const struct ip *ip);
struct address_text ip_cidr(const struct ip *ip);
size_t ip_size(const struct ip *ip);

/* Compares the addresses, whatever their prefixes. */
bool ip_eq(const struct ip *a, const struct ip *b);
struct ip ip_network(const struct ip *ip);
bool ip_contains(const struct ip *network, const struct ip *ip);
bool ip_same_network(const struct ip *a, const struct ip *b);
bool ip_is_link_local(const struct ip *ip); /* IPv6's fe80::/64 */
