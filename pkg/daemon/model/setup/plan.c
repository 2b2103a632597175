#include "pkg/daemon/model/setup/plan.h"

#include "pkg/base/backoff.h"
#include "pkg/base/log.h"

enum { RETRY_FIRST_MS = 2000, RETRY_LONGEST_MS = 300000 };

/* Nothing tells when ovs-vswitchd is back. */
enum { BRIDGE_RETRY_LONGEST_MS = 30000 };

/* For this long after a VF is withdrawn, the kubelet may still allocate it from its last list. */
enum { WITHDRAWAL_MS = 1000 };

struct attempt {
	const char *pf_id;
	const char *key;
	bool done;
	int64_t due_ms;
	int64_t wait_ms;
	struct trouble trouble;
	const char *failure; /* of a step on the PF itself, or NULL */
};

/* What the view wants of one function, by its place in the inventory. */
struct need {
	bool listed; /* under "rails" */
	bool pooled;
	bool raise;
	bool prepare;
};

struct planner {
	const struct setup_inputs *in;
	const struct inventory *inventory;
	struct need *needs;
	const struct setup_attempts *before;
	struct setup_attempts after;

	struct setup_sequence sequence; /* of the PF that is being planned */
	bool blocked;                   /* by an earlier step that waits for its retry */
};

static struct attempt *find_attempt(const struct setup_attempts *attempts, const char *key)
{
	for_each(attempt, attempts->items, attempts->count) {
		if (str_eq(attempt->key, key))
			return attempt;
	}
	return NULL;
}

static struct attempt *keep_attempt(struct planner *planner, const struct attempt *like)
{
	struct setup_attempts *after = &planner->after;
	struct attempt *attempt = arena_push(&after->arena, after->items, after->count);

	*attempt = *like;
	attempt->pf_id = arena_strdup(&after->arena, like->pf_id);
	attempt->key = arena_strdup(&after->arena, like->key);
	attempt->failure = arena_strdup(&after->arena, like->failure);
	return attempt;
}

static bool takes_vfs_away(enum setup_step_kind kind)
{
	return kind == STEP_PREPARE_VF || kind == STEP_REMOVE_VFS;
}

/*
 * Adds the step to the sequence if it is due. satisfied says that the host needs no change. The
 * step's key may say what else tells it from an earlier one of its kind.
 */
static void want(struct planner *planner, struct setup_step step, const struct netdev *netdev,
		 bool satisfied)
{
	struct setup_sequence *sequence = &planner->sequence;
	const int64_t now_ms = planner->in->now_ms;

	/* A driver reload gives the link a new index, and so makes every step due again. */
	step.key = arena_printf(&sequence->arena, "%d %s %d %d %s", step.kind,
				str_or(step.vf_id, sequence->pf_id), netdev ? netdev->index : 0,
				step.number, str_or(step.key, ""));
	if (find_attempt(&planner->after, step.key))
		return;

	const struct attempt first = {
		.pf_id = sequence->pf_id,
		.key = step.key,
		.due_ms = takes_vfs_away(step.kind) ? now_ms + WITHDRAWAL_MS : 0,
	};
	const struct attempt *earlier = find_attempt(planner->before, step.key);
	struct attempt *attempt = keep_attempt(planner, earlier ? earlier : &first);

	attempt->done |= satisfied;
	if (attempt->done || planner->blocked)
		return;
	if (now_ms < attempt->due_ms) {
		planner->blocked = !step.vf_id;
		return;
	}
	step.netdev = arena_strdup(&sequence->arena, netdev ? netdev->name : NULL);
	step.vf_id = arena_strdup(&sequence->arena, step.vf_id);
	step.param = arena_strdup(&sequence->arena, step.param);
	step.wiring = step.wiring ? wiring_copy(step.wiring, &sequence->arena) : NULL;
	step.is_retry = attempt->wait_ms;
	*arena_push(&sequence->arena, sequence->steps, sequence->step_count) = step;
}

static const struct netdev *netdev_on_host(const struct function *function, int port)
{
	return function->netdev_recalled ? NULL : function_netdev(function, port);
}

static struct need *need_of(const struct planner *planner, const struct function *function)
{
	return &planner->needs[function - planner->inventory->functions];
}

static bool lacks_guid(const struct function *vf)
{
	const struct rdma_device *device = function_main_device(vf);

	return device && device->lacks_guid;
}

static bool is_idle(const struct planner *planner, const struct function *vf)
{
	const bool netdev_in_pod =
		vf->netdev_recalled || (vf->driver && vf->pf->netdev_count && !vf->netdev_count);

	return !netdev_in_pod && !vf->rdma_recalled && !vf->rdma_elsewhere && !vf->host_use &&
	       !vf->user_node && !allocations_may_hold(planner->in->allocations, vf->id);
}

