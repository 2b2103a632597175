#include "pkg/daemon/dra.h"

#include "pkg/daemon/resource_slices.h"

struct dra {
	struct frontend frontend; /* first, so that one pointer serves for both */
	struct daemon *daemon;
	struct resource_slices *slices;
};

static void publish(struct frontend *self, const struct view *view)
{
	(void)view;
	resource_slices_publish(((struct dra *)self)->slices);
}

static enum offer_state state_of(const struct frontend *self, const char *resource)
{
	(void)self;
	(void)resource;
	return NOT_OFFERED;
}

static void rest(struct frontend *self)
{
	(void)self;
}

struct frontend *dra_start(struct daemon *daemon, struct rpc *rpc)
{
	struct dra *dra = xcalloc(1, sizeof(*dra));

	(void)rpc;
	*dra = (struct dra){ .frontend = { publish, state_of, rest, NULL, rest },
			     .daemon = daemon,
			     .slices = resource_slices_start(daemon) };
	return &dra->frontend;
}
