/* In switchdev mode, the netdev that is a function's port on its PF's switch. */
#pragma once

#include "pkg/cni/nic/nic.h"

/* The representor of a VF or a subfunction, among its PF's netdevs; or NULL. */
const char *nic_representor(const struct nic *nic);

/* The same among all of the host's netdevs, for a driver that makes representors virtual. */
const char *nic_virtual_representor(const struct nic *nic);

/* The PF's own netdev, or NULL. */
const char *nic_uplink(const struct nic *nic);
