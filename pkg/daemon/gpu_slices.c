#include "pkg/daemon/gpu_slices.h"

#include <errno.h>

#include "pkg/base/clock.h"
#include "pkg/daemon/cluster/api/watch.h"
#include "pkg/daemon/cluster_link.h"
#include "pkg/daemon/model/pools/dra_names.h"
#include "pkg/daemon/model/pools/gpu_set.h"

enum { PROBE_AGAIN_MS = 10 * 60 * 1000 };

struct gpu_slices {
	struct daemon *daemon;
	json_t *names;
	struct api_watch *watch;
	bool is_probing;
	bool is_listed;
	int64_t next_probe_ms;
	struct trouble refused;
};

static char *slices_path(const struct daemon *daemon)
{
	scoped(mem) char *selector =
		xprintf("spec.nodeName=%s,spec.driver!=" DRA_DRIVER, daemon->options->node_name);

	return api_path_with("/apis/resource.k8s.io/v1/resourceslices", "fieldSelector", selector);
}

static void on_slices(void *context, const json_t *objects)
{
	struct gpu_slices *slices = context;

	slices->is_listed = true;
	gpu_names_update(slices->names, objects);
}

static void on_probed(void *context, const struct api_reply *reply)
{
	struct gpu_slices *slices = context;
	scoped(mem) char *path = slices_path(slices->daemon);

	slices->is_probing = false;
	if (!reply->err.code) {
		slices->watch = api_watch_start(cluster_link_api(slices->daemon), path, false,
						on_slices, slices);
	} else if (reply->err.code != -EAGAIN) {
		slices->next_probe_ms = clock_ms() + PROBE_AGAIN_MS;
		trouble_report(&slices->refused, LEVEL_INFO,
			       "GPUs from DRA claims are known by their names alone: %s",
			       reply->err.text);
	}
}

/* A watch warns of a refusal, which is no fault on a cluster without DRA. So one request asks. */
static void probe(struct gpu_slices *slices, struct api *api)
{
	scoped(mem) char *all = slices_path(slices->daemon);
	scoped(mem) char *path = api_path_with(all, "limit", "1");
	const struct api_request request = { .path = path, .metadata_only = true, .is_list = true };

	slices->is_probing = true;
	api_send(api, &request, on_probed, slices);
}

static bool any_pool_binds_late(const struct pools *pools)
{
	for_each(pool, pools->items, pools->count) {
		if (pool_takes_bindings(pool))
			return true;
	}
	return false;
}

void gpu_slices_poll(struct daemon *daemon)
{
	struct gpu_slices *slices = daemon->gpu_slices;
	struct api *api = cluster_link_api(daemon);

	if (!api || !any_pool_binds_late(&daemon->view->pools)) {
		api_watch_stop(take(slices->watch));
		slices->is_listed = false;
	} else if (!slices->watch && !slices->is_probing && clock_ms() >= slices->next_probe_ms) {
		probe(slices, api);
	}
}

bool gpu_slices_awaited(const struct daemon *daemon)
{
	const struct gpu_slices *slices = daemon->gpu_slices;

	return slices->is_probing || (slices->watch && !slices->is_listed);
}

const json_t *gpu_slices_names(const struct daemon *daemon)
{
	return daemon->gpu_slices->names;
}

void gpu_slices_init(struct daemon *daemon)
{
	daemon->gpu_slices = xcalloc(1, sizeof(*daemon->gpu_slices));
	daemon->gpu_slices->daemon = daemon;
	daemon->gpu_slices->names = must(json_object());
}
