#include <errno.h>

#include "pkg/cni/client/client.h"
#include "pkg/cni/forward.h"
#include "pkg/cni/own_ipam.h"

int verb_status(struct call *call)
{
	const struct network *network = &call->network;

	/* This is the cluster's own network: a failure would mark the whole node as not ready. */
	if (network_attach_of(call->request.config, call->request.persona) == ATTACH_POD)
		return 0;
	if (call_read_network(call) < 0 && call->code != CNI_TRY_AGAIN)
		return call->error.code;
	if (network->resource_name && !plan_has_selector(network) &&
	    !client_daemon_is_up(network)) {
		error_set(&call->error, -ECONNREFUSED, "rdma-device-plugin does not answer at %s",
			  network->daemon_socket);
		return call_fail(call, CNI_NOT_READY);
	}
	if (own_ipam_status(call) < 0)
		return call->error.code;
	return forward_to_ipam(call, "STATUS", NULL, CNI_NOT_READY);
}
