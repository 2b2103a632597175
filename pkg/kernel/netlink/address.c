#include "pkg/kernel/netlink/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <endian.h>
#include <stdio.h>
#include <string.h>

#include "pkg/base/text.h"

static unsigned hex_value(char digit)
{
	return isdigit((unsigned char)digit) ? (unsigned)(digit - '0')
					     : (unsigned)(tolower((unsigned char)digit) - 'a' + 10);
}

bool hwaddr_parse(const char *text, struct hwaddr *out)
{
	static const char digits[] = "0123456789abcdefABCDEF";
	struct hwaddr address = { 0 };
	size_t width = text ? strspn(text, digits) : 0;

	if ((width != 2 && width != 4) || !text[width] || !strchr(":-.", text[width]))
		return false;
	for (char separator = text[width];; text += width + 1) {
		if (strspn(text, digits) != width ||
		    address.len + width / 2 > sizeof(address.bytes))
			return false;
		for (size_t i = 0; i < width; i += 2)
			address.bytes[address.len++] =
				(uint8_t)(hex_value(text[i]) << 4 | hex_value(text[i + 1]));
		if (!text[width])
			break;
		if (text[width] != separator)
			return false;
	}
	*out = address;
	return true;
}

struct address_text hwaddr_text(const struct hwaddr *address)
{
	struct address_text out = { "" };

	for (size_t i = 0, at = 0; i < address->len; i++)
		at += (size_t)snprintf(out.text + at, sizeof(out.text) - at, "%s%02x", i ? ":" : "",
				       address->bytes[i]);
	return out;
}

bool hwaddr_eq(const struct hwaddr *a, const struct hwaddr *b)
{
	return a->len == b->len && memcmp(a->bytes, b->bytes, a->len) == 0;
}

uint64_t hwaddr_guid(const struct hwaddr *address)
{
	uint64_t guid = 0;

	if (address->len >= GUID_BYTES)
		memcpy(&guid, address->bytes + address->len - GUID_BYTES, GUID_BYTES);
	return be64toh(guid);
}

size_t ip_size(const struct ip *ip)
{
	return ip->family == AF_INET ? 4 : 16;
}

bool ip_parse(const char *text, struct ip *out)
{
	char copy[INET6_ADDRSTRLEN + 4];

	if (!text || !str_copy(copy, sizeof(copy), text))
		return false;

	struct ip ip = { .family = strchr(copy, ':') ? AF_INET6 : AF_INET };
	long long prefix = (long long)ip_size(&ip) * 8;
	char *slash = strchr(copy, '/');

	if (slash) {
		*slash = '\0';
		if (!str_to_long(slash + 1, 10, 0, prefix, &prefix))
			return false;
	}
	if (inet_pton(ip.family, copy, ip.bytes) != 1)
		return false;
	ip.prefix = (int)prefix;
	*out = ip;
	return true;
}

struct address_text ip_text(const struct ip *ip)
{
	struct address_text out = { "" };

	inet_ntop(ip->family, ip->bytes, out.text, sizeof(out.text));
	return out;
}

struct address_text ip_cidr(const struct ip *ip)
{
	struct address_text out = ip_text(ip);
	size_t len = strlen(out.text);

	snprintf(out.text + len, sizeof(out.text) - len, "/%d", ip->prefix);
	return out;
}

bool ip_eq(const struct ip *a, const struct ip *b)
{
	return a->family == b->family && memcmp(a->bytes, b->bytes, ip_size(a)) == 0;
}

struct ip ip_network(const struct ip *ip)
{
	struct ip network = *ip;

	for (int bit = ip->prefix; bit < 128; bit++)
		network.bytes[bit / 8] &= (uint8_t) ~(0x80U >> bit % 8);
	return network;
}

bool ip_contains(const struct ip *network, const struct ip *ip)
{
	struct ip candidate = *ip;

	candidate.prefix = network->prefix;

	struct ip a = ip_network(network), b = ip_network(&candidate);

	return ip_eq(&a, &b);
}

bool ip_same_network(const struct ip *a, const struct ip *b)
{
	return a->prefix == b->prefix && ip_contains(a, b);
}

bool ip_is_link_local(const struct ip *ip)
{
	static const struct ip network = { .family = AF_INET6,
					   .prefix = 64,
					   .bytes = { 0xfe, 0x80 } };

	return ip_contains(&network, ip);
}
