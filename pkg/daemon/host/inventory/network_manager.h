/* What the host's NetworkManager has taken on. It tries DHCP on each Ethernet link that it manages.
 */
#pragma once

#include "pkg/daemon/host/inventory/inventory.h"

/* root is the directory that holds the host's sys and proc. */
bool network_manager_has_run(int root);
bool network_manager_manages(int root, const struct function *function);
