/* A PF's eswitch mode, its devlink parameters, its bridge and its VFs' representors. */
#include <errno.h>

#include "pkg/base/log.h"
#include "pkg/common/journal/journal.h"
#include "pkg/daemon/host/bridges/rewire.h"
#include "pkg/daemon/host/setup/runner.h"
#include "pkg/kernel/sysfs/sysfs.h"

/* The driver may register the PF's RDMA device anew, which renumbers verbs nodes as a move does. */
static int lock_verbs_numbers(struct runner *runner, struct error *err)
{
	return journal_share_node_lock(runner->site->journal_dir, err);
}

static int set_param(struct runner *runner, const struct setup_step *step, struct error *err)
{
	scoped(devlink) struct devlink devlink = { 0 };
	scoped(fd) int lock = lock_verbs_numbers(runner, err);
	const char *pf_id = runner->pf->pf_id;
	struct devlink_value now;
	struct error refusal;

	if (lock < 0 || devlink_open(&devlink, err) < 0)
		return err->code;

	/* One that all PFs of an adapter share is refused if another PF has just set it. */
	const int rc = devlink_set_param(&devlink, pf_id, step->param, &step->value, &refusal);

	if (devlink_get_param(&devlink, pf_id, step->param, &now, err) < 0)
		return err->code;
	if (devlink_value_eq(&now, &step->value))
		return 0;
	if (rc < 0)
		return error_set(err, rc, "%s", refusal.text);
	return error_set(err, -EIO, "the driver has kept %s",
			 devlink_value_text(&now, runner->arena));
}

int step_param(struct runner *runner, const struct setup_step *step, struct error *err)
{
	const char *value = devlink_value_text(&step->value, runner->arena);

	if (set_param(runner, step, err) < 0)
		return error_wrap(err, "\"devlinkParams\" cannot set %s to %s", step->param, value);
	log_info("set %s of %s to %s", step->param, runner->pf->pf_id, value);
	return 0;
}

/* mlx5 refuses a new mode while flows are offloaded, and a bridge outlasts a reboot. */
static void leave_bridge(struct runner *runner)
{
	struct error err;
	const int rc = unwire(runner->site->ovs_socket, runner->pf->pf_id, &err);

	if (rc < 0)
		log_warning("%s: cannot take its uplink off its bridge: %s", runner->pf->pf_id,
			    err.text);
	else if (rc)
		log_info("took the uplink of %s off its bridge", runner->pf->pf_id);
}

/* mlx5 would change the mode under VFs, and someone may have made some since the snapshot. */
static int check_unused(struct runner *runner, struct error *err)
{
	if (sysfs_number(AT_FDCWD, runner_path(runner, "sriov_numvfs"), 10, 0))
		return error_set(err, -EBUSY, "it has VFs");
	if (journal_owner(runner->site->journal_dir, runner->pf->pf_id, runner->arena))
		return error_set(err, -EBUSY, "a pod has it");
	return 0;
}

static int set_mode(struct runner *runner, enum eswitch_mode mode, struct error *err)
{
	scoped(devlink) struct devlink devlink = { 0 };
	const char *pf_id = runner->pf->pf_id;
	enum eswitch_mode now = ESWITCH_UNKNOWN;

	if (devlink_open(&devlink, err) < 0 || devlink_get_eswitch(&devlink, pf_id, &now, err) < 0)
		return err->code;
	if (now == mode)
		return 0;
	if (check_unused(runner, err) < 0)
		return err->code;
	leave_bridge(runner); /* before the lock, for which pods' moves wait */

	scoped(fd) int lock = lock_verbs_numbers(runner, err);

	if (lock < 0 || check_unused(runner, err) < 0 ||
	    devlink_set_eswitch(&devlink, pf_id, mode, err) < 0)
		return err->code;
	log_info("put %s in %s mode", pf_id, eswitch_mode_name(mode));
	return 0;
}

int step_eswitch(struct runner *runner, const struct setup_step *step, struct error *err)
{
	const enum eswitch_mode mode = (enum eswitch_mode)step->number;

	if (set_mode(runner, mode, err) < 0)
		return error_wrap(err, "cannot put it in %s mode for \"eswitch\"",
				  eswitch_mode_name(mode));
	return 0;
}

int step_bridge(struct runner *runner, const struct setup_step *step, struct error *err)
{
	const struct wiring *wiring = step->wiring;
	const int rc = rewire(runner->site->ovs_socket, wiring, err);

	if (rc < 0)
		return error_wrap(err, "cannot apply \"bridge\"");
	if (rc)
		log_info("put %s on bridge %s", wiring->uplink,
			 wiring->plane_group ? PLANES_BRIDGE : wiring->bridge);
	return 0;
}

/* One request changes the state and the alias, so that no crash can part them. */
int step_representor(struct runner *runner, const struct setup_step *step, struct error *err)
{
	struct link link = { 0 };

	if (runner_link(runner, step, &link, err) < 0)
		return error_wrap(err, "cannot find the representor %s", step->netdev);

	const char *unmarked = str_after(link.alias, LOWERED_ALIAS);
	struct link_change change = { .alias = unmarked ? unmarked : link.alias,
				      .up = step->number,
				      .down = !step->number };

	if (change.down)
		change.alias = arena_printf(runner->arena, LOWERED_ALIAS "%s", change.alias);
	if (netlink_send(&runner->route, link_change_message(link.index, &change), err) < 0)
		return error_wrap(err, "cannot change the representor %s", step->netdev);
	if (change.down)
		log_info("set %s down, because the uplink of VF %s is down", step->netdev,
			 step->vf_id);
	else
		log_info("set %s, the representor of VF %s, up again", step->netdev, step->vf_id);
	return 0;
}
