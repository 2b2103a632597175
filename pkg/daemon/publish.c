#include "pkg/daemon/publish.h"

#include <errno.h>

#include "pkg/base/json.h"
#include "pkg/common/cni_socket/protocol.h"
#include "pkg/common/namespaces.h"
#include "pkg/daemon/config_file.h"
#include "pkg/daemon/container/container.h"
#include "pkg/daemon/frontend.h"
#include "pkg/daemon/gpu_slices.h"
#include "pkg/daemon/host_setup.h"
#include "pkg/daemon/lookup.h"
#include "pkg/daemon/model/pools/dra_names.h"
#include "pkg/daemon/model/view/notices.h"
#include "pkg/daemon/persist.h"
#include "pkg/daemon/pf_faults.h"

struct publisher {
	struct trouble networks;
	struct trouble withdrawn;
	struct notices notices; /* those that have been logged */
	struct error unfit;     /* why the latest config does not fit the host */
};

static void add_network(const struct options *options, const struct pool *pool, json_t *root)
{
	scoped(arena) struct arena arena = { 0 };
	const struct pool_config *config = pool->config;

	/* Prepare has checked a claim's namespace before the CNI is ever called. */
	if (pool_uses_api(pool, POOL_API_DEVICE_PLUGIN))
		namespaces_publish(root, config->resource_name, &config->namespaces);
	if (!config->network)
		return;
	json_array_append_new(json_object_get(root, "resourceNames"),
			      json_text(config->resource_name));
	if (options->node_name && pool_uses_api(pool, POOL_API_DRA))
		kubelet_claims_publish(
			root, options->kubelet_root,
			dra_pool_name(options->node_name, config->resource_name, &arena));
}

/* So that the CNI can tell without the daemon whether a pod holds anything that it attaches, or
 * must not have. */
static void publish_networks(const struct daemon *daemon)
{
	const struct pools *pools = &daemon->view->pools;
	struct trouble *trouble = &daemon->publisher->networks;
	scoped(json) json_t *root =
		must(json_pack("{s:i, s:[]}", "version", CNI_SOCKET_VERSION, "resourceNames"));
	scoped(mem) char *path = xprintf("%s/" NETWORKS_NAME, daemon->options->state_dir);
	scoped(text) struct text content = { 0 };
	struct error err;

	for_each(pool, pools->items, pools->count)
		add_network(daemon->options, pool, root);
	json_render(root, JSON_COMPACT, &content);
	if (persist_is_enabled(daemon) && file_update(path, &content, 0600, &err) < 0)
		trouble_report(trouble, LEVEL_WARNING, "%s", err.text);
	else
		trouble_end(trouble, "%s can be written again", path);
}

static void prepare_pool(const struct daemon *daemon, const struct pool *pool,
			 struct notices *notices)
{
	scoped(arena) struct arena arena = { 0 };
	const struct options *options = daemon->options;
	const struct container_context context = daemon_container_context(daemon);
	const char *pod_resources = arena_printf(&arena, "%s/pod-resources", options->kubelet_root);
	struct error err;

	if (prepare_pool_spec(&context, pool, &err) < 0)
		notices_add(notices, LEVEL_ERROR, "%s: %s", pool->config->resource_name, err.text);
	if (pool_binds_late(pool) && !file_exists(AT_FDCWD, pod_resources))
		notices_add(notices, LEVEL_ERROR,
			    "%s has \"allocation\": \"gpu\", which needs PodResources; mount %s",
			    pool->config->resource_name, pod_resources);
}

static void add_config_notices(const struct daemon *daemon, struct notices *notices)
{
	if (config_file_error(daemon)->code)
		notices_add(notices, LEVEL_ERROR, "%s; keeping the last good config",
			    config_file_error(daemon)->text);
	if (daemon->publisher->unfit.code)
		notices_add(notices, LEVEL_ERROR, "%s; keeping the last good config",
			    daemon->publisher->unfit.text);
}

void publish_view(struct daemon *daemon, struct view *view)
{
	struct notices notices = { 0 };

	if (daemon_has_view(daemon) && view->config != daemon->view->config)
		log_info("applied %s", daemon->options->config_file);
	collect_withdrawn(&daemon->view->pools, &view->pools);
	if (view->inventory != daemon->view->inventory || view->config != daemon->view->config ||
	    view->pools.count != daemon->view->pools.count)
		persist_ledger_soon(daemon);
	drop_view(&daemon->view);
	daemon->view = view;
	host_setup_start(daemon);
	gpu_slices_poll(daemon);
	publish_networks(daemon);
	pf_faults_publish(daemon);
	for (size_t i = 0; i < view->pools.count; i++)
		prepare_pool(daemon, &view->pools.items[i], &notices);
	for_each(frontend, daemon->frontends, POOL_API_COUNT)
		(*frontend)->publish(*frontend, view);
	add_config_notices(daemon, &notices);
	notices_of_view(view, &notices);
	notices_log_new(&notices, &daemon->publisher->notices);
	drop_notices(&daemon->publisher->notices);
	daemon->publisher->notices = notices;
}

/* Where rails do not fit, falls back to the config in force, and then to its snapshot too. */
static int compute(struct daemon *daemon, struct view **out, struct error *err)
{

	struct view_inputs inputs = {
		.inventory = daemon->snapshot,
		.config = config_file_latest(daemon),
		.previous = daemon->view,
		.health = &daemon->health,
		.allocations = &daemon->allocations,
		.cannot_record = persist_error(daemon)->code,
	};

	daemon->publisher->unfit = (struct error){ 0 };
	if (view_compute(&inputs, out, err) == 0)
		return 0;
	error_wrap(err, "%s", str_or(daemon->options->config_file, "the default config"));
	daemon->publisher->unfit = *err;
	if (!daemon_has_view(daemon))
		return err->code;
	inputs.config = daemon->view->shared_config;
	if (view_compute(&inputs, out, err) == 0)
		return 0;
	inputs.inventory = daemon->view->shared_inventory;
	return view_compute(&inputs, out, err);
}

struct view *publish_prepare(struct daemon *daemon)
{

	struct view *view = NULL;
	struct error err;

	if (!daemon->snapshot)
		return NULL;
	if (compute(daemon, &view, &err) < 0 && !daemon_has_view(daemon))
		daemon_fail(daemon, &err);
	return view;
}

void publish_update(struct daemon *daemon)
{
	struct view *view = publish_prepare(daemon);

	if (view)
		publish_view(daemon, view);
}

void publish_poll(struct daemon *daemon)
{
	const struct error *error = persist_error(daemon);
	struct trouble *trouble = &daemon->publisher->withdrawn;

	if (!daemon_has_view(daemon))
		return;
	if (error->code)
		trouble_report(
			trouble, LEVEL_ERROR,
			"all devices are withdrawn, because no allocation can be recorded: %s",
			error->text);
	else
		trouble_end(trouble, "allocations can be recorded again");
	if (daemon->view->cannot_record != !!error->code)
		publish_update(daemon);
	else
		publish_networks(daemon);
}

const char *publish_config_error(const struct daemon *daemon)
{
	if (config_file_error(daemon)->code)
		return config_file_error(daemon)->text;
	return daemon->publisher->unfit.code ? daemon->publisher->unfit.text : NULL;
}

void publish_init(struct daemon *daemon)
{
	daemon->publisher = xcalloc(1, sizeof(*daemon->publisher));
}
