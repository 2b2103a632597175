/*
 * Creating, preparing and removing VFs. A driver reads a VF's identity only when it probes
 * it, and a probe is slow. So new VFs are created unbound, and an existing one is bound again.
 */
#include <errno.h>

#include "pkg/base/clock.h"
#include "pkg/base/file.h"
#include "pkg/base/log.h"
#include "pkg/common/checkpoint.h"
#include "pkg/common/journal/journal.h"
#include "pkg/daemon/host/setup/marks.h"
#include "pkg/daemon/host/setup/runner.h"
#include "pkg/kernel/sysfs/sysfs.h"

enum { PROGRESS_MS = 5000 };

#define AUTOPROBE "sriov_drivers_autoprobe"

static int write_pf(struct runner *runner, const char *file, int value, struct error *err)
{
	return file_write_value(AT_FDCWD, runner_path(runner, "%s", file),
				arena_printf(runner->arena, "%d", value), err);
}

static bool is_bound(struct runner *runner, int number)
{
	return file_exists(AT_FDCWD, runner_path(runner, "virtfn%d/driver", number));
}

/* The kernel chooses the driver, as it would have for a new VF. */
static int probe(struct runner *runner, const char *vf_id, struct error *err)
{
	const char *path = arena_printf(runner->arena, "%s/sys/bus/pci/drivers_probe",
					runner->site->host_root);

	return file_write_value(AT_FDCWD, path, vf_id, err);
}

/* A VF that this fails for is bound all the same, so that it is seen and tried again. */
static void configure_new_vfs(struct runner *runner, const struct setup_step *step)
{
	const char *vf_id = NULL;
	struct error err;

	for (int number = 0; runner->pf->has_rdma && (vf_id = runner_vf_id(runner, number));
	     number++) {
		if (!is_bound(runner, number) && (give_identity(runner, step, number, &err) < 0 ||
						  enable_link(runner, step, number, &err) < 0))
			log_warning("%s: cannot prepare VF %s: %s", runner->pf->pf_id, vf_id,
				    err.text);
	}
}

/* Binds the unbound VFs, or only the one that the mark names, and removes the mark. */
static int bind_marked(struct runner *runner, const struct setup_mark *mark, struct error *err)
{
	/* A probe takes the lowest free uverbs number, which a move by the CNI must get back. */
	scoped(fd) int lock = journal_share_node_lock(runner->site->journal_dir, err);
	int64_t report_at_ms = clock_ms() + PROGRESS_MS;
	const char *vf_id = NULL;

	if (lock < 0)
		return lock;
	for (int number = 0; (vf_id = runner_vf_id(runner, number)); number++) {
		if (is_bound(runner, number) || (mark->vf_id && !str_eq(mark->vf_id, vf_id)))
			continue;
		if (probe(runner, vf_id, err) < 0)
			log_warning("%s: cannot bind VF %s: %s", mark->pf_id, vf_id, err->text);
		else if (!is_bound(runner, number)) /* the write hides a probe's failure */
			log_warning("%s: no driver took VF %s; see dmesg", mark->pf_id, vf_id);
		if (clock_ms() >= report_at_ms) {
			log_info("bound %d VFs of %s so far", number + 1, mark->pf_id);
			report_at_ms = clock_ms() + PROGRESS_MS;
		}
	}
	setup_mark_remove(runner->site->state_dir, mark->pf_id);
	return 0;
}

static int finish_marked(struct runner *runner, const struct setup_step *step,
			 const struct setup_mark *mark, struct error *err)
{
	if (!mark->vf_id) {
		/* While it is off, the kernel refuses even a probe that is asked for. */
		if (write_pf(runner, AUTOPROBE, 1, err) < 0)
			return err->code;
		configure_new_vfs(runner, step);
	}
	return bind_marked(runner, mark, err);
}

int step_resume(struct runner *runner, const struct setup_step *step, struct error *err)
{
	const struct setup_marks marks = setup_marks_read(runner->site->state_dir, runner->arena);
	const struct setup_mark *mark = setup_marks_find(&marks, runner->pf->pf_id);

	if (!mark)
		return 0;
	log_info("finishing the interrupted set-up of %s", mark->pf_id);
	if (finish_marked(runner, step, mark, err) < 0)
		return error_wrap(err, "cannot finish its set-up");
	return 0;
}

static int create_and_bind(struct runner *runner, const struct setup_step *step, struct error *err)
{
	const struct setup_mark mark = { .pf_id = runner->pf->pf_id };
	struct error refusal = { 0 };

	if (setup_mark_write(runner->site->state_dir, &mark, err) < 0)
		return err->code;
	if (write_pf(runner, AUTOPROBE, 0, err) < 0) {
		setup_mark_remove(runner->site->state_dir, mark.pf_id);
		return err->code;
	}
	write_pf(runner, "sriov_numvfs", step->number, &refusal);
	if (finish_marked(runner, step, &mark, err) < 0)
		return err->code;
	*err = refusal;
	return refusal.code;
}

/* Whoever has turned autoprobe off binds the VFs too, and a kernel before 4.12 has no such file. */
static int create_only(struct runner *runner, const struct setup_step *step, struct error *err)
{
	if (write_pf(runner, "sriov_numvfs", step->number, err) < 0)
		return err->code;
	configure_new_vfs(runner, step);
	return 0;
}

