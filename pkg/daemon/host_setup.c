#include "pkg/daemon/host_setup.h"

#include "pkg/base/clock.h"
#include "pkg/daemon/bridge_poll.h"
#include "pkg/daemon/model/setup/plan.h"

/* One PF's sequence. It is kept until a scan that began after its end has been adopted. */
struct job {
	struct job *next;
	struct daemon *daemon;
	struct setup_site site;
	struct setup_sequence sequence;
	bool reads_bridges; /* after its steps, for the scan that shows them */
	const struct bridges *bridges;
	uint64_t finished_as; /* its place among the jobs done, from 1; 0 while it runs */
};

struct host_setup {
	void (*rescan)(void *daemon);
	struct timer due;
	struct setup_attempts attempts;
	struct bridge_poll *bridge_poll;
	struct job *jobs;
	uint64_t jobs_done;
	struct arena marks_arena;
	struct setup_marks marks; /* of the PFs whose work a crash or a failure has interrupted */
};

static bool has_step(const struct job *job, enum setup_step_kind kind)
{
	for_each(step, job->sequence.steps, job->sequence.step_count) {
		if (step->kind == kind)
			return true;
	}
	return false;
}

static void read_marks(struct daemon *daemon)
{
	struct host_setup *setup = daemon->host_setup;

	drop_arena(&setup->marks_arena);
	setup->marks = setup_marks_read(daemon->options->state_dir, &setup->marks_arena);
}

static void run_job(void *context)
{
	struct job *job = context;

	setup_run(&job->sequence, &job->site);
	if (job->reads_bridges)
		job->bridges = bridges_read(job->site.ovs_socket, &job->sequence.arena);
}

static void finish_job(void *context)
{
	struct job *job = context;
	struct host_setup *setup = job->daemon->host_setup;

	job->finished_as = ++setup->jobs_done;
	setup_settle(&setup->attempts, &job->sequence, clock_ms());
	if (job->bridges)
		bridge_poll_note(setup->bridge_poll, job->bridges);
	setup->rescan(job->daemon);
}

/* A config may take the new count back before the next scan, which can be slow, has ended. */
static void withdraw_vfs(struct inventory *inventory, const char *pf_id)
{
	for_each(vf, inventory->functions, inventory->function_count) {
		if (vf->kind == FUNCTION_VF && vf->pf && str_eq(vf->pf->id, pf_id))
			vf->being_prepared = true;
	}
}

static void start_job(void *context, struct setup_sequence sequence)
{
	struct daemon *daemon = context;
	const struct options *options = daemon->options;
	struct job *job = xcalloc(1, sizeof(*job));

	*job = (struct job){
		.next = daemon->host_setup->jobs,
		.daemon = daemon,
		.site = { options->host_root, options->state_dir, options->cni_state_dir,
			  options->ovs_socket },
		.sequence = sequence,
	};
	daemon->host_setup->jobs = job;
	job->reads_bridges = switching_needs_bridges(daemon->view->config) &&
			     (has_step(job, STEP_BRIDGE) || has_step(job, STEP_ESWITCH));
	if (has_step(job, STEP_REMOVE_VFS))
		withdraw_vfs((struct inventory *)shared_inventory(daemon->snapshot),
			     sequence.pf_id);
	loop_spawn(&daemon->loop, run_job, finish_job, job);
}

void host_setup_start(struct daemon *daemon)
{
	struct host_setup *setup = daemon->host_setup;
	scoped(arena) struct arena arena = { 0 };
	struct strings busy = { 0 };
	const struct setup_inputs inputs = { daemon->view, &daemon->allocations, &setup->marks,
					     &busy, clock_ms() };

	bridge_poll_enable(setup->bridge_poll, switching_needs_bridges(daemon->view->config));
	for (const struct job *job = setup->jobs; job; job = job->next)
		strings_add(&arena, &busy, job->sequence.pf_id);

	const int64_t due_ms = setup_plan(&setup->attempts, &inputs, start_job, daemon);

	if (due_ms)
		timer_reset(&setup->due, due_ms - inputs.now_ms);
	else
		timer_stop(&setup->due);
}

/* A step that keeps failing must not keep the other rails from the kubelet. */
static bool leads_to_vfs(const struct setup_step *step)
{
	if (step->kind == STEP_PARAM || step->kind == STEP_ESWITCH || step->kind == STEP_BRIDGE)
		return !step->is_retry;
	return step->kind == STEP_CREATE_VFS || step->kind == STEP_RESUME;
}

