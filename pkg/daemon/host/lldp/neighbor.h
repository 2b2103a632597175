/* Which of the senders on one cable is taken for the switch, and for how long. */
#pragma once

#include "pkg/daemon/host/lldp/frame.h"

/* Zeroed, there is none. */
struct neighbor {
	bool known;
	bool confirmed; /* it has been heard since the link came up, and since the daemon started */
	struct lldp_frame frame;
	int64_t heard_ms;
	int64_t expires_ms;
};

bool neighbor_is_sender(const struct neighbor *neighbor, const struct lldp_frame *frame);

/* Whether the frame is the neighbor's own, or its sender would take the neighbor's place. */
bool neighbor_accepts(const struct neighbor *neighbor, const struct lldp_frame *frame,
		      int64_t now_ms);

/* Notes the frame, if it is accepted. Returns true if that changes what is known. */
bool neighbor_hear(struct neighbor *neighbor, const struct lldp_frame *frame, int64_t now_ms);

/* Takes what an earlier run had heard, unless something is known. It lasts for its time to live. */
void neighbor_recall(struct neighbor *neighbor, const struct lldp_frame *frame, int64_t now_ms);

/*
 * Returns true if the neighbor has just been forgotten. Its time runs only while there is a link,
 * so a pulled cable is still known by where it led.
 */
bool neighbor_age(struct neighbor *neighbor, bool has_link, int64_t now_ms);
