/* The check "dra": what a pool with "api": "dra" needs of the node. */
#include "pkg/daemon/doctor/exam.h"

#include <errno.h>

#include "pkg/daemon/cluster/api/server.h"
#include "pkg/daemon/host/runtime.h"

#define ENABLE_CDI                                                                                 \
	"set enable_cdi = true in containerd's CRI settings, where it is off by default before "   \
	"2.0, and restart containerd"

static void check_api_access(struct exam *exam, const char *pools)
{
	struct api_server server;
	struct error why = { 0 };

	exam->subject = "API server";
	if (!exam->options->node_name)
		error_set(&why, -ENOENT, "there is no --node-name");
	else
		api_server_find(&server, &why);
	if (why.code)
		report(exam, FINDING_FAIL,
		       "set the chart's clusterApi.enabled, or give the daemon --node-name and a "
		       "service account; run doctor in the daemon's pod",
		       "%s cannot be published: %s", pools, why.text);
	else
		report(exam, FINDING_OK, NULL,
		       "the daemon has its address and a token; if it refuses the slices, the "
		       "node's status has the problem DraUnavailable");
}

static void check_registry(struct exam *exam, const char *pools)
{
	const char *folder = phrase(exam, "%s/plugins_registry", exam->options->kubelet_root);

	exam->subject = "registration";
	if (file_exists(AT_FDCWD, folder))
		report(exam, FINDING_OK, NULL, "the driver can register in %s", folder);
	else
		report(exam, FINDING_FAIL,
		       "mount that folder from the host at the same path, and give --kubelet-root "
		       "if the kubelet has another --root-dir",
		       "no claim on %s can be prepared without %s", pools, folder);
}

/* A runtime with CDI off passes over a claim's devices in silence, and nothing can stop it. */
static void check_cdi(struct exam *exam, const char *pools)
{
	const char *host_root = exam->options->host_root;

	exam->subject = "CDI";
	if (runtime_is_crio(host_root)) {
		report(exam, FINDING_OK, NULL, "CRI-O always has CDI on");
		return;
	}
	switch (runtime_containerd_cdi(host_root)) {
	case CDI_ON:
		report(exam, FINDING_OK, NULL, CONTAINERD_CONFIG " has CDI on");
		break;
	case CDI_OFF:
		report(exam, FINDING_FAIL, ENABLE_CDI,
		       CONTAINERD_CONFIG " has CDI off, so containers with a claim on %s start "
					 "without their devices",
		       pools);
		break;
	case CDI_UNKNOWN:
		report(exam, FINDING_UNKNOWN,
		       "if \"crictl info\" shows \"enableCDI\": false, " ENABLE_CDI,
		       "cannot tell whether the runtime has CDI on; without it, containers with a "
		       "claim on %s start without their devices",
		       pools);
	}
}

void check_dra(struct exam *exam)
{
	scoped(text) struct text pools = { 0 };

	for_each(pool, exam->config->pools, exam->config->pool_count) {
		if (pool->api == POOL_API_DRA)
			text_join(&pools, ", ", pool->resource_name);
	}
	if (!pools.len)
		return;
	check_api_access(exam, text_str(&pools));
	check_registry(exam, text_str(&pools));
	check_cdi(exam, text_str(&pools));
}
