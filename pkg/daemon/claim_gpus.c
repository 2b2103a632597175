#include "pkg/daemon/claim_gpus.h"

#include <errno.h>

#include "pkg/base/clock.h"
#include "pkg/daemon/cluster_link.h"
#include "pkg/daemon/gpu_slices.h"
#include "pkg/daemon/kubelet/podresources.h"

enum {
	DEADLINE_MS = 20000,
	KUBELET_PATIENCE_MS = 10000,
	SLICES_PATIENCE_MS = 5000,
	SLICES_STEP_MS = 50,
};

/* It waits for one thing at a time, and is freed when that comes even if it is too late. */
struct search {
	struct daemon *daemon;
	json_t *claim;
	claim_gpus_found *found; /* NULL once it has been called */
	void *context;

	struct pod_devices pod;
	const char
		*reading; /* the name of the claim that has been asked for, or NULL for the Pod */
	bool has_read_pod;
	int64_t began_ms;
	struct timer deadline;
	struct timer pause;
};

static void answer(struct search *search, const struct error *err)
{
	if (search->found)
		take(search->found)(search->context, err->code ? NULL : &search->pod, err);
}

static void finish(struct search *search, const struct error *err)
{
	answer(search, err);
	drop_timer(&search->deadline);
	drop_timer(&search->pause);
	drop_pod_devices(&search->pod);
	json_decref(search->claim);
	free(search);
}

static void on_deadline(void *context)
{
	struct error err;

	error_set(&err, -EAGAIN,
		  "cannot tell the pod's GPUs: the API server has not answered in %d s",
		  DEADLINE_MS / 1000);
	answer(context, &err);
}

static int take_pod(struct search *search, const struct api_reply *reply, struct error *err)
{
	struct pod_devices *pod = &search->pod;

	search->has_read_pod = true;
	if (reply->err.code == -EACCES)
		pod->doubt = arena_printf(&pod->arena,
					  "several containers use claim %s, and the daemon may not "
					  "get pods to see which of its requests each has",
					  pod_devices_split_claim(pod));
	else if (!str_eq(api_metadata(reply->body, "uid"), pod->uid))
		return error_set(err, -ESTALE, "cannot read pod %s: %s", pod->name,
				 reply->err.code ? reply->err.text : "it has been replaced");
	else
		pod_devices_read_spec(pod, reply->body);
	return 0;
}

static int take_claim(struct search *search, const struct api_reply *reply, struct error *err)
{
	if (reply->err.code)
		return error_set(err, reply->err.code, "cannot read claim %s: %s", search->reading,
				 reply->err.text);
	pod_devices_add_claim(&search->pod, search->reading, reply->body);
	return 0;
}

static void go_on(void *context);

static void on_reply(void *context, const struct api_reply *reply)
{
	struct search *search = context;
	struct error err;

	if (reply->err.code == -EAGAIN ||
	    (search->reading ? take_claim : take_pod)(search, reply, &err) == 0) {
		go_on(search);
		return;
	}
	error_wrap(&err, "cannot tell the pod's GPUs");
	finish(search, &err);
}

static void get(struct search *search, const char *group, const char *kind, const char *name)
{
	scoped(mem) char *path =
		xprintf("%s/namespaces/%s/%s/%s", group, search->pod.namespace, kind, name);

	api_send(cluster_link_reader(search->daemon), &(const struct api_request){ .path = path },
		 on_reply, search);
}

static void go_on(void *context)
{
	struct search *search = context;
	const bool is_wanted = search->found;

	search->reading = pod_devices_next_claim(&search->pod);
	if (is_wanted && search->reading)
		get(search, "/apis/resource.k8s.io/v1", "resourceclaims", search->reading);
	else if (is_wanted && !search->has_read_pod && pod_devices_split_claim(&search->pod))
		get(search, "/api/v1", "pods", search->pod.name);
	else if (is_wanted && gpu_slices_awaited(search->daemon) &&
		 clock_ms() < search->began_ms + SLICES_PATIENCE_MS)
		timer_reset(&search->pause, SLICES_STEP_MS);
	else
		finish(search, &(const struct error){ 0 });
}

static void on_report(void *context, const struct assignments *report)
{
	struct search *search = context;
	struct error err;

	if (report->list_error.code) {
		error_set(&err, -EAGAIN,
			  "\"allocation\": \"gpu\" needs the kubelet's PodResources socket mounted "
			  "in the daemon's pod: %s",
			  report->list_error.text);
		finish(search, &err);
		return;
	}
	pod_devices_init(&search->pod, search->claim, report);
	go_on(search);
}

void claim_gpus_find(struct daemon *daemon, json_t *claim, claim_gpus_found *found, void *context)
{
	struct search *search = xcalloc(1, sizeof(*search));

	*search = (struct search){ .daemon = daemon,
				   .claim = json_incref(claim),
				   .found = found,
				   .context = context,
				   .began_ms = clock_ms() };
	timer_init(&search->deadline, &daemon->loop, on_deadline, search);
	timer_init(&search->pause, &daemon->loop, go_on, search);
	timer_reset(&search->deadline, DEADLINE_MS);
	podresources_request(daemon->podresources, KUBELET_PATIENCE_MS, on_report, search);
}
