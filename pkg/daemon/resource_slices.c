/*
 * Requests go out in small batches, and the next is chosen when one has ended, so none grows stale
 * in a queue. The watch carries metadata only. It says which slices to read again.
 */
#include "pkg/daemon/resource_slices.h"

#include <errno.h>
#include <sys/param.h>

#include "pkg/base/backoff.h"
#include "pkg/base/clock.h"
#include "pkg/daemon/cluster/api/watch.h"
#include "pkg/daemon/cluster/slice_set.h"
#include "pkg/daemon/cluster_link.h"
#include "pkg/daemon/model/pools/dra_names.h"

enum {
	FIRST_NODE_WAIT_MS = 10,
	LONGEST_NODE_WAIT_MS = 1000,
	/* 300 requests at once and then 10 a second, in case another writer undoes ours. */
	REQUEST_COST_MS = 100,
	CREDIT_MS = 300 * REQUEST_COST_MS,
};

struct published_pool {
	struct slice_set set;
	bool was_whole;
	bool is_refused; /* it waits for the retry, and holds up no other pool */
};

struct stepping {
	struct resource_slices *slices;
	struct published_pool *pool;
	struct slice_step step;
};

struct resource_slices {
	struct daemon *daemon;
	struct timer turn;
	size_t under_way; /* requests */
	int64_t paid_ms;  /* when the requests so far will have been paid for */

	bool is_stale;
	struct view *view; /* which the plans borrow from */
	struct published_pool *pools;
	size_t pool_count;

	bool has_probed; /* without a DRA pool, leftovers are looked for once */
	struct api_watch *watch;
	json_t *watched; /* NULL until the watch has listed */
	bool must_compare;
	json_t *leftovers; /* slices that no pool has, by name */
	int64_t node_wait_ms;

	struct timer retry;
	int64_t backoff;
	bool awaits_retry;
	struct error problem;
	struct trouble unpublished;
	struct trouble altered;
};

static bool is_published(const struct pool *pool)
{
	return pool->config->api == POOL_API_DRA && !pool->retired;
}

static struct published_pool *find_pool(const struct resource_slices *slices, const char *resource)
{
	for_each(each, slices->pools, slices->pool_count) {
		if (each->set.plan.pool &&
		    str_eq(each->set.plan.pool->config->resource_name, resource))
			return each;
	}
	return NULL;
}

static void follow_view(struct resource_slices *slices)
{
	const struct daemon *daemon = slices->daemon;
	const struct pools *all = &daemon->view->pools;
	const char *node = str_or(daemon->options->node_name, "");
	struct published_pool *pools = xcalloc(all->count, sizeof(*pools));
	size_t count = 0;

	for_each(pool, all->items, all->count) {
		if (!is_published(pool))
			continue;

		struct published_pool *before = find_pool(slices, pool->config->resource_name);
		struct published_pool *now = &pools[count++];

		if (before) {
			*now = *before;
			*before = (struct published_pool){ 0 };
		}
		slice_set_follow(&now->set,
				 slice_plan_make(node, pool, &daemon->allocations, &now->set.plan));
	}
	for_each(gone, slices->pools, slices->pool_count)
		drop_slice_set(&gone->set);
	free(slices->pools);
	drop_view(&slices->view);
	slices->pools = pools;
	slices->pool_count = count;
	slices->view = count ? view_hold(daemon->view) : NULL;
	slices->is_stale = false;
	/* A kubelet that starts deletes the slices as soon as it reaches the server. */
	if (cluster_link_api(daemon))
		api_set_eager(cluster_link_api(daemon), count > 0);
	json_decref(take(slices->leftovers));
}

static void report(struct resource_slices *slices, const struct error *err)
{
	/* A refusal's words may name another slice each time. */
	if (!slices->unpublished.active || err->code != slices->problem.code)
		trouble_report(&slices->unpublished, LEVEL_ERROR, "%s", err->text);
	slices->problem = *err;
}

static void retry_later(struct resource_slices *slices, const struct error *err)
{
	report(slices, err);
	if (!slices->awaits_retry)
		timer_reset(&slices->retry, api_backoff(&slices->backoff));
	slices->awaits_retry = true;
}

static void on_retry(void *context)
{
	struct resource_slices *slices = context;

	for_each(pool, slices->pools, slices->pool_count)
		pool->is_refused = false;
	slices->awaits_retry = false;
	json_decref(take(slices->leftovers));
	timer_reset(&slices->turn, 0);
}

static void ask(struct resource_slices *slices, struct api_request request, api_done *done,
		void *context)
{
	request.is_independent = true;
	slices->under_way++;
	slices->paid_ms = MAX(slices->paid_ms, clock_ms()) + REQUEST_COST_MS;
	api_send(cluster_link_api(slices->daemon), &request, done, context);
}

