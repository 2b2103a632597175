/* Divides a pod's units among the attachments of its sandbox. */
#pragma once

#include "pkg/cni/netconf/network.h"
#include "pkg/common/cni_socket/answer.h"

/*
 * Leaves in the answer the units that this attachment is to have, with that of device_id first.
 * device_id may be NULL. Fails if the sandbox's other attachments need every unit.
 */
int units_choose(const struct request *request, const struct network *network,
		 const char *device_id, struct arena *arena, struct answer *answer,
		 struct error *err);
