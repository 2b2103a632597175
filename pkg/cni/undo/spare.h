/*
 * An attachment with "units": "all" that cannot learn whether others will follow takes every unit.
 * Those beyond its own are spare, and go to a later attachment of the same sandbox that wants them.
 */
#pragma once

#include "pkg/cni/undo/undo.h"

/* Undoes the spare links that have the record's functions, so that it can claim those. */
int undo_spare_links(const struct undo *undo, const struct record *record, struct error *err);