bool host_setup_is_making_vfs(const struct daemon *daemon)
{
	const struct view *view = daemon->view;

	if (switching_needs_bridges(view->config) && !view->inventory->bridges)
		return true;
	for (const struct job *job = daemon->host_setup->jobs; job; job = job->next) {
		for_each(step, job->sequence.steps, job->sequence.step_count) {
			if (leads_to_vfs(step))
				return true;
		}
	}
	return false;
}

static bool renews_pf(const struct view *view, const struct job *job, const struct function *pf)
{
	const struct plane *plane = pf && !pf->pf ? rails_plane_of(&view->rails, pf) : NULL;

	if (!plane || !(has_step(job, STEP_ESWITCH) || has_step(job, STEP_PARAM)))
		return false;
	for_each(other, plane->rail->planes, plane->rail->plane_count) {
		if (other->pf && str_eq(other->pf->id, job->sequence.pf_id))
			return switching_renews(other, plane);
	}
	return false;
}

bool host_setup_is_preparing(const struct daemon *daemon, const char *id)
{
	const struct function *function = inventory_find(daemon->view->inventory, id);

	for (const struct job *job = daemon->host_setup->jobs; job; job = job->next) {
		if (renews_pf(daemon->view, job, function))
			return true;
		for_each(step, job->sequence.steps, job->sequence.step_count) {
			if (!job->finished_as && step->kind == STEP_PREPARE_VF &&
			    str_eq(step->vf_id, id))
				return true;
			if (step->kind == STEP_REMOVE_VFS && function && function->pf &&
			    str_eq(function->pf->id, job->sequence.pf_id))
				return true;
		}
	}
	return false;
}

const char *host_setup_busy_pf(const struct daemon *daemon)
{
	for (const struct job *job = daemon->host_setup->jobs; job; job = job->next) {
		if (!job->finished_as)
			return job->sequence.pf_id;
	}
	return NULL;
}

uint64_t host_setup_jobs_done(const struct daemon *daemon)
{
	return daemon->host_setup->jobs_done;
}

static void forget_jobs(struct daemon *daemon, uint64_t jobs_done)
{
	bool any = false;

	for (struct job **link = &daemon->host_setup->jobs, *job = NULL; (job = *link);) {
		if (!job->finished_as || job->finished_as > jobs_done) {
			link = &job->next;
			continue;
		}
		*link = job->next;
		drop_arena(&job->sequence.arena);
		free(job);
		any = true;
	}
	if (any)
		read_marks(daemon);
}

static void mask_vfs(struct inventory *inventory, const char *pf_id, const char *vf_id)
{
	struct function *vf = (struct function *)inventory_find(inventory, vf_id);

	if (!vf_id)
		inventory_hide_vfs(inventory, pf_id);
	else if (vf)
		vf->being_prepared = true;
}

void host_setup_mask(struct daemon *daemon, struct inventory *inventory, uint64_t jobs_done)
{
	struct host_setup *setup = daemon->host_setup;

	if (inventory->bridges) {
		bridge_poll_enable(setup->bridge_poll, true);
		bridge_poll_note(setup->bridge_poll, inventory->bridges);
	}

	const struct bridges *bridges = bridge_poll_latest(setup->bridge_poll);

	inventory->bridges = bridges ? bridges_copy(bridges, &inventory->arena) : NULL;
	setup_note_failures(&setup->attempts, inventory);
	forget_jobs(daemon, jobs_done);
	for_each(mark, setup->marks.items, setup->marks.count)
		mask_vfs(inventory, mark->pf_id, mark->vf_id);
	for (const struct job *job = setup->jobs; job; job = job->next) {
		if (has_step(job, STEP_REMOVE_VFS))
			withdraw_vfs(inventory, job->sequence.pf_id);
		for_each(step, job->sequence.steps, job->sequence.step_count) {
			if (step->kind == STEP_CREATE_VFS || step->kind == STEP_PREPARE_VF)
				mask_vfs(inventory, job->sequence.pf_id, step->vf_id);
		}
	}
}

void host_setup_init(struct daemon *daemon, void (*rescan)(void *daemon))
{
	daemon->host_setup = xcalloc(1, sizeof(*daemon->host_setup));
	daemon->host_setup->rescan = rescan;
	daemon->host_setup->bridge_poll = bridge_poll_new(daemon, rescan);
	timer_init(&daemon->host_setup->due, &daemon->loop, rescan, daemon);
	read_marks(daemon);
}
