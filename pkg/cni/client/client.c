#include "pkg/cni/client/client.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "pkg/base/log.h"
#include "pkg/base/unix_socket.h"
#include "pkg/common/checkpoint.h"
#include "pkg/common/cni_socket/question.h"
#include "pkg/common/journal/journal.h"
#include "pkg/common/kubelet_claims.h"
#include "pkg/common/namespaces.h"

enum {
	ANSWER_MAX_BYTES = 1024 * 1024,
	ANSWER_WAIT_S = 25, /* the daemon answers within 20 */
	GUESS_WAIT_S = 5,   /* for a pod that may hold nothing */
};

enum verdict { VERDICT_UNKNOWN, VERDICT_NO, VERDICT_YES };

static int connect_to(const char *path, int wait_s, struct error *err)
{
	const struct timeval wait = { .tv_sec = wait_s };
	struct sockaddr_un address;
	scoped(fd) int fd = unix_socket_open(path, &address, err);

	if (fd < 0)
		return fd;
	/* Blocking, so that a full queue is waited out. */
	if (fcntl(fd, F_SETFL, 0) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof(wait)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof(wait)) < 0 ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return error_errno(err, "cannot connect");
	return take_fd(&fd);
}

bool client_daemon_is_up(const struct network *network)
{
	struct error ignored;
	scoped(fd) int fd = connect_to(network->daemon_socket, 1, &ignored);

	return fd >= 0;
}

static int exchange(const char *path, const struct question *question, int wait_s,
		    struct text *reply, struct error *err)
{
	scoped(text) struct text bytes = { 0 };
	scoped(fd) int fd = connect_to(path, wait_s, err);

	if (fd < 0)
		return fd;
	question_encode(question, &bytes);
	if (fd_write_all(fd, bytes.bytes, bytes.len) < 0 || shutdown(fd, SHUT_WR) < 0)
		return error_errno(err, "cannot send");
	if (fd_read_all(fd, ANSWER_MAX_BYTES, reply, err) < 0)
		return err->code == -EAGAIN ? error_set(err, -ETIMEDOUT, "%d s have passed", wait_s)
					    : err->code;
	return reply->len ? 0 : error_set(err, -ECONNRESET, "it closed the connection");
}

static int ask(const struct network *network, const struct question *question, int wait_s,
	       struct arena *arena, struct answer *out, struct error *err)
{
	scoped(text) struct text reply = { 0 };

	if (exchange(network->daemon_socket, question, wait_s, &reply, err) < 0)
		return error_set(err, -ECONNREFUSED,
				 "rdma-device-plugin does not answer at %s (%s); check its pod on "
				 "this node",
				 network->daemon_socket, err->text);
	return answer_decode(reply.bytes, reply.len, arena, out, err);
}

static struct question question_about(const struct pod_identity *pod)
{
	return (struct question){ .pod_namespace = pod->namespace,
				  .pod_name = pod->name,
				  .pod_uid = pod->uid };
}

int client_resolve_units(const struct network *network, const struct pod_identity *pod,
			 const char *device_id, struct arena *arena, struct answer *out,
			 struct error *err)
{
	struct question question = question_about(pod);

	question.resource = network->resource_name;
	question.device_id = device_id;
	question.all_units = network->all_units;
	return ask(network, &question, ANSWER_WAIT_S, arena, out, err);
}

/* The caller frees it. */
static char *networks_path(const struct network *network)
{
	const char *socket_path = network->daemon_socket;

	return xprintf("%.*s" NETWORKS_NAME, (int)(path_base(socket_path) - socket_path),
		       socket_path);
}

int client_check_namespace(const struct network *network, const struct pod_identity *pod,
			   struct error *err)
{
	scoped(mem) char *path = networks_path(network);

	return namespaces_check_pod(path, network->resource_name, pod->uid, pod->namespace, err);
}

/*
 * A kubelet that works in the checkpoint's folder writes it before a pod gets any device. So if
 * devices have been attached, it has been deleted.
 */
