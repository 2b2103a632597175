#include "pkg/daemon/host/lldp/frame.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

enum { TLV_END, TLV_CHASSIS, TLV_PORT, TLV_TTL, TLV_NAME = 5, TLV_CAPABILITIES = 7 };
enum { CAPABILITY_BRIDGE = 1 << 2, CAPABILITY_ROUTER = 1 << 4, CAPABILITY_VLAN_BRIDGE = 3 << 8 };

/* Subtypes of an ID. In both kinds, the one for a network address follows the one for a MAC. */
enum { CHASSIS_IS_MAC = 4, PORT_IS_MAC = 3 };
enum { IANA_IPV4 = 1, IANA_IPV6 = 2 };

const uint8_t lldp_nearest_bridge[ETH_ALEN] = { 0x01, 0x80, 0xc2, 0x00, 0x00, 0x0e };

struct span {
	const uint8_t *bytes;
	size_t len;
};

static unsigned read_16(const uint8_t *bytes)
{
	return (unsigned)bytes[0] << 8 | bytes[1];
}

/* Takes the next element off the rest. Returns its type, or -1 if it is cut short. */
static int take_tlv(struct span *rest, struct span *value)
{
	*value = (struct span){ rest->bytes, 0 };
	if (rest->len < 2)
		return TLV_END;

	const unsigned header = read_16(rest->bytes);
	const size_t len = header & 0x1ff;

	if (len > rest->len - 2)
		return -1;
	*value = (struct span){ rest->bytes + 2, len };
	*rest = (struct span){ value->bytes + len, rest->len - 2 - len };
	return (int)(header >> 9);
}

/* Some switches send a string's terminator. Returns false if any byte had to be replaced. */
static bool write_text(struct span text, char *out)
{
	bool exact = true;
	size_t at = 0;

	while (text.len && !text.bytes[text.len - 1])
		text.len--;
	for (; at < text.len && at < LLDP_TEXT_SIZE - 1; at++) {
		const bool printable = text.bytes[at] >= ' ' && text.bytes[at] <= '~';

		out[at] = (char)(printable ? text.bytes[at] : '?');
		exact &= printable;
	}
	out[at] = '\0';
	return exact;
}

static void write_hex(struct span id, char *out)
{
	for (size_t i = 0; i < id.len && i < LLDP_TEXT_SIZE / 3; i++)
		out += snprintf(out, sizeof(":00"), "%s%02x", i ? ":" : "", id.bytes[i]);
}

static bool write_address(struct span id, char *out)
{
	if (id.bytes[0] == IANA_IPV4 && id.len == 1 + sizeof(struct in_addr))
		return inet_ntop(AF_INET, id.bytes + 1, out, LLDP_TEXT_SIZE);
	return id.bytes[0] == IANA_IPV6 && id.len == 1 + sizeof(struct in6_addr) &&
	       inet_ntop(AF_INET6, id.bytes + 1, out, LLDP_TEXT_SIZE);
}

/* An ID that is not text is written in hex, so that two different ones stay different. */
static bool take_id(struct span *rest, int type, int mac_subtype, char *out)
{
	struct span value;

	if (take_tlv(rest, &value) != type || value.len < 2 || value.len > LLDP_TEXT_SIZE)
		return false;

	const int subtype = value.bytes[0];
	const struct span id = { value.bytes + 1, value.len - 1 };

	if (subtype == mac_subtype + 1 && write_address(id, out))
		return true;
	if ((subtype == mac_subtype && id.len == ETH_ALEN) || !write_text(id, out) || !*out)
		write_hex(id, out);
	return true;
}

static bool is_only_a_station(struct span capabilities)
{
	if (capabilities.len < 4)
		return false;

	const unsigned enabled = read_16(capabilities.bytes + 2);

	return enabled &&
	       !(enabled & (CAPABILITY_BRIDGE | CAPABILITY_ROUTER | CAPABILITY_VLAN_BRIDGE));
}

bool lldp_frame_parse(const uint8_t *bytes, size_t len, struct lldp_frame *out)
{
	if (len < ETH_HLEN || memcmp(bytes, lldp_nearest_bridge, ETH_ALEN) != 0 ||
	    read_16(bytes + offsetof(struct ether_header, ether_type)) != ETH_P_LLDP)
		return false;

	struct span rest = { bytes + ETH_HLEN, len - ETH_HLEN }, value;

	*out = (struct lldp_frame){ 0 };
	memcpy(out->source, bytes + ETH_ALEN, ETH_ALEN);
	if (!take_id(&rest, TLV_CHASSIS, CHASSIS_IS_MAC, out->chassis) ||
	    !take_id(&rest, TLV_PORT, PORT_IS_MAC, out->port) ||
	    take_tlv(&rest, &value) != TLV_TTL || value.len < 2)
		return false;
	out->ttl_s = (int)read_16(value.bytes);
	for (int type; (type = take_tlv(&rest, &value)) != TLV_END;) {
		/* The first three elements may not come again. */
		if (type <= TLV_TTL || (type == TLV_CAPABILITIES && is_only_a_station(value)))
			return false;
		if (type == TLV_NAME)
			write_text(value, out->name);
	}
	return true;
}
