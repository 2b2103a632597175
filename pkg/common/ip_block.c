#include "pkg/common/ip_block.h"

#include <string.h>

static ip_number low_bits(int count)
{
	return count >= 128 ? ~(ip_number)0 : ((ip_number)1 << count) - 1;
}

static ip_number number_of(const struct ip *ip)
{
	ip_number number = 0;

	for (size_t i = 0; i < ip_size(ip); i++)
		number = number << 8 | ip->bytes[i];
	return number;
}

bool ip_parse_network(const char *text, struct ip *out)
{
	if (!text || !strchr(text, '/') || !ip_parse(text, out))
		return false;
	*out = ip_network(out);
	return true;
}

ip_number ip_last_offset(const struct ip *network)
{
	return low_bits(ip_bits(network) - network->prefix);
}

struct ip ip_at(const struct ip *network, ip_number offset)
{
	const ip_number host_bits = ip_last_offset(network);
	ip_number number = (number_of(network) & ~host_bits) | (offset & host_bits);
	struct ip ip = *network;

	for (size_t i = ip_size(&ip); i-- > 0; number >>= 8)
		ip.bytes[i] = (uint8_t)number;
	return ip;
}

ip_number ip_offset(const struct ip *network, const struct ip *ip)
{
	return number_of(ip) & ip_last_offset(network);
}

bool ip_block(const struct ip *subnet, int prefix, ip_number number, struct ip *out)
{
	if (prefix < subnet->prefix || prefix > ip_bits(subnet) ||
	    number > low_bits(prefix - subnet->prefix))
		return false;
	*out = ip_at(subnet, number ? number << (ip_bits(subnet) - prefix) : 0);
	out->prefix = prefix;
	return true;
}

bool ip_networks_eq(const struct ip *a, const struct ip *b)
{
	return ip_eq(a, b) && a->prefix == b->prefix;
}

bool ip_networks_overlap(const struct ip *a, const struct ip *b)
{
	return ip_contains(a, b) || ip_contains(b, a);
}

int ip_compare(const struct ip *a, const struct ip *b)
{
	if (a->family != b->family)
		return a->family - b->family;

	const int order = memcmp(a->bytes, b->bytes, ip_size(a));

	return order ? order : a->prefix - b->prefix;
}
