/* Our model as the device plugin protocol's messages. */
#pragma once

#include "deviceplugin.pb-c.h"
#include "pkg/daemon/container/edits.h"
#include "pkg/daemon/kubelet/rpc/rpc.h"
#include "pkg/daemon/model/pools/pools.h"

/* An empty message of any type, in the arena. */
void *message_new(struct arena *arena, const ProtobufCMessageDescriptor *type);

/* Appends the packed ListAndWatchResponse. */
void message_device_list(const struct pool *pool, struct text *out);

V1beta1__DevicePluginOptions message_options(const struct pool *pool);

/* The result lives in the edits' arena. */
V1beta1__ContainerAllocateResponse *message_edits(const struct container_edits *edits);

/* The result lives in the arena, and borrows from the pool and the request. */
V1beta1__ContainerPreferredAllocationResponse *
message_preference(const struct pool *pool,
		   const V1beta1__ContainerPreferredAllocationRequest *request,
		   struct arena *arena);

int message_undecodable(struct error *err);

/* Fails the call, and logs why. */
void message_refuse(const char *resource, struct rpc_call *call, const struct error *err);

static inline struct strings message_strings(char **items, size_t count)
{
	return (struct strings){ (const char **)items, count };
}
