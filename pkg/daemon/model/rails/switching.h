/* What a rail's "eswitch", "devlinkParams" and "bridge" still ask of one of its PFs. */
#pragma once

#include "pkg/daemon/host/bridges/wiring.h"
#include "pkg/daemon/model/config/config.h"

/* VFs are made after the late parameters, and before the bridge. */
enum switching_stage { SWITCHING_DONE, SWITCHING_MODE, SWITCHING_LATE_PARAMS, SWITCHING_BRIDGE };

enum switching_outlook {
	SWITCHING_DUE,     /* the daemon can do it, once any VFs that must go are idle */
	SWITCHING_WAITS,   /* for a reading or for another plane */
	SWITCHING_BLOCKED, /* until an administrator acts */
};

struct param_change {
	const char *name;
	struct devlink_value value;
};

/* Zeroed, nothing is asked. */
struct switching {
	enum switching_stage stage; /* the first that is unfinished */
	enum switching_outlook outlook;
	const char *cause;
	const char *fix; /* what an administrator can do, or NULL */

	/* The stage's work, in order. */
	bool leave_switchdev; /* for a parameter that only legacy mode takes */
	struct param_change *params;
	size_t param_count;
	enum eswitch_mode mode; /* to end in; ESWITCH_UNKNOWN to leave it */
	const struct wiring *wiring;
};

struct plane;
struct rails;

/* Whether the rail has any of the three keys. */
bool switching_is_asked(const struct rail_config *rail);

/* Fills in every plane's. The texts and the work live in the arena. */
void switching_compute(struct rails *rails, const struct inventory *inventory, struct arena *arena);

/* The plane whose unfinished set-up keeps this one's VFs from pods, or NULL. */
const struct plane *switching_culprit(const struct plane *plane);

/* Whether the work that a plane is due makes the driver register that one's RDMA device anew. */
bool switching_renews(const struct plane *plane, const struct plane *affected);

/* Whether any plane's work does so to this one. */
bool switching_will_renew(const struct plane *plane);

/* Whether the PF is in its mode and has its parameters, so that it may be raised and given VFs. */
bool switching_allows_vfs(const struct plane *plane);

/* Whether its own set-up is blocked, or has failed. */
bool switching_needs_help(const struct plane *plane);

/* Whether the config makes the links of the plane's VFs the daemon's to lower. */
bool switching_follows_uplink(const struct plane *plane);

/* Whether those VFs have a port with carrier to leave by. */
bool switching_has_uplink(const struct plane *plane);

/* The netdev through which a bridge reaches the PF's port: its bond, or its own. Or NULL. */
const char *switching_uplink(const struct function *pf);

/* What must be read of the host for a config, which may be NULL. The names go in the arena. */
void switching_add_extras(const struct config *config, struct scan_extras *extras,
			  struct arena *arena);
bool switching_needs_bridges(const struct config *config);
