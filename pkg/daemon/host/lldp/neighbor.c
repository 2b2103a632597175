#include "pkg/daemon/host/lldp/neighbor.h"

#include <string.h>

#include "pkg/base/text.h"

enum {
	/* The standard's default time to live. A sender cannot hold its place by naming more. */
	SILENCE_MS = 120000,
	/* A switch says goodbye just before it takes the link down. */
	FAREWELL_MS = 5000,
};

/* A VF's random address and a macvlan's are locally administered, and a real switch's is not. */
static bool has_vendor_address(const struct lldp_frame *frame)
{
	return !(frame->source[0] & 0x02);
}

static void renew(struct neighbor *neighbor, int64_t now_ms)
{
	neighbor->expires_ms = now_ms + neighbor->frame.ttl_s * INT64_C(1000);
}

bool neighbor_is_sender(const struct neighbor *neighbor, const struct lldp_frame *frame)
{
	return neighbor->confirmed && memcmp(neighbor->frame.source, frame->source, ETH_ALEN) == 0;
}

bool neighbor_accepts(const struct neighbor *neighbor, const struct lldp_frame *frame,
		      int64_t now_ms)
{
	if (neighbor_is_sender(neighbor, frame))
		return true;
	if (!frame->ttl_s)
		return false;
	return !neighbor->confirmed || now_ms - neighbor->heard_ms > SILENCE_MS ||
	       (has_vendor_address(frame) && !has_vendor_address(&neighbor->frame));
}

bool neighbor_hear(struct neighbor *neighbor, const struct lldp_frame *frame, int64_t now_ms)
{
	const struct lldp_frame *old = &neighbor->frame;

	if (!neighbor_accepts(neighbor, frame, now_ms))
		return false;
	if (!frame->ttl_s) {
		neighbor->expires_ms = now_ms + FAREWELL_MS;
		return false;
	}

	const bool same = neighbor->known && str_eq(old->chassis, frame->chassis) &&
			  str_eq(old->port, frame->port) && str_eq(old->name, frame->name) &&
			  old->ttl_s == frame->ttl_s;

	*neighbor = (struct neighbor){
		.known = true, .confirmed = true, .frame = *frame, .heard_ms = now_ms
	};
	renew(neighbor, now_ms);
	return !same;
}

void neighbor_recall(struct neighbor *neighbor, const struct lldp_frame *frame, int64_t now_ms)
{
	if (neighbor->known)
		return;
	*neighbor = (struct neighbor){ .known = true, .frame = *frame };
	renew(neighbor, now_ms);
}

bool neighbor_age(struct neighbor *neighbor, bool has_link, int64_t now_ms)
{
	if (!has_link) {
		neighbor->confirmed = false;
		renew(neighbor, now_ms);
		return false;
	}
	if (!neighbor->known || now_ms < neighbor->expires_ms)
		return false;
	*neighbor = (struct neighbor){ 0 };
	return true;
}
