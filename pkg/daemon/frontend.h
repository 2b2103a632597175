/*
 * A way of offering pools to the kubelet. A front end publishes the view's units, records what it
 * hands out in the allocation table, and turns container edits into its own protocol's answer.
 */
#pragma once

#include "pkg/daemon/model/view/view.h"

enum offer_state {
	NOT_OFFERED,
	AWAITING_KUBELET,
	UNAVAILABLE, /* the cluster lacks something, which no waiting on this node would bring */
	REGISTERED
};

struct frontend {
	/* Sends what differs from the last view. */
	void (*publish)(struct frontend *self, const struct view *view);
	enum offer_state (*state_of)(const struct frontend *self, const char *resource);
	/* Called once a second, to notice and mend a lost registration. */
	void (*poll)(struct frontend *self);
	/* Has the kubelet rewrite its checkpoint. False if it cannot be reached. NULL for DRA. */
	bool (*prompt_kubelet)(struct frontend *self);
	void (*stop)(struct frontend *self);
};

/* frontends has one for each API. */
static inline enum offer_state frontends_state_of(struct frontend *const *frontends,
						  const struct pool *pool)
{
	const struct frontend *frontend = frontends[pool->config->api];

	return frontend->state_of(frontend, pool->config->resource_name);
}