static struct resource_slices *answered(struct resource_slices *slices)
{
	slices->under_way--;
	timer_reset(&slices->turn, 0);
	return slices;
}

static void on_watch(void *context, const json_t *objects)
{
	struct resource_slices *slices = context;

	json_decref(slices->watched);
	slices->watched = must(json_copy((json_t *)objects));
	slices->must_compare = true;
	json_decref(take(slices->leftovers));
	timer_reset(&slices->turn, 0);
}

static char *own_slices(const struct resource_slices *slices)
{
	scoped(mem) char *selector = xprintf("spec.driver=" DRA_DRIVER ",spec.nodeName=%s",
					     slices->daemon->options->node_name);

	return api_path_with(RESOURCE_SLICES, "fieldSelector", selector);
}

static void on_probed(void *context, const struct api_reply *reply)
{
	struct resource_slices *slices = answered(context);
	scoped(mem) char *path = own_slices(slices);
	const bool has_any = json_array_size(json_object_get(reply->body, "items")) ||
			     !str_empty(api_metadata(reply->body, "continue"));
	struct error err = reply->err;

	if (err.code == -EAGAIN)
		return;
	slices->has_probed = true;
	if (!err.code && (has_any || slices->pool_count))
		slices->watch = api_watch_start(cluster_link_api(slices->daemon), path, true,
						on_watch, slices);
	if (!err.code || !slices->pool_count)
		return;
	error_wrap(&err, "DRA pools are not published: cannot list ResourceSlices");
	retry_later(slices, &err);
}

static void probe(struct resource_slices *slices)
{
	scoped(mem) char *all = own_slices(slices);
	scoped(mem) char *path = api_path_with(all, "limit", "1");

	ask(slices, (struct api_request){ API_GET, path, .metadata_only = true, .is_list = true },
	    on_probed, slices);
}

/* Anyone may ask this, whereas a list is refused alike for a missing API and a missing right. */
static void on_discovered(void *context, const struct api_reply *reply)
{
	struct resource_slices *slices = answered(context);
	struct error err;

	if (reply->err.code == -ENOENT) {
		error_set(&err, -ENOTSUP,
			  "DRA pools are not published: the cluster has no " DRA_GROUP_VERSION
			  "; use Kubernetes 1.34 or later, or remove \"api\": \"dra\"");
		retry_later(slices, &err);
	} else if (reply->err.code != -EAGAIN) {
		probe(slices);
	}
}

static void open_watch(struct resource_slices *slices)
{
	if (!slices->pool_count)
		probe(slices);
	else if (!slices->awaits_retry)
		ask(slices, (struct api_request){ API_GET, .path = "/apis/" DRA_GROUP_VERSION },
		    on_discovered, slices);
}

static bool is_leftover(const struct resource_slices *slices, const json_t *object)
{
	for_each(pool, slices->pools, slices->pool_count) {
		if (slice_set_has(&pool->set, api_metadata(object, "name")))
			return false;
	}
	return !api_metadata(object, "deletionTimestamp");
}

static void on_deleted(void *context, const struct api_reply *reply)
{
	struct resource_slices *slices = answered(context);
	struct error err = reply->err;

	if (err.code == -EAGAIN) {
		json_decref(take(slices->leftovers));
	} else if (err.code && err.code != -ENOENT) {
		error_wrap(&err, "cannot delete a ResourceSlice that no pool has");
		retry_later(slices, &err);
	}
}

/* Comes before any write, since a leftover may offer what a pool is about to. */
static bool delete_leftover(struct resource_slices *slices)
{
	const char *name = NULL;
	json_t *object = NULL;

	if (!slices->leftovers) {
		slices->leftovers = must(json_object());
		json_object_foreach(slices->watched, name, object) {
			if (is_leftover(slices, object))
				json_object_set_new(slices->leftovers, name, json_null());
		}
	}
	name = json_object_iter_key(json_object_iter(slices->leftovers));
	if (!name)
		return false;

	scoped(mem) char *path = xprintf(RESOURCE_SLICES "/%s", name);

	json_object_del(slices->leftovers, name);
	ask(slices, (struct api_request){ API_DELETE, path, .metadata_only = true }, on_deleted,
	    slices);
	return true;
}