static void note_member(struct planner *planner, const struct pool *pool,
			const struct member *member)
{
	const struct function *function = member->function;
	const struct function *pf = function->pf ? function->pf : function;
	const struct netdev *netdev = netdev_on_host(pf, 1);

	need_of(planner, function)->pooled = true;
	if (pool->config->traits->raises_links)
		need_of(planner, function)->raise = true;
	if (!pool->config->traits->prepares_devices || !pool->unit_count)
		return;
	if (member->fault == FAULT_NO_GUID || member->fault == FAULT_LINK_DISABLED)
		need_of(planner, function)->prepare = true;

	/* An IPoIB child receives through its parent's queues. A bond decides for its own ports. */
	const bool is_parent = !pool_is_exclusive(pool) && pf->link_type == LINK_INFINIBAND;

	if ((function->pf || is_parent) && netdev && (!netdev->master || is_parent))
		need_of(planner, pf)->raise = true;
}

static void note_needs(struct planner *planner)
{
	const struct view *view = planner->in->view;

	for_each(plane, view->rails.planes, view->rails.plane_count) {
		if (plane->setup && plane->pf)
			need_of(planner, plane->pf)->listed = true;
	}
	for_each(pool, view->pools.items, view->pools.count) {
		for (size_t i = 0; i < pool->member_count; i++)
			note_member(planner, pool, &pool->members[i]);
	}
}

static void plan_rail_links(struct planner *planner, const struct function *pf)
{
	const struct rails *rails = &planner->in->view->rails;

	/* The two ports of one function can be two rails. */
	for_each(plane, rails->planes, rails->plane_count) {
		const struct netdev *netdev = netdev_on_host(pf, plane->port);

		if (plane->pf != pf || !plane->setup || !netdev)
			continue;
		want(planner, (struct setup_step){ .kind = STEP_UP }, netdev, false);
		if (plane->rail->setup->mtu)
			want(planner,
			     (struct setup_step){ .kind = STEP_MTU,
						  .number = plane->rail->setup->mtu },
			     netdev, false);
	}
}

/* A VF that the scan has missed may be in use. */
static bool all_vfs_idle(const struct planner *planner, const struct function *pf)
{
	int idle = 0;

	for_each(vf, planner->inventory->functions, planner->inventory->function_count) {
		if (vf->pf != pf || vf->kind != FUNCTION_VF)
			continue;
		if (!is_idle(planner, vf))
			return false;
		idle++;
	}
	return idle == pf->num_vfs;
}

/* Returns true if the PF's present VFs are about to go. */
static bool plan_vf_count(struct planner *planner, const struct function *pf)
{
	const struct rails *rails = &planner->in->view->rails;

	for_each(plane, rails->planes, rails->plane_count) {
		if (plane->pf != pf)
			continue;

		const struct netdev *netdev = netdev_on_host(pf, plane->port);
		const bool resizes = plane_awaits_resize(planner->inventory, plane);

		if (!plane_awaits_vfs(planner->inventory, plane) &&
		    !(resizes && all_vfs_idle(planner, pf)))
			continue;

		const int count = plane->setup->num_vfs;

		if (resizes)
			want(planner,
			     (struct setup_step){ .kind = STEP_REMOVE_VFS, .number = count },
			     netdev, false);
		want(planner, (struct setup_step){ .kind = STEP_CREATE_VFS, .number = count },
		     netdev, false);
		return resizes;
	}
	return false;
}

static void plan_vf(struct planner *planner, const struct function *vf)
{
	const struct need *need = need_of(planner, vf);

	/* A listed rail's InfiniBand VFs get GUIDs even if they are in no pool. */
	const bool by_rail = need_of(planner, vf->pf)->listed && vf->link_type == LINK_INFINIBAND &&
			     lacks_guid(vf);

	if (need->raise && netdev_on_host(vf, 1))
		want(planner, (struct setup_step){ .kind = STEP_UP, .vf_id = vf->id },
		     netdev_on_host(vf, 1), false);
	if (vf->kind == FUNCTION_VF && (need->prepare || by_rail) && is_idle(planner, vf))
		want(planner,
		     (struct setup_step){ .kind = STEP_PREPARE_VF,
					  .vf_id = vf->id,
					  .number = vf->index,
					  .needs_identity = lacks_guid(vf) },
		     netdev_on_host(vf->pf, 1), false);
}

