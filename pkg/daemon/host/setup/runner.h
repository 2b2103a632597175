/* What the steps of one sequence share. Private to this package. */
#pragma once

#include "pkg/daemon/host/setup/setup.h"
#include "pkg/kernel/netlink/link.h"
#include "pkg/kernel/netlink/vf.h"

struct runner {
	const struct setup_sequence *pf;
	const struct setup_site *site;
	struct arena *arena;
	struct netlink route;
	bool mark_stays; /* a VF is left unbound, and the next rebind would replace its mark */

	/* Read once, when the first VF needs them. */
	struct link pf_link;
	struct vf_settings *vfs;
	int vf_count;
};

/* The step's netdev as it is now. */
int runner_link(struct runner *runner, const struct setup_step *step, struct link *out,
		struct error *err);

/* The path of a file in the PF's directory. */
PRINTF_LIKE(2, 3) const char *runner_path(struct runner *runner, const char *fmt, ...);

/* The address of the PF's VF with that number, or NULL. */
const char *runner_vf_id(struct runner *runner, int number);

/* identity.c. Both change what the PF keeps for a VF. An identity shows at the next probe. */
int give_identity(struct runner *runner, const struct setup_step *step, int number,
		  struct error *err);
int enable_link(struct runner *runner, const struct setup_step *step, int number,
		struct error *err);

/* links.c */
int step_up(struct runner *runner, const struct setup_step *step, struct error *err);
int step_mtu(struct runner *runner, const struct setup_step *step, struct error *err);

/* switching.c */
int step_param(struct runner *runner, const struct setup_step *step, struct error *err);
int step_eswitch(struct runner *runner, const struct setup_step *step, struct error *err);
int step_bridge(struct runner *runner, const struct setup_step *step, struct error *err);
int step_representor(struct runner *runner, const struct setup_step *step, struct error *err);

/* vfs.c */
int step_resume(struct runner *runner, const struct setup_step *step, struct error *err);
int step_remove_vfs(struct runner *runner, const struct setup_step *step, struct error *err);
int step_create_vfs(struct runner *runner, const struct setup_step *step, struct error *err);
int step_prepare_vf(struct runner *runner, const struct setup_step *step, struct error *err);
