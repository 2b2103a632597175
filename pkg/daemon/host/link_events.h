/*
 * Which of rtnetlink's events can change what a scan finds. Every pod of the node has a veth, which
 * says nothing about any function, and a scan is far too costly for each.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* What earlier events have shown. Zeroed but for host_root, it knows of no link. */
struct link_events {
	const char *host_root;
	struct seen_link *links; /* by index */
	size_t count;
};

/* Takes in one datagram. True unless all of it is known not to matter. */
bool link_events_matter(struct link_events *events, const char *bytes, size_t len);

/* For when events were lost. */
void link_events_forget(struct link_events *events);
