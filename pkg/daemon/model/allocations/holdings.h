/* Which pod has which function, interface and address: the table joined with the CNI's journal. */
#pragma once

#include "pkg/common/journal/summary.h"
#include "pkg/daemon/model/allocations/allocations.h"
#include "pkg/daemon/model/rails/rails.h"

/* One container's use of one function, through one interface. What is not known is NULL. */
struct holding {
	const struct allocation *row;
	const struct attachment_summary *attachment;
	const struct attached_link *link;
	const char *pod_namespace;
	const char *pod_name;
	const char *pod_uid;
	const char *container;
	const char *claim;    /* the name of the DRA claim, in the pod's namespace */
	const char *resource; /* NULL for a link that the CNI made without any pool */
	const char *unit;     /* the device ID that stands for the function; NULL in a share */
	const char *function;
	const char *rail;
	const struct plane *plane;
	const char *interface; /* in the pod; NULL if our CNI has attached none */
	const struct ip *addresses;
	size_t address_count;
	bool shared;   /* other pods may use the function too */
	bool released; /* the pod is gone, and the function is not back on the host yet */
};

struct holdings {
	struct holding *items; /* by namespace, pod, container, resource, rail and function */
	size_t count;
};

struct holding_inputs {
	const struct allocations *table;
	const struct attachment_summaries *journal;
	const struct inventory *inventory;
	const struct rails *rails;
};

/* No I/O. The list lives in the arena, and borrows from the inputs. */
struct holdings holdings_join(const struct holding_inputs *inputs, struct arena *arena);

/* True if the CNI made the attachment for the pod that has the row. */
bool attachment_is_of_pod(const struct attachment_summary *attachment,
			  const struct allocation *row);