/* A pod would otherwise wait for its timeouts on a link that seems to work. */
static void plan_representors(struct planner *planner, const struct plane *plane)
{
	const bool cut = switching_follows_uplink(plane) && !switching_has_uplink(plane);

	for_each(vf, planner->inventory->functions, planner->inventory->function_count) {
		const struct representor *representor = vf->representor;
		const bool in_pod = vf->driver && (vf->netdev_recalled || !vf->netdev_count);
		const bool lower = in_pod && cut;

		if (vf->pf == plane->pf && representor &&
		    (lower ? !representor->netdev.admin_down : representor->lowered))
			want(planner,
			     (struct setup_step){
				     .kind = STEP_REPRESENTOR, .vf_id = vf->id, .number = !lower },
			     &representor->netdev, false);
	}
}

static void plan_params(struct planner *planner, const struct switching *work,
			const struct netdev *netdev)
{
	scoped(arena) struct arena arena = { 0 };

	for_each(change, work->params, work->param_count)
		want(planner,
		     (struct setup_step){
			     .kind = STEP_PARAM,
			     .key = arena_printf(&arena, "%s %s", change->name,
						 devlink_value_text(&change->value, &arena)),
			     .param = change->name,
			     .value = change->value },
		     netdev, false);
}

/*
 * Pods keep their shares over a reboot or a driver reload, and must not hold up the set-up that
 * they need. The PF's link is down then, so they have no traffic to lose.
 */
static bool serves_pods(const struct planner *planner, const struct function *pf)
{
	const struct allocations *table = planner->in->allocations;
	const struct netdev *netdev = netdev_on_host(pf, 1);
	const bool is_down = netdev && netdev->admin_down;

	for (size_t i = 0; i < table->count; i++) {
		if (allocation_function(table->rows[i], pf->id) &&
		    (!is_down || allocation_is_exclusive(table->rows[i])))
			return true;
	}
	return !is_down && !table->complete && need_of(planner, pf)->pooled;
}

static bool would_break_pods(const struct planner *planner, const struct plane *plane)
{
	for_each(other, plane->rail->planes, plane->rail->plane_count) {
		if (other->pf && switching_renews(plane, other) && serves_pods(planner, other->pf))
			return true;
	}
	return false;
}

/*
 * The driver may make the PF's netdev anew, so the sequence ends here. Where it can, a parameter
 * comes before the VFs go, so that a value that the driver refuses costs none.
 */
static void plan_devlink(struct planner *planner, const struct plane *plane)
{
	const struct switching *work = &plane->switching;
	const struct netdev *netdev = netdev_on_host(plane->pf, 1);

	/* The steps stay wanted meanwhile, so that a failure of theirs is remembered. */
	planner->blocked |= would_break_pods(planner, plane);
	if (!work->leave_switchdev)
		plan_params(planner, work, netdev);
	if (!work->mode || !all_vfs_idle(planner, plane->pf))
		return;
	if (plane->pf->num_vfs)
		want(planner, (struct setup_step){ .kind = STEP_REMOVE_VFS }, netdev, false);
	if (work->leave_switchdev) {
		want(planner, (struct setup_step){ .kind = STEP_ESWITCH, .number = ESWITCH_LEGACY },
		     netdev, false);
		plan_params(planner, work, netdev);
	}
	want(planner, (struct setup_step){ .kind = STEP_ESWITCH, .number = (int)work->mode },
	     netdev, false);
}

static void plan_bridge(struct planner *planner, const struct plane *plane)
{
	const struct wiring *wiring = plane->switching.wiring;
	scoped(mem) char *key =
		xprintf("%s %s %s", str_or(wiring->bridge, ""), str_or(wiring->datapath_type, ""),
			str_or(wiring->interface_type, ""));

	want(planner,
	     (struct setup_step){
		     .kind = STEP_BRIDGE, .key = key, .number = wiring->mtu, .wiring = wiring },
	     netdev_on_host(plane->pf, 1), false);
}

