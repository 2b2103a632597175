#include <errno.h>

#include "pkg/base/log.h"
#include "pkg/cni/call.h"
#include "pkg/cni/plan/delegation.h"
#include "pkg/cni/undo/salvage.h"
#include "pkg/kernel/netlink/link.h"

static int del_without_record(struct call *call, const char *key, bool rdma_only)
{
	struct undo undo = call_undo(call);
	struct record record = call_new_record(call);

	record.key = key;
	if (!rdma_only && call->request.config && call_read_network(call) == 0)
		plan_leases_of_config(&call->request, &call->network, &call->arena, &record);
	undo.ovs_socket = call->network.ovs_socket;
	return undo_without_record(&undo, &record, call->request.persona, rdma_only, &call->arena,
				   &call->error);
}

/* Work that the journal still holds is no error: failing would only stop the chain's other DELs. */
static int del_key(struct call *call, const char *key, bool rdma_only)
{
	const struct undo undo = call_undo(call);
	struct error *err = &call->error;
	scoped(fd) int lock = journal_lock(JOURNAL_DIR, key, JOURNAL_LOCK_WAIT_MS, err);
	struct record record;

	/* With no room for the lock's file, no other call can be at work either. */
	if (lock < 0 && lock != -ENOSPC && lock != -EROFS && lock != -EDQUOT)
		return call_fail(call, lock == -EAGAIN ? CNI_TRY_AGAIN : CNI_IO_FAILURE);

	int rc = journal_read(JOURNAL_DIR, key, &call->arena, &record, err);

	if (rc == -EINVAL)
		log_warning("%s; going by the links' marks", err->text);
	if (rc == -ENOENT || rc == -EINVAL)
		rc = del_without_record(call, key, rdma_only);
	else if (rc == 0)
		rc = undo_record(&undo, &record, err);
	else
		return call_fail(call, CNI_IO_FAILURE);
	if (rc == 0)
		return 0;

	const struct error unfinished = *err;

	if (journal_read(JOURNAL_DIR, key, &call->arena, &record, err) < 0) {
		*err = unfinished;
		return call_fail(call, CNI_TRY_AGAIN);
	}
	log_warning("%s is not fully undone, and will be retried: %s", key, unfinished.text);
	return 0;
}

int verb_del(struct call *call)
{
	const struct request *request = &call->request;
	const enum attach attach = network_attach_of(request->config, request->persona);

	/* ADD refuses such a name, so nothing has it. */
	if (!link_name_is_valid(request->ifname))
		return 0;
	call_name_attachment(call);

	const char *rdma_key =
		record_key(&call->arena, request->container_id, request->ifname, true);

	/* Most pods of a cluster network never had anything of ours. */
	if (attach == ATTACH_POD && !journal_has_trace_of(JOURNAL_DIR, call->key))
		return 0;
	if (call_open_host(call) < 0)
		return call->error.code;
	if ((attach == ATTACH_RDMA || journal_has(JOURNAL_DIR, rdma_key)) &&
	    del_key(call, rdma_key, true) < 0)
		return call->error.code;
	return attach == ATTACH_RDMA ? 0 : del_key(call, call->key, false);
}
