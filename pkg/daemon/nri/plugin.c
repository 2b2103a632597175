/*
 * A runtime fails a container if a plugin answers with an error, and carries on without a plugin
 * that hangs up. So a call that cannot be understood ends the connection, and is never refused.
 */
#include "pkg/daemon/nri/plugin.h"

#include <errno.h>

#include "nri.pb-c.h"

#define SERVICES "nri.pkg.api.v1alpha1."
#define MEMLOCK "RLIMIT_MEMLOCK"

/* Plugins are asked in this order. The last sees whether another has claimed the limit. */
#define PLUGIN_INDEX "99"
#define PLUGIN_NAME "rdma-device-plugin"

enum { REGISTRATION_STREAM = 1, CREATE_CONTAINER_EVENT = 1 << 3, CODE_UNIMPLEMENTED = 12 };

static void drop_unpacked(void *variable)
{
	protobuf_c_message_free_unpacked(*(ProtobufCMessage **)variable, NULL);
}

/* The caller frees the data. */
static ProtobufCBinaryData pack(const ProtobufCMessage *message)
{
	uint8_t *data = xcalloc(1, protobuf_c_message_get_packed_size(message) + 1);

	return (ProtobufCBinaryData){ .len = protobuf_c_message_pack(message, data), .data = data };
}

static void send_frame(struct nri_plugin *plugin, struct nri_frame frame,
		       const ProtobufCMessage *body)
{
	const ProtobufCBinaryData packed = pack(body);

	frame.body = packed.data;
	frame.len = packed.len;
	nri_frame_write(&frame, &plugin->out);
	free(packed.data);
}

/* payload is NULL for an empty one. */
static void send_reply(struct nri_plugin *plugin, uint32_t stream, int code,
		       const ProtobufCMessage *payload)
{
	const struct nri_frame frame = { .channel = NRI_CHANNEL_PLUGIN,
					 .stream = stream,
					 .type = NRI_FRAME_REPLY };
	Nri__Outcome outcome = NRI__OUTCOME__INIT;
	Nri__Reply reply = NRI__REPLY__INIT;

	outcome.code = code;
	reply.outcome = &outcome;
	if (payload)
		reply.payload = pack(payload);
	send_frame(plugin, frame, &reply.base);
	free(reply.payload.data);
}

void nri_plugin_register(struct nri_plugin *plugin)
{
	const struct nri_frame frame = { .channel = NRI_CHANNEL_RUNTIME,
					 .stream = REGISTRATION_STREAM,
					 .type = NRI_FRAME_CALL };
	Nri__Registration registration = NRI__REGISTRATION__INIT;
	Nri__Call call = NRI__CALL__INIT;

	registration.name = PLUGIN_NAME;
	registration.index = PLUGIN_INDEX;
	call.service = SERVICES "Runtime";
	call.method = "RegisterPlugin";
	call.payload = pack(&registration.base);
	send_frame(plugin, frame, &call.base);
	free(call.payload.data);
}

static int undecodable(const char *what, struct error *err)
{
	return error_set(err, -EPROTO, "the runtime's %s cannot be decoded", what);
}

static int check_registration(const struct nri_frame *frame, struct error *err)
{
	scoped(unpacked) Nri__Reply *reply = nri__reply__unpack(NULL, frame->len, frame->body);

	if (!reply)
		return undecodable("answer to RegisterPlugin", err);
	if (reply->outcome && reply->outcome->code)
		return error_set(err, -EPERM, "the runtime refused the plugin: %.200s",
				 reply->outcome->text);
	return 0;
}

static void subscribe(struct nri_plugin *plugin, uint32_t stream)
{
	Nri__Subscription subscription = NRI__SUBSCRIPTION__INIT;

	subscription.events = CREATE_CONTAINER_EVENT;
	send_reply(plugin, stream, 0, &subscription.base);
}

static int synchronize(struct nri_plugin *plugin, uint32_t stream, ProtobufCBinaryData payload,
		       struct error *err)
{
	scoped(unpacked) Nri__SyncCall *call =
		nri__sync_call__unpack(NULL, payload.len, payload.data);
	Nri__SyncReply reply = NRI__SYNC_REPLY__INIT;

