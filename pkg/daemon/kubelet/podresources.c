#include "pkg/daemon/kubelet/podresources.h"

#include <errno.h>

#include "pkg/base/clock.h"
#include "pkg/common/kubelet_claims.h"
#include "podresources.pb-c.h"

enum {
	ATTEMPT_MS = 5000,
	SPACING_MS = 20, /* half of the kubelet's limit, which Multus needs too */
	RETRY_MS = 40,
};

struct waiter {
	podresources_reader *read;
	void *context;
	int64_t deadline_ms;
	struct waiter *next;
};

struct podresources {
	struct rpc *rpc;
	char *socket_path;
	struct timer timer;
	struct waiter *waiting; /* for the next question */
	struct waiter *asking;  /* for the one that is out */
	int64_t asked_ms;
	podresources_reader *feed;
	void *context;
};

static void append(struct waiter **list, struct waiter *waiter)
{
	while (*list)
		list = &(*list)->next;
	waiter->next = NULL;
	*list = waiter;
}

static struct claim_use *add_use(struct assignments *assignments, struct assignment holder,
				 const char *claim)
{
	struct arena *arena = &assignments->arena;
	struct claim_use *use =
		arena_push(arena, assignments->claim_uses, assignments->claim_use_count);

	use->pod_namespace = arena_strdup(arena, holder.pod_namespace);
	use->pod_name = arena_strdup(arena, holder.pod_name);
	use->container = arena_strdup(arena, holder.container);
	use->claim = arena_strdup(arena, claim);
	return use;
}

/* The kubelet lists the CDI devices of a driver's earlier devices too, and this one's last. */
static void add_if_ours(struct arena *arena, const V1__ClaimResource *device, struct claim_use *use)
{
	if (str_eq(device->driver_name, DRA_DRIVER) && device->n_cdi_devices)
		*arena_push(arena, use->ours, use->our_count) = (struct prepared_device){
			arena_strdup(arena, device->pool_name),
			arena_strdup(arena, device->device_name),
			arena_strdup(arena, device->cdi_devices[device->n_cdi_devices - 1]->name),
		};
}

static void add_claim(struct assignments *assignments, struct assignment holder,
		      const V1__DynamicResource *claim)
{
	struct claim_use *use = add_use(assignments, holder, claim->claim_name);

	holder.dynamic = true;
	for (size_t i = 0; i < claim->n_claim_resources; i++) {
		holder.resource = claim->claim_resources[i]->driver_name;
		assignments_add(assignments, &holder, claim->claim_resources[i]->device_name);
		add_if_ours(&assignments->arena, claim->claim_resources[i], use);
	}
}

static void add_pod(struct assignments *assignments, const V1__PodResources *pod)
{
	bool has_claims = false;

	for (size_t c = 0; c < pod->n_containers; c++)
		has_claims |= pod->containers[c]->n_dynamic_resources;
	for (size_t c = 0; c < pod->n_containers; c++) {
		const V1__ContainerResources *container = pod->containers[c];
		struct assignment holder = {
			.source = SOURCE_LISTED,
			.pod_namespace = pod->pod_namespace,
			.pod_name = pod->name,
			.container = container->name,
		};

		for (size_t d = 0; d < container->n_devices; d++) {
			const V1__ContainerDevices *devices = container->devices[d];

			holder.resource = devices->resource_name;
			for (size_t i = 0; i < devices->n_device_ids; i++)
				assignments_add(assignments, &holder, devices->device_ids[i]);
		}
		for (size_t d = 0; d < container->n_dynamic_resources; d++)
			add_claim(assignments, holder, container->dynamic_resources[d]);
		if (has_claims && !container->n_dynamic_resources)
			add_use(assignments, holder, NULL);
	}
}

static void schedule(struct podresources *podresources, int64_t spacing_ms)
{
	int64_t delay_ms = podresources->asked_ms + spacing_ms - clock_ms();

	if (podresources->waiting && !podresources->asking)
		timer_arm_if_idle(&podresources->timer, delay_ms > 0 ? delay_ms : 0);
}

static void on_answer(void *context, const void *answer, const struct error *err)
{
	struct podresources *podresources = context;
	const V1__ListPodResourcesResponse *list = answer;
	bool may_pass = err->code == -EBUSY || err->code == -ETIMEDOUT ||
			err->code == -ECONNRESET || err->code == -EAGAIN;
	scoped(assignments) struct assignments assignments = { .asked_ms = podresources->asked_ms,
							       .list_error = *err };
	struct waiter *ready = NULL;

	while (podresources->asking) {
		struct waiter *waiter = podresources->asking;

		podresources->asking = waiter->next;
		append(may_pass && clock_ms() < waiter->deadline_ms ? &podresources->waiting
								    : &ready,
		       waiter);
	}
	/* Uneven, so that callers who were refused together do not return together. */
	schedule(podresources, may_pass ? RETRY_MS + clock_ns() / 1000 % RETRY_MS : SPACING_MS);
	if (!ready)
		return;
	for (size_t i = 0; list && i < list->n_pod_resources; i++)
		add_pod(&assignments, list->pod_resources[i]);
	assignments_add_checkpoint(&assignments, KUBELET_CHECKPOINT);
	podresources->feed(podresources->context, &assignments);
	while (ready) {
		scoped(mem) struct waiter *waiter = ready;

		ready = waiter->next;
		if (waiter->read)
			waiter->read(waiter->context, &assignments);
	}
}

static void ask(void *context)
{
	struct podresources *podresources = context;
	V1__ListPodResourcesRequest request = V1__LIST_POD_RESOURCES_REQUEST__INIT;
	const struct rpc_question question = {
		.socket_path = podresources->socket_path,
		.method = "/v1.PodResourcesLister/List",
		.request = &request.base,
		.answer_type = &v1__list_pod_resources_response__descriptor,
		.timeout_ms = ATTEMPT_MS,
		.answered = on_answer,
		.context = podresources,
	};
	struct error err;

	podresources->asking = take(podresources->waiting);
	podresources->asked_ms = clock_ms();
	if (rpc_ask(podresources->rpc, &question, &err) < 0)
		on_answer(podresources, NULL, &err);
}

struct podresources *podresources_new(struct loop *loop, struct rpc *rpc, const char *kubelet_root,
				      podresources_reader *feed, void *context)
{
	struct podresources *podresources = xcalloc(1, sizeof(*podresources));

	podresources->rpc = rpc;
	podresources->feed = feed;
	podresources->context = context;
	podresources->socket_path = xprintf("%s/pod-resources/kubelet.sock", kubelet_root);
	timer_init(&podresources->timer, loop, ask, podresources);
	return podresources;
}

void podresources_request(struct podresources *podresources, int64_t patience_ms,
			  podresources_reader *read, void *context)
{
	struct waiter *waiter = xcalloc(1, sizeof(*waiter));

	*waiter = (struct waiter){ read, context, clock_ms() + patience_ms, NULL };
	append(&podresources->waiting, waiter);
	schedule(podresources, SPACING_MS);
}
