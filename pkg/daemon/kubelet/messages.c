#include "pkg/daemon/kubelet/messages.h"

#include <errno.h>

#include "pkg/base/file.h"
#include "pkg/base/log.h"
#include "pkg/daemon/model/pools/prefer.h"

void *message_new(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
	void *message = arena_alloc(arena, 1, type->sizeof_message);

	protobuf_c_message_init(type, message);
	return message;
}

/* Adds an empty message to a repeated field, and returns it. */
#define add_message(arena, parent, field, type)                                                    \
	(*arena_push(arena, (parent)->field, (parent)->n_##field) =                                \
		 message_new(arena, &v1beta1__##type##__descriptor))

void message_device_list(const struct pool *pool, struct text *out)
{
	scoped(arena) struct arena arena = { 0 };
	V1beta1__ListAndWatchResponse list = V1BETA1__LIST_AND_WATCH_RESPONSE__INIT;

	for (size_t i = 0; i < pool->unit_count; i++) {
		const struct unit *unit = &pool->units[i];

		if (unit->api != POOL_API_DEVICE_PLUGIN)
			continue;

		V1beta1__Device *device = add_message(&arena, &list, devices, device);

		device->id = (char *)unit->id;
		device->health = unit->fault == FAULT_NONE ? "Healthy" : "Unhealthy";
		if (unit->numa_node < 0)
			continue;
		device->topology = message_new(&arena, &v1beta1__topology_info__descriptor);
		add_message(&arena, device->topology, nodes, numanode)->id = unit->numa_node;
	}

	void *packed = arena_alloc(&arena, protobuf_c_message_get_packed_size(&list.base), 1);

	text_add(out, packed, protobuf_c_message_pack(&list.base, packed));
}

V1beta1__DevicePluginOptions message_options(const struct pool *pool)
{
	V1beta1__DevicePluginOptions options = V1BETA1__DEVICE_PLUGIN_OPTIONS__INIT;

	options.pre_start_required = pool->config->traits->run_rdma;
	options.get_preferred_allocation_available = pool_has_preference(pool);
	return options;
}

static void set_pair(V1beta1__Pair *out, const char *key, const char *value)
{
	out->key = (char *)key;
	out->value = (char *)value;
}

V1beta1__ContainerAllocateResponse *message_edits(const struct container_edits *edits)
{
	struct arena *arena = edits->arena;
	V1beta1__ContainerAllocateResponse *out =
		message_new(arena, &v1beta1__container_allocate_response__descriptor);

	for_each(variable, edits->variables, edits->variable_count)
		set_pair(add_message(arena, out, envs, pair), variable->key, variable->value);
	for_each(edit, edits->mounts, edits->mount_count) {
		V1beta1__Mount *mount = add_message(arena, out, mounts, mount);

		mount->container_path = (char *)edit->container_path;
		mount->host_path = (char *)edit->host_path;
		mount->read_only = true;
	}
	for_each(edit, edits->nodes, edits->node_count) {
		V1beta1__DeviceSpec *node = add_message(arena, out, devices, device_spec);

		node->host_path = (char *)edit->host_path;
		node->container_path = (char *)edit->container_path;
		node->permissions = (char *)edit->permissions;
	}
	if (edits->cdi_annotation)
		set_pair(add_message(arena, out, annotations, pair), edits->cdi_annotation,
			 strings_join(arena, &edits->cdi_names, ","));
	if (edits->cdi_annotation_only)
		return out;
	for_each(name, edits->cdi_names.items, edits->cdi_names.count)
		add_message(arena, out, cdi_devices, cdidevice)->name = (char *)*name;
	return out;
}

V1beta1__ContainerPreferredAllocationResponse *
message_preference(const struct pool *pool,
		   const V1beta1__ContainerPreferredAllocationRequest *request, struct arena *arena)
{
	V1beta1__ContainerPreferredAllocationResponse *out =
		message_new(arena, &v1beta1__container_preferred_allocation_response__descriptor);
	const struct strings available =
		message_strings(request->available_device_ids, request->n_available_device_ids);
	const struct strings required = message_strings(request->must_include_device_ids,
							request->n_must_include_device_ids);
	size_t size = request->allocation_size > 0 ? (size_t)request->allocation_size : 0;
	const struct strings chosen = pool_prefer(pool, &available, &required, size, arena);

	out->device_ids = (char **)chosen.items;
	out->n_device_ids = chosen.count;
	return out;
}

int message_undecodable(struct error *err)
{
	return error_set(err, -EINVAL, "the request cannot be decoded");
}

void message_refuse(const char *resource, struct rpc_call *call, const struct error *err)
{
	log_warning("%s: %s failed: %s", resource, path_base(rpc_method(call)), err->text);
	rpc_fail(call, err);
}