static void plan_pf(struct planner *planner, const struct function *pf)
{
	const struct netdev *netdev = netdev_on_host(pf, 1);
	const struct plane *plane = rails_plane_of(&planner->in->view->rails, pf);
	const bool is_due =
		plane && plane->switching.stage && plane->switching.outlook == SWITCHING_DUE;

	planner->sequence = (struct setup_sequence){ .pf_id = pf->id };
	planner->blocked = false;
	if (plane && pf->eswitch)
		plan_representors(planner, plane);
	if (setup_marks_find(planner->in->marks, pf->id))
		want(planner, (struct setup_step){ .kind = STEP_RESUME }, netdev, false);
	if (plane && !switching_allows_vfs(plane)) {
		if (is_due && plane->switching.stage < SWITCHING_BRIDGE)
			plan_devlink(planner, plane);
		return;
	}
	plan_rail_links(planner, pf);
	if (need_of(planner, pf)->raise && netdev)
		want(planner, (struct setup_step){ .kind = STEP_UP }, netdev, !netdev->admin_down);

	const bool vfs_go = plan_vf_count(planner, pf);

	if (is_due)
		plan_bridge(planner, plane);
	if (vfs_go)
		return;
	for_each(vf, planner->inventory->functions, planner->inventory->function_count) {
		if (vf->pf == pf)
			plan_vf(planner, vf);
	}
}

static void describe_pf(struct planner *planner, const struct function *pf)
{
	struct setup_sequence *sequence = &planner->sequence;
	const struct pools *pools = &planner->in->view->pools;
	const struct rdma_device *device = function_main_device(pf);
	struct arena *arena = &sequence->arena;

	sequence->pf_id = arena_strdup(arena, pf->id);
	sequence->pf_path = arena_strdup(arena, pf->path);
	sequence->pf_rdma = arena_strdup(arena, device ? device->name : NULL);
	sequence->link_type = pf->link_type;
	sequence->has_rdma = device || function_in_hardware_bond(planner->inventory, pf);
	sequence->switchdev = pf->switchdev;
	for_each(pool, pools->items, pools->count) {
		if (!pool->foreign)
			strings_add(arena, &sequence->own_resources,
				    arena_strdup(arena, pool->config->resource_name));
	}
}

static int64_t next_due(const struct setup_attempts *attempts, int64_t now_ms)
{
	int64_t soonest_ms = 0;

	for_each(attempt, attempts->items, attempts->count) {
		if (!attempt->done && attempt->due_ms > now_ms &&
		    (!soonest_ms || attempt->due_ms < soonest_ms))
			soonest_ms = attempt->due_ms;
	}
	return soonest_ms;
}

int64_t setup_plan(struct setup_attempts *attempts, const struct setup_inputs *inputs,
		   void (*start)(void *context, struct setup_sequence sequence), void *context)
{
	const struct inventory *inventory = inputs->view->inventory;
	scoped(mem) struct need *needs = xcalloc(inventory->function_count, sizeof(*needs));
	struct planner planner = { inputs, inventory, needs, .before = attempts };

	note_needs(&planner);
	for_each(attempt, attempts->items, attempts->count) {
		if (strings_have(inputs->busy, attempt->pf_id))
			keep_attempt(&planner, attempt);
	}
	for_each(pf, inventory->functions, inventory->function_count) {
		if (pf->pf || !pf->driver || strings_have(inputs->busy, pf->id))
			continue;
		plan_pf(&planner, pf);
		if (!planner.sequence.step_count) {
			drop_arena(&planner.sequence.arena);
			continue;
		}
		describe_pf(&planner, pf);
		start(context, planner.sequence);
	}
	drop_arena(&attempts->arena);
	*attempts = planner.after;
	return next_due(attempts, inputs->now_ms);
}

void setup_settle(struct setup_attempts *attempts, const struct setup_sequence *sequence,
		  int64_t now_ms)
{
	for_each(step, sequence->steps, sequence->step_count) {
		struct attempt *attempt = find_attempt(attempts, step->key);

		if (!step->ran || !attempt)
			continue;
		if (step->failure)
			trouble_report(&attempt->trouble, LEVEL_WARNING, "%s: %s", sequence->pf_id,
				       step->failure->text);

		/* The others are wanted only until the host shows that they have worked. */
		attempt->done = !step->failure && (step->kind == STEP_UP || step->kind == STEP_MTU);
		attempt->failure = step->failure && !step->vf_id
					   ? arena_strdup(&attempts->arena, step->failure->text)
					   : NULL;
		attempt->wait_ms = backoff_next(attempt->wait_ms, RETRY_FIRST_MS,
						step->kind == STEP_BRIDGE ? BRIDGE_RETRY_LONGEST_MS
									  : RETRY_LONGEST_MS);
		attempt->due_ms = now_ms + attempt->wait_ms;
	}
}

void setup_note_failures(const struct setup_attempts *attempts, struct inventory *inventory)
{
	for_each(attempt, attempts->items, attempts->count) {
		struct function *pf = (struct function *)inventory_find(inventory, attempt->pf_id);

		if (pf && attempt->failure && !pf->setup_failure)
			pf->setup_failure = arena_strdup(&inventory->arena, attempt->failure);
	}
}
