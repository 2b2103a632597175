/*
 * Multus tells each attachment one device ID, and never how many more attachments will follow.
 * But before the first ADD it saves them all in a file, for its own DEL.
 */
#pragma once

#include "pkg/base/text.h"

/*
 * The IDs of the resource that Multus passes to the sandbox's attachments. Empty where there is
 * no such file: under another caller, or if Multus has a "cniDir" of its own.
 */
struct strings multus_passed_ids(const char *container_id, const char *resource,
				 struct arena *arena);
