/*
 * A PCI function's embedded switch and its run-time parameters. Every call can wait for firmware,
 * and for another change to the same function.
 */
#pragma once

#include "pkg/kernel/netlink/socket.h"

/* A zeroed one is closed. */
struct devlink {
	struct netlink netlink;
	int family;
};

int devlink_open(struct devlink *devlink, struct error *err);
void drop_devlink(struct devlink *devlink);

/* An inactive switch is in switchdev mode, but drops all traffic. */
enum eswitch_mode { ESWITCH_UNKNOWN, ESWITCH_LEGACY, ESWITCH_SWITCHDEV, ESWITCH_INACTIVE };

/* As the devlink command spells it. */
const char *eswitch_mode_name(enum eswitch_mode mode);

/* Even reading needs CAP_NET_ADMIN. A function that manages no switch gives -EOPNOTSUPP. */
int devlink_get_eswitch(struct devlink *devlink, const char *pci_address, enum eswitch_mode *out,
			struct error *err);
int devlink_set_eswitch(struct devlink *devlink, const char *pci_address, enum eswitch_mode mode,
			struct error *err);

/* The kernel's numbers. It has further types, which no function here can set. */
enum devlink_type {
	DEVLINK_U8 = 1,
	DEVLINK_U16,
	DEVLINK_U32,
	DEVLINK_U64,
	DEVLINK_TEXT,
	DEVLINK_FLAG
};

enum { DEVLINK_TEXT_SIZE = 32 };

struct devlink_value {
	enum devlink_type type;
	uint64_t number; /* 0 or 1 for a flag */
	char text[DEVLINK_TEXT_SIZE];
};

bool devlink_value_eq(const struct devlink_value *a, const struct devlink_value *b);
const char *devlink_value_text(const struct devlink_value *value, struct arena *arena);

/* The bytes of a number of that type, or 0 if it is no number. */
size_t devlink_type_size(enum devlink_type type);

/* The value that is in force. A parameter that has no run-time value gives -EPERM, and says why. */
int devlink_get_param(struct devlink *devlink, const char *pci_address, const char *name,
		      struct devlink_value *out, struct error *err);

/* Sets the run-time value, and never the one in the firmware's flash. */
int devlink_set_param(struct devlink *devlink, const char *pci_address, const char *name,
		      const struct devlink_value *value, struct error *err);
