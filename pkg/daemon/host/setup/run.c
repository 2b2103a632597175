#include "pkg/daemon/host/setup/runner.h"

void setup_run(struct setup_sequence *sequence, const struct setup_site *site)
{
	static int (*const runs[])(struct runner *, const struct setup_step *, struct error *) = {
		[STEP_RESUME] = step_resume,
		[STEP_UP] = step_up,
		[STEP_MTU] = step_mtu,
		[STEP_REMOVE_VFS] = step_remove_vfs,
		[STEP_CREATE_VFS] = step_create_vfs,
		[STEP_PREPARE_VF] = step_prepare_vf,
		[STEP_PARAM] = step_param,
		[STEP_ESWITCH] = step_eswitch,
		[STEP_BRIDGE] = step_bridge,
		[STEP_REPRESENTOR] = step_representor,
	};
	scoped(arena) struct arena arena = { 0 };
	struct runner runner = { .pf = sequence, .site = site, .arena = &arena };

	for_each(step, sequence->steps, sequence->step_count) {
		struct error err;

		step->ran = true;
		if (runs[step->kind](&runner, step, &err) == 0)
			continue;
		step->failure = arena_new(&sequence->arena, struct error, 1);
		*step->failure = err;
		if (!step->vf_id || runner.mark_stays)
			break;
	}
	drop_netlink(&runner.route);
}
