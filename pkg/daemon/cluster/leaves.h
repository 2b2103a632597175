/* The rails' leaf switches: which cables to listen on, and how the status shows what was heard. */
#pragma once

#include "pkg/base/json.h"
#include "pkg/daemon/host/lldp/lldp.h"
#include "pkg/daemon/model/view/view.h"

/* Has the listener follow the cables of the view's Ethernet rails. */
void leaves_follow(struct lldp *lldp, const struct view *view);

/* Gives the listener the switches of the status that an earlier run wrote. */
void leaves_recall(struct lldp *lldp, const json_t *status);

/* Adds "leaf", and for the other ports of a bond "bondLeaves", to a plane of the status. */
void leaves_describe(const struct lldp *lldp, const struct view *view, const struct plane *plane,
		     json_t *entry);

/*
 * A label value that is equal where each of these rails reaches the same switches, in the arena.
 * NULL unless the switch of every cable is known.
 */
const char *leaves_group(const json_t *rails, struct arena *arena);
