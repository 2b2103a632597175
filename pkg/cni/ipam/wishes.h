/* The addresses that a pod asks for. Its author chose them, so nothing about them is trusted. */
#pragma once

#include "pkg/cni/netconf/request.h"
#include "pkg/common/journal/leases.h"

/* From runtimeConfig.ips, args.cni.ips and IP= in CNI_ARGS, with or without a prefix. */
int wishes_read(const struct request *request, struct arena *arena, struct ips *out,
		struct error *err);
