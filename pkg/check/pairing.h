/* Which adapter of the other pod is on the same rail as each of ours, and how they differ. */
#pragma once

#include "pkg/base/findings.h"
#include "pkg/check/protocol.h"

/* Indexes of offers. */
struct pair {
	size_t here;
	size_t there;
	bool across; /* on different rails, so only a test can tell whether that will do */
};

struct pairing {
	const struct hello *here;
	const struct hello *there;
	struct pair pairs[PROTOCOL_MAX_RAILS];
	size_t count;
};

/*
 * Pairs by rail name, or by position unless both pods name every rail. Devices that are left over
 * are then paired across rails. Two different planes are never paired. The pairs follow the order
 * of the pod that leads, so that both pods reach the same list.
 */
void pairing_make(const struct hello *here, const struct hello *there, bool leading,
		  struct pairing *out);

/* Reports devices that are left over, and rails that are unlike or whose subnets or order are
 * crossed. */
void pairing_judge(const struct pairing *pairing, struct findings *findings);

/* Reports a pair across rails, once it has been tested. */
void pairing_judge_across(const struct pairing *pairing, const struct pair *pair, bool passed,
			  struct findings *findings);

/* "rail 1 (mlx5_2)", or the device alone. */
const char *offer_name(const struct offer *offer, struct arena *arena);