	if (!call)
		return undecodable("Synchronize", err);
	reply.more = call->more;
	plugin->synchronized = !call->more;
	send_reply(plugin, stream, 0, &reply.base);
	return 0;
}

static bool decide(const struct nri_plugin *plugin, const Nri__CreateCall *call,
		   struct nri_limit *out)
{
	struct nri_container container = {
		.pod_namespace = call->pod->pod_namespace,
		.pod_name = call->pod->name,
		.pod_uid = call->pod->uid,
		.name = call->container->name,
	};
	struct nri_limit present;

	for (size_t i = 0; i < call->container->n_rlimits; i++) {
		const Nri__Rlimit *rlimit = call->container->rlimits[i];

		if (str_eq(rlimit->type, MEMLOCK)) {
			present = (struct nri_limit){ .soft = rlimit->soft, .hard = rlimit->hard };
			container.memlock = &present;
		}
	}
	return plugin->decide(plugin->context, &container, out) && !container.memlock;
}

static int create_container(struct nri_plugin *plugin, uint32_t stream, ProtobufCBinaryData payload,
			    struct error *err)
{
	scoped(unpacked) Nri__CreateCall *call =
		nri__create_call__unpack(NULL, payload.len, payload.data);
	Nri__Rlimit rlimit = NRI__RLIMIT__INIT, *rlimits[] = { &rlimit };
	Nri__Adjustment adjustment = NRI__ADJUSTMENT__INIT;
	Nri__CreateReply reply = NRI__CREATE_REPLY__INIT;
	struct nri_limit limit = { 0 };

	if (!call)
		return undecodable("CreateContainer", err);
	if (call->pod && call->container && decide(plugin, call, &limit)) {
		rlimit.type = MEMLOCK;
		rlimit.soft = limit.soft;
		rlimit.hard = limit.hard;
		adjustment.rlimits = rlimits;
		adjustment.n_rlimits = ARRAY_SIZE(rlimits);
		reply.adjustment = &adjustment;
	}
	send_reply(plugin, stream, 0, &reply.base);
	return 0;
}

static int answer(struct nri_plugin *plugin, const struct nri_frame *frame, struct error *err)
{
	scoped(unpacked) Nri__Call *call = nri__call__unpack(NULL, frame->len, frame->body);

	if (!call)
		return undecodable("call", err);

	const char *method = str_eq(call->service, SERVICES "Plugin") ? call->method : "";

	if (str_eq(method, "CreateContainer"))
		return create_container(plugin, frame->stream, call->payload, err);
	if (str_eq(method, "Synchronize"))
		return synchronize(plugin, frame->stream, call->payload, err);
	if (str_eq(method, "Configure"))
		subscribe(plugin, frame->stream);
	else if (str_eq(method, "Shutdown") || str_eq(method, "StateChange"))
		send_reply(plugin, frame->stream, 0, NULL);
	else /* A later runtime probes for methods, and this is how it learns of their absence. */
		send_reply(plugin, frame->stream, CODE_UNIMPLEMENTED, NULL);
	return 0;
}

static int on_frame(void *plugin, const struct nri_frame *frame, struct error *err)
{
	if (frame->channel == NRI_CHANNEL_PLUGIN && frame->type == NRI_FRAME_CALL)
		return answer(plugin, frame, err);
	if (frame->channel == NRI_CHANNEL_RUNTIME && frame->type == NRI_FRAME_REPLY)
		return check_registration(frame, err);
	return error_set(err, -EPROTO, "the runtime sent a frame of type %d in channel %d",
			 frame->type, frame->channel);
}

int nri_plugin_feed(struct nri_plugin *plugin, const uint8_t *bytes, size_t len, struct error *err)
{
	return nri_frames_feed(&plugin->frames, bytes, len, on_frame, plugin, err);
}

void drop_nri_plugin(struct nri_plugin *plugin)
{
	drop_nri_frames(&plugin->frames);
	drop_text(&plugin->out);
}