static bool checkpoint_is_yet_to_come(const json_t *resources, struct arena *arena)
{
	struct strings keys = { 0 };
	struct error ignored;

	if (json_array_size(resources))
		journal_list_unsorted(JOURNAL_DIR, arena, &keys, &ignored);
	return !keys.count && file_exists(AT_FDCWD, KUBELET_SOCKET);
}

static enum verdict holds_networked_resource(const json_t *networks, const char *pod_uid)
{
	scoped(arena) struct arena arena = { 0 };
	struct checkpoint_entries held;
	struct error ignored;
	const int rc = checkpoint_read_held(KUBELET_CHECKPOINT, str_or(pod_uid, ""), &arena, &held,
					    &ignored);
	const json_t *resources = json_object_get(networks, "resourceNames");

	if (rc == -ENOENT && checkpoint_is_yet_to_come(resources, &arena))
		return VERDICT_NO;
	if (rc < 0 || !pod_uid)
		return VERDICT_UNKNOWN;
	for_each(entry, held.items, held.count) {
		if (!json_is_array(resources))
			return VERDICT_UNKNOWN;
		if (json_list_has(resources, entry->resource))
			return VERDICT_YES;
	}
	return VERDICT_NO;
}

static enum verdict needs_network(const struct network *network, const char *pod_uid)
{
	scoped(mem) char *path = networks_path(network);
	scoped(json) json_t *networks = NULL;
	struct error ignored;

	json_file_read(path, ANSWER_MAX_BYTES, &networks, &ignored);

	const int claims = kubelet_claims_need_network(networks, pod_uid, &ignored);
	const enum verdict holds = holds_networked_resource(networks, pod_uid);

	if (claims > 0 || holds == VERDICT_YES)
		return VERDICT_YES;
	return claims < 0 ? VERDICT_UNKNOWN : holds;
}

/* The kubelet's files come first, so that a slow daemon delays no pod that holds nothing. */
int client_resolve_pod(const struct network *network, const struct pod_identity *pod,
		       struct arena *arena, struct answer *out, struct error *err)
{
	enum verdict holds = needs_network(network, pod->uid);

	if (holds == VERDICT_NO || (!pod->name && !pod->uid))
		return 0;

	struct question question = question_about(pod);

	question.whole_pod = true;

	int rc = ask(network, &question, holds == VERDICT_YES ? ANSWER_WAIT_S : GUESS_WAIT_S, arena,
		     out, err);

	if (rc == 0 || rc == -EACCES || holds == VERDICT_YES)
		return rc;
	log_warning(
		"cannot tell whether the pod holds an RDMA resource, so nothing is attached: %s",
		err->text);
	return 0;
}

int client_report_attached(const struct network *network, const struct pod_identity *pod,
			   struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(answer) struct answer answer = { 0 };
	struct question question = question_about(pod);

	question.attached = true;
	return ask(network, &question, ANSWER_WAIT_S, &arena, &answer, err);
}

static bool checkpoint_shows_device(const char *pod_uid, const char *device_id)
{
	scoped(arena) struct arena arena = { 0 };
	struct checkpoint_entries held = { 0 };
	struct error ignored;

	if (pod_uid)
		checkpoint_read_held(KUBELET_CHECKPOINT, pod_uid, &arena, &held, &ignored);
	for_each(entry, held.items, held.count) {
		if (strings_have(&entry->ids, device_id))
			return true;
	}
	return false;
}

int client_check_allocated(const struct network *network, const struct pod_identity *pod,
			   const char *device_id, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(answer) struct answer answer = { 0 };

	if (checkpoint_shows_device(pod->uid, device_id))
		return 0;

	int rc = client_resolve_units(network, pod, device_id, &arena, &answer, err);

	if (rc == -EAGAIN || (rc == 0 && answer.verified && answer.unit_count))
		return rc;
	return error_set(err, -EACCES,
			 "runtimeConfig.deviceID \"%.64s\" is not known to be allocated to this "
			 "pod; request its resource in the pod's limits",
			 device_id);
}