static void on_stepped(void *context, const struct api_reply *reply)
{
	scoped(mem) struct stepping *stepping = context;
	struct resource_slices *slices = answered(stepping->slices);
	scoped(slice_step) struct slice_step step = stepping->step;
	struct published_pool *pool = stepping->pool;
	struct error err;

	if (slice_set_finish(&pool->set, &step, reply, &err) == 0)
		return;
	error_wrap(&err, "%s: the ResourceSlice %s", pool->set.plan.pool->config->resource_name,
		   step.slice->name);
	if (err.code != -EBADMSG) {
		pool->is_refused = true;
		retry_later(slices, &err);
	} else if (!slices->altered.active) {
		trouble_report(&slices->altered, LEVEL_WARNING,
			       "%s; look for an admission webhook that changes it", err.text);
	}
}

static bool take_step(struct resource_slices *slices, struct published_pool *pool,
		      const json_t *node)
{
	struct slice_step step;

	if (!slice_set_next(&pool->set, node, slices->watched, &step))
		return false;

	scoped(json) json_t *body = take(step.body);
	struct stepping *stepping = xcalloc(1, sizeof(*stepping));

	*stepping = (struct stepping){ slices, pool, step };
	ask(slices, (struct api_request){ step.verb, step.path, .body = body }, on_stepped,
	    stepping);
	return true;
}

/* Begins a batch. False if there is nothing to do. */
static bool take_steps(struct resource_slices *slices, const json_t *node)
{
	for_each(pool, slices->pools, slices->pool_count) {
		bool is_whole = !pool->is_refused;

		while (!pool->is_refused && take_step(slices, pool, node)) {
			if (slices->under_way == API_MAX_INDEPENDENT)
				return true;
			is_whole = false;
		}
		if (!is_whole)
			continue;
		if (!pool->was_whole)
			log_info("%s is published as the DRA pool %s",
				 pool->set.plan.pool->config->resource_name,
				 pool->set.plan.pool_name);
		pool->was_whole = true;
	}
	return slices->under_way > 0;
}

/* True if there is more to do. */
static bool mend(struct resource_slices *slices)
{
	const json_t *node = cluster_link_node(slices->daemon);

	if (delete_leftover(slices))
		return true;
	if (slices->pool_count && !api_metadata(node, "uid")) {
		slices->node_wait_ms = backoff_next(slices->node_wait_ms, FIRST_NODE_WAIT_MS,
						    LONGEST_NODE_WAIT_MS);
		timer_reset(&slices->turn, slices->node_wait_ms);
		return true;
	}
	if (take_steps(slices, node))
		return true;
	if (!slices->must_compare)
		return false;
	/* Only now, since the watch lags behind our own writes. */
	slices->must_compare = false;
	for_each(pool, slices->pools, slices->pool_count)
		slice_set_compare(&pool->set, slices->watched);
	return take_steps(slices, node);
}

static void rest(struct resource_slices *slices)
{
	slices->problem.code = 0;
	slices->backoff = 0;
	trouble_end(&slices->unpublished, "the ResourceSlices are as they should be");
	if (slices->pool_count)
		return;
	api_watch_stop(take(slices->watch));
	json_decref(take(slices->watched));
}

static void on_turn(void *context)
{
	struct resource_slices *slices = context;
	const int64_t debt_ms = slices->paid_ms - clock_ms() - CREDIT_MS;
	const bool has_api = cluster_link_api(slices->daemon);
	struct error err;

	if (slices->under_way || !daemon_has_view(slices->daemon))
		return;
	if (debt_ms > 0) {
		timer_reset(&slices->turn, debt_ms);
		return;
	}
	if (slices->is_stale)
		follow_view(slices);
	if (!has_api && slices->pool_count) {
		error_set(&err, -ENOTCONN,
			  "DRA pools are not published: the daemon does not use the API server; it "
			  "needs --node-name and a service account's token");
		report(slices, &err);
	} else if (has_api && !slices->watch && (slices->pool_count || !slices->has_probed)) {
		open_watch(slices);
	} else if (!slices->watch || (slices->watched && !mend(slices) && !slices->awaits_retry)) {
		rest(slices);
	}
}

struct resource_slices *resource_slices_start(struct daemon *daemon)
{
	struct resource_slices *slices = xcalloc(1, sizeof(*slices));

	slices->daemon = daemon;
	timer_init(&slices->turn, &daemon->loop, on_turn, slices);
	timer_init(&slices->retry, &daemon->loop, on_retry, slices);
	return slices;
}

void resource_slices_publish(struct resource_slices *slices)
{
	slices->is_stale = true;
	timer_reset(&slices->turn, 0);
}

bool resource_slices_has(const struct resource_slices *slices, const char *resource)
{
	const struct published_pool *pool = find_pool(slices, resource);

	return pool && pool->was_whole;
}

const char *resource_slices_problem(const struct resource_slices *slices)
{
	return slices->problem.code ? slices->problem.text : NULL;
}
