#include "pkg/common/cni_socket/answer.h"

#include <errno.h>

#include "pkg/common/cni_code.h"

void answer_put_device(json_t *out, const struct unit_device *device)
{
	json_put_text(out, "id", device->id);
	json_put_text(out, "pciAddress", device->pci_address);
	json_put_text(out, "pf", device->pf);
	json_put_text(out, "rail", device->rail);
	if (device->has_plane)
		json_put_int(out, "plane", device->plane);
	json_put_text(out, "netdev", device->netdev);
	json_put_text(out, "rdmaDevice", device->rdma_device);
	json_put_int(out, "port", device->port);
	json_put_text(out, "linkType", device->link_type);
	json_put_text(out, "bridge", device->bridge);
	json_put_text(out, "interfaceType", device->interface_type);
}

json_t *answer_refusal(const struct error *err)
{
	return must(json_pack("{s:i, s:{s:i, s:o}}", "version", CNI_SOCKET_VERSION, "error", "code",
			      err->code == -EAGAIN ? CNI_TRY_AGAIN : CNI_BAD_CONFIG, "message",
			      json_text(err->text)));
}

static const char *text_at(const json_t *object, const char *key)
{
	return str_or(json_text_at(object, key), NULL);
}

static int decode_unit(const json_t *object, struct arena *arena, struct resolved_unit *unit,
		       struct error *err)
{
	const json_t *item = NULL;
	size_t i = 0;

	unit->resource_name = text_at(object, "resourceName");
	unit->device_id = text_at(object, "deviceID");
	unit->interface_name = text_at(object, "interfaceName");
	unit->shared = str_eq(text_at(object, "mode"), "shared");
	unit->network = json_object_get(object, "network");
	json_array_foreach(json_object_get(object, "devices"), i, item) {
		if (!text_at(item, "id"))
			return error_set(err, -EPROTO, "the daemon named a device without an ID");
		*arena_push(arena, unit->devices, unit->device_count) = (struct unit_device){
			.id = text_at(item, "id"),
			.pci_address = text_at(item, "pciAddress"),
			.pf = text_at(item, "pf"),
			.rail = text_at(item, "rail"),
			.has_plane = json_int_at(item, "plane", -1) >= 0,
			.plane = (int)json_int_at(item, "plane", 0),
			.netdev = text_at(item, "netdev"),
			.rdma_device = text_at(item, "rdmaDevice"),
			.port = (int)json_int_at(item, "port", 0),
			.link_type = text_at(item, "linkType"),
			.bridge = text_at(item, "bridge"),
			.interface_type = text_at(item, "interfaceType"),
		};
	}
	if (!unit->resource_name)
		return error_set(err, -EPROTO, "the daemon named a unit without its resource");
	return 0;
}

int answer_decode(const char *bytes, size_t len, struct arena *arena, struct answer *out,
		  struct error *err)
{
	scoped(answer) struct answer answer = { .root = json_loadb(bytes, len, 0, NULL) };
	const json_t *refusal = json_object_get(answer.root, "error");
	const json_t *item = NULL;
	size_t i = 0;

	if (json_int_at(answer.root, "version", 0) != CNI_SOCKET_VERSION)
		return error_set(err, -EPROTO, "the daemon's answer is not of version %d",
				 CNI_SOCKET_VERSION);
	if (refusal)
		return error_set(
			err, json_int_at(refusal, "code", 0) == CNI_TRY_AGAIN ? -EAGAIN : -EACCES,
			"%s", str_or(text_at(refusal, "message"), "the daemon refused"));
	answer.verified = json_flag_at(answer.root, "verified");
	answer.node_rails = json_object_get(answer.root, "rails");
	json_array_foreach(json_object_get(answer.root, "attachments"), i, item) {
		answer.has_claims |= text_at(item, "claim") != NULL;
		if (decode_unit(item, arena, arena_push(arena, answer.units, answer.unit_count),
				err))
			return err->code;
	}
	*out = answer;
	answer.root = NULL;
	return 0;
}

void drop_answer(struct answer *answer)
{
	json_decref(answer->root);
	*answer = (struct answer){ 0 };
}

bool json_list_has(const json_t *list, const char *text)
{
	const json_t *item = NULL;
	size_t i = 0;

	json_array_foreach(list, i, item) {
		if (text && str_eq(json_string_value(item), text))
			return true;
	}
	return false;
}
