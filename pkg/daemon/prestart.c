#include "pkg/daemon/prestart.h"

#include "pkg/daemon/container/container.h"
#include "pkg/daemon/kubelet/messages.h"
#include "pkg/daemon/kubelet/podresources.h"
#include "pkg/daemon/late_binding.h"
#include "pkg/daemon/lookup.h"
#include "pkg/daemon/memlock.h"
#include "pkg/daemon/tenancy.h"

/* The kubelet allows the call 30 s. Only late binding cannot do without PodResources. */
enum { PATIENCE_TO_BIND_MS = 20000, PATIENCE_TO_DESCRIBE_MS = 4000 };

struct start {
	struct daemon *daemon;
	struct rpc_call *call;
	struct arena arena;
	const char *resource;
	struct strings ids;
};

/* Each of the container's /run/rdma directories describes all that it has, from every pool. */
static int bind_container(struct daemon *daemon, const struct allocation *row,
			  const struct assignments *report, struct error *err)
{
	for (size_t i = 0; i < daemon->allocations.count; i++) {
		struct allocation *other = daemon->allocations.rows[i];

		if ((other == row || allocations_share_container(row, other)) &&
		    late_bind(daemon, other, report, err) < 0)
			return err->code;
	}
	return 0;
}

static int prepare(struct start *start, const struct assignments *report, struct error *err)
{
	struct daemon *daemon = start->daemon;
	const struct allocations *table = &daemon->allocations;
	const struct allocation *row = allocations_find_exact(table, start->resource, &start->ids);
	struct attachment_summaries journal;
	const struct pool *pool = NULL;

	if (daemon_find_pool(daemon, start->resource, &pool, err) < 0)
		return err->code;
	if (!row)
		return container_refuse_unrecorded(start->resource, &start->ids, err);
	if (tenancy_check(pool->config, &start->ids, report, daemon->options->host_root, err) < 0)
		return err->code;
	journal_summarize_pod(&daemon->journal, daemon->options->cni_state_dir, row->pod_uid,
			      row->pod_name, &start->arena, &journal);
	if (container_check_network(pool, table, row, &journal, err) < 0 ||
	    bind_container(daemon, row, report, err) < 0)
		return err->code;

	const struct container_context context = daemon_container_context(daemon);

	return container_prepare_start(&context, table, row, &journal, err);
}

static void finish(void *context, const struct assignments *report)
{
	scoped(mem) struct start *start = context;
	V1beta1__PreStartContainerResponse response = V1BETA1__PRE_START_CONTAINER_RESPONSE__INIT;
	struct error err;

	if (prepare(start, report, &err) < 0)
		message_refuse(start->resource, start->call, &err);
	else
		rpc_reply(start->call, &response.base);
	drop_arena(&start->arena);
}

static void ask_kubelet(void *context)
{
	struct start *start = context;
	struct daemon *daemon = start->daemon;
	const struct allocation *row =
		allocations_find_exact(&daemon->allocations, start->resource, &start->ids);

	podresources_request(daemon->podresources,
			     row && row->binds_late ? PATIENCE_TO_BIND_MS : PATIENCE_TO_DESCRIBE_MS,
			     finish, start);
}

int prestart_handle(struct daemon *daemon, const char *resource, struct rpc_call *call,
		    struct error *err)
{
	scoped(message) V1beta1__PreStartContainerRequest *request =
		rpc_request(call, &v1beta1__pre_start_container_request__descriptor);
	V1beta1__PreStartContainerResponse nothing = V1BETA1__PRE_START_CONTAINER_RESPONSE__INIT;
	const struct pool *pool = NULL;

	if (!request)
		return message_undecodable(err);
	if (daemon_find_pool(daemon, resource, &pool, err) < 0)
		return err->code;
	if (!pool->config->traits->run_rdma || !request->n_device_ids) {
		rpc_reply(call, &nothing.base);
		return 0;
	}

	struct start *start = xcalloc(1, sizeof(*start));
	const struct strings ids = message_strings(request->device_ids, request->n_device_ids);

	*start = (struct start){ .daemon = daemon, .call = call };
	start->resource = arena_strdup(&start->arena, resource);
	start->ids = strings_copy(&start->arena, &ids);
	/* After a restart of the daemon or the runtime, the kubelet can be quicker than NRI. */
	if (pool->config->memlock)
		memlock_await(daemon, ask_kubelet, start);
	else
		ask_kubelet(start);
	return 0;
}
