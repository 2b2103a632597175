/* The frames of LLDP (IEEE 802.1AB), in which a switch says who it is. */
#pragma once

#include <net/ethernet.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LLDP_TEXT_SIZE = 256 };

/* The texts are printable ASCII, whatever was sent. */
struct lldp_frame {
	uint8_t source[ETH_ALEN];
	char chassis[LLDP_TEXT_SIZE];
	char port[LLDP_TEXT_SIZE];
	char name[LLDP_TEXT_SIZE]; /* may be empty */
	int ttl_s;                 /* 0: the sender is shutting its port down */
};

/* The group address that no bridge forwards, so the sender is at the other end of the cable. */
extern const uint8_t lldp_nearest_bridge[ETH_ALEN];

/*
 * Reads a whole Ethernet frame. False if it is malformed, has another destination, or comes from
 * something that says it is neither a bridge nor a router.
 */
bool lldp_frame_parse(const uint8_t *bytes, size_t len, struct lldp_frame *out);
