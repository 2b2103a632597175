/*
 * Where each range left off. A cursor's file is named after the way that its range is divided among
 * the nodes, which also shows when two networks divide the same addresses differently.
 */
#pragma once

#include "pkg/common/ipam_config.h"

struct cursor {
	struct ip span;         /* a subnet, or a table's prefix for this node */
	int node_prefix;        /* -1 for a table */
	struct ip node_network; /* or absent */
};

struct cursors {
	struct cursor *items;
	size_t count;
};

struct cursor cursor_of(const struct ipam_range *range, const struct ipam_block *block);

/* True if one address could go to one node under a, and to another under b. */
bool cursors_conflict(const struct cursor *a, const struct cursor *b);

int cursor_list(const char *dir, struct arena *arena, struct cursors *out, struct error *err);

/* The address that was given last, or an absent one. */
struct ip cursor_read(const char *dir, const struct cursor *cursor);
int cursor_write(const char *dir, const struct cursor *cursor, const struct ip *last,
		 struct error *err);
int cursor_remove(const char *dir, const struct cursor *cursor, struct error *err);