int step_create_vfs(struct runner *runner, const struct setup_step *step, struct error *err)
{
	/* Someone else may have made VFs since the snapshot. */
	if (sysfs_number(AT_FDCWD, runner_path(runner, "sriov_numvfs"), 10, 0))
		return 0;

	const bool autoprobe = sysfs_number(AT_FDCWD, runner_path(runner, AUTOPROBE), 10, 0);

	log_info("creating %d VFs on %s", step->number, runner->pf->pf_id);
	runner->vfs = NULL;
	if ((autoprobe ? create_and_bind : create_only)(runner, step, err) < 0)
		return error_wrap(err, "cannot apply \"numVfs\": %d", step->number);
	log_info("created %d VFs on %s", step->number, runner->pf->pf_id);
	return 0;
}

/* The kubelet's checkpoint lists what each plugin offers, which can be handed out at any time. */
static int check_no_other_plugin(struct runner *runner, const struct strings *vf_ids,
				 struct error *err)
{
	struct checkpoint_entries offers;
	const int rc =
		checkpoint_read_offers(KUBELET_CHECKPOINT, vf_ids, runner->arena, &offers, err);

	if (rc < 0)
		return rc == -ENOENT ? 0 : rc;
	for_each(offer, offers.items, offers.count) {
		if (!strings_have(&runner->pf->own_resources, offer->resource))
			return error_set(err, -EBUSY, "another plugin offers %s as %s",
					 offer->ids.items[0], offer->resource);
	}
	return 0;
}

/* The planner knows only what the daemon has handed out, and only as of its last snapshot. */
static int check_unclaimed(struct runner *runner, const struct strings *vf_ids, struct error *err)
{
	if (check_no_other_plugin(runner, vf_ids, err) < 0)
		return err->code;
	for_each(id, vf_ids->items, vf_ids->count) {
		if (journal_owner(runner->site->journal_dir, *id, runner->arena))
			return error_set(err, -EBUSY, "a pod has %s", *id);
	}
	return 0;
}

static int remove_vfs(struct runner *runner, struct error *err)
{
	/* Removal frees uverbs numbers, which a move by the CNI could then take by mistake. */
	scoped(fd) int lock = journal_share_node_lock(runner->site->journal_dir, err);
	struct strings vf_ids = { 0 };
	const char *vf_id = NULL;

	for (int number = 0; (vf_id = runner_vf_id(runner, number)); number++)
		strings_add(runner->arena, &vf_ids, vf_id);
	if (lock < 0 || check_unclaimed(runner, &vf_ids, err) < 0)
		return err->code;
	if (!sysfs_number(AT_FDCWD, runner_path(runner, AUTOPROBE), 10, 1))
		return error_set(err, -EPERM,
				 "new VFs would get no driver while " AUTOPROBE " is 0");
	log_info("removing the %zu idle VFs of %s", vf_ids.count, runner->pf->pf_id);
	return write_pf(runner, "sriov_numvfs", 0, err);
}

int step_remove_vfs(struct runner *runner, const struct setup_step *step, struct error *err)
{
	if (remove_vfs(runner, err) == 0)
		return 0;
	return step->number ? error_wrap(err, "cannot resize to \"numVfs\": %d", step->number)
			    : error_wrap(err, "cannot remove its VFs for \"eswitch\"");
}

/* While autoprobe is off, the kernel binds only a VF that has a driver_override. */
static bool can_bind(struct runner *runner, int number)
{
	const char *override = sysfs_text(
		AT_FDCWD, runner_path(runner, "virtfn%d/driver_override", number), runner->arena);

	return sysfs_number(AT_FDCWD, runner_path(runner, AUTOPROBE), 10, 1) ||
	       !str_eq(str_or(override, "(null)"), "(null)");
}

static int rebind(struct runner *runner, const struct setup_step *step, struct error *err)
{
	const struct setup_mark mark = { runner->pf->pf_id, step->vf_id };

	if (setup_mark_write(runner->site->state_dir, &mark, err) < 0)
		return err->code;

	const int rc = sysfs_rebind(runner_path(runner, "virtfn%d/driver", step->number),
				    step->vf_id, true, err);

	/* After a failed bind the mark stays, so that the VF is not left without a driver. */
	runner->mark_stays = !is_bound(runner, step->number);
	if (!runner->mark_stays)
		setup_mark_remove(runner->site->state_dir, mark.pf_id);
	return rc;
}

static int prepare_vf(struct runner *runner, const struct setup_step *step, struct error *err)
{
	/* A rebind renumbers verbs nodes, as the CNI's moves do. */
	scoped(fd) int lock = journal_share_node_lock(runner->site->journal_dir, err);
	struct strings vf_ids = { 0 };

	strings_add(runner->arena, &vf_ids, step->vf_id);
	if (lock < 0 || check_unclaimed(runner, &vf_ids, err) < 0)
		return err->code;

	/* Earlier steps may have taken minutes, in which the VF may have gone to vfio-pci. */
	if (step->netdev &&
	    !file_exists(AT_FDCWD, runner_path(runner, "virtfn%d/net", step->number)))
		return error_set(err, -EBUSY, "it has lost its network driver");
	if (step->needs_identity && !can_bind(runner, step->number))
		return error_set(err, -EPERM,
				 "it could not be bound again while its PF's " AUTOPROBE " is 0");
	if (step->needs_identity && give_identity(runner, step, step->number, err) < 0)
		return err->code;
	if (enable_link(runner, step, step->number, err) < 0)
		return err->code;
	return step->needs_identity ? rebind(runner, step, err) : 0;
}

int step_prepare_vf(struct runner *runner, const struct setup_step *step, struct error *err)
{
	if (prepare_vf(runner, step, err) < 0)
		return error_wrap(err, "cannot prepare VF %s", step->vf_id);
	return 0;
}
