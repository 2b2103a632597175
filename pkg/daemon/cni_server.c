#include "pkg/daemon/cni_server.h"

#include <errno.h>

#include "pkg/base/json.h"
#include "pkg/base/log.h"
#include "pkg/daemon/claim_upkeep.h"
#include "pkg/daemon/cniserver/cniserver.h"
#include "pkg/daemon/kubelet/podresources.h"
#include "pkg/daemon/late_binding.h"
#include "pkg/daemon/loop/responder.h"

enum { MAX_CONNECTIONS = 256, PATIENCE_MS = 14000 };

struct cni_server {
	struct listener listener;
	struct responder responder;
	struct error closed; /* why the socket could not be made again */
	struct trouble trouble;
};

struct client {
	struct daemon *daemon;
	struct request *raw;
	struct question request;
};

/* Takes the client and the answer. */
static void send_answer(struct client *client, json_t *answer)
{
	scoped(text) struct text bytes = { 0 };

	json_render(answer, JSON_COMPACT, &bytes);
	json_decref(answer);
	request_answer(client->raw, "", text_str(&bytes));
	drop_question(&client->request);
	free(client);
}

static int resolve(struct client *client, const struct assignments *assignments, json_t **answer,
		   struct error *err)
{
	struct daemon *daemon = client->daemon;
	struct claims claims;

	if (!daemon_has_view(daemon))
		return error_set(err, -EAGAIN, "the daemon is still starting");
	if (cniserver_select(&client->request, &daemon->view->pools, &daemon->allocations, &claims,
			     err) < 0)
		return err->code;
	/* Only a pod that is known to hold a slot may have it bound. */
	for (size_t i = 0; claims.verified && i < claims.count; i++) {
		for_each(row, claims.items[i].rows, claims.items[i].ids.count) {
			const bool is_repeat = row > claims.items[i].rows && *row == row[-1];

			if (!is_repeat && late_bind(daemon, *row, assignments, err) < 0)
				return err->code;
		}
	}
	return cniserver_answer(&client->request, &claims, daemon->view, answer, err);
}

static void on_assignments(void *context, const struct assignments *assignments)
{
	struct client *client = context;
	json_t *answer = NULL;
	struct error err;

	if (resolve(client, assignments, &answer, &err) < 0) {
		log_warning("refused an attachment: %s", err.text);
		answer = answer_refusal(&err);
	}
	send_answer(client, answer);
}

/* The runtime goes on to create the pod's containers as soon as the CNI has this answer. */
static json_t *note_attached(struct client *client)
{
	struct error err;

	if (!daemon_has_view(client->daemon))
		error_set(&err, -EAGAIN, "the daemon is still starting");
	else if (claim_describe_pod(client->daemon, &client->request, &err) == 0)
		return must(json_pack("{s:i}", "version", CNI_SOCKET_VERSION));
	log_warning("refused an attachment: %s", err.text);
	return answer_refusal(&err);
}

static void on_request(void *daemon, struct request *raw, const char *bytes, size_t len)
{
	struct client *client = xcalloc(1, sizeof(*client));
	struct error err;

	*client = (struct client){ .daemon = daemon, .raw = raw };
	if (question_decode(bytes, len, &client->request, &err) < 0)
		send_answer(client, answer_refusal(&err));
	else if (client->request.attached)
		send_answer(client, note_attached(client));
	else
		podresources_request(client->daemon->podresources, PATIENCE_MS, on_assignments,
				     client);
}

static const struct protocol protocol = {
	.socket_name = CNI_SOCKET_NAME,
	.max_connections = MAX_CONNECTIONS,
	.max_request_bytes = QUESTION_MAX_BYTES,
	.owner_only = true,
	.handle = on_request,
};

static int listen_anew(struct daemon *daemon, struct error *err)
{
	scoped(mem) char *path = xprintf("%s/" CNI_SOCKET_NAME, daemon->options->state_dir);

	return listener_open(&daemon->cni_server->listener, path,
			     daemon->cni_server->responder.service, err);
}

int cni_server_open(struct daemon *daemon, struct error *err)
{
	daemon->cni_server = xcalloc(1, sizeof(*daemon->cni_server));
	responder_init(&daemon->cni_server->responder, &daemon->loop, &protocol, daemon);
	return listen_anew(daemon, err);
}

void cni_server_poll(struct daemon *daemon)
{
	struct cni_server *server = daemon->cni_server;

	if (!server || listener_in_place(&server->listener))
		return;
	server->closed = (struct error){ 0 };
	if (listen_anew(daemon, &server->closed) < 0) {
		trouble_report(&server->trouble, LEVEL_ERROR, "%s", server->closed.text);
		return;
	}
	server->trouble = (struct trouble){ 0 };
	log_warning("%s had been removed, and has been made again", server->listener.path);
}

const struct error *cni_server_error(const struct daemon *daemon)
{
	const struct cni_server *server = daemon->cni_server;

	return server && server->closed.code ? &server->closed : NULL;
}

void cni_server_close(struct daemon *daemon)
{
	if (daemon->cni_server)
		listener_close(&daemon->cni_server->listener);
}
