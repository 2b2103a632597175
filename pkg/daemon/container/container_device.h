/* The functions that a container is given, from one pool or several. */
#pragma once

#include "pkg/common/journal/summary.h"
#include "pkg/daemon/model/view/view.h"

struct container_device {
	struct member member; /* first, for member_compare */
	const struct pool *pool;
	bool lacks_verbs; /* set by container_devices_live: function is only what was last seen */
	bool bound;       /* chosen by late binding */
	const char *gpu;  /* the GPU that it was bound for, or NULL */
	const char *misaligned;           /* why it is not beside that GPU, or NULL */
	const struct attached_link *link; /* or NULL */
	bool unattached; /* it is a RoCE device, and is known to have no interface in the pod */
};

/* Zeroed, it is empty. It borrows from the view and the allocations, until they change. */
struct container_devices {
	struct arena arena;
	struct container_device *items; /* each function once */
	size_t count;
};

void drop_container_devices(struct container_devices *devices);

/* Adds a copy, unless the list has the function already. A vanished function is an error. */
int container_devices_put(struct container_devices *devices, const struct container_device *device,
			  struct error *err);

/* Fills the empty *out with the list, each function as function_live has it if that finds it. */
void container_devices_live(const struct container_devices *devices, const char *host_root,
			    struct container_devices *out);

/* Puts the list in rail order. */
void container_devices_sort(struct container_devices *devices);

/* The functions that the journal has moved into pods. The list lives in the arena. */
struct strings attached_functions(const struct attachment_summaries *journal, struct arena *arena);
