/* Undoing what ADD did on the host's side of a switchdev function. Each step can be repeated. */
#pragma once

#include "pkg/cni/undo/restore.h"

/* Takes the record's ports off their bridges. An Open vSwitch that hangs gives -ETIME. */
int remove_ports(const struct restore *restore, struct error *err);

void restore_representor(const struct restore *restore, size_t position);
