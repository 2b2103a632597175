/* What a pod has from other plugins and drivers when one of its claims is prepared. */
#pragma once

#include "pkg/base/json.h"
#include "pkg/common/assignments.h"

/* A container names a claim, or one request of it. */
struct request_use {
	const char *container;
	const char *claim;
	const char *request; /* NULL for all of them */
};

struct pod_devices {
	struct arena arena;
	const char *namespace;
	const char *name;
	const char *uid;
	const char *claim; /* the name of the one that is being prepared */

	struct assignment *plugged; /* from device plugins */
	size_t plugged_count;
	struct request_use *uses;
	size_t use_count;
	json_t *results;   /* for each claim that has been read, by name, its allocated devices */
	const char *doubt; /* why the uses may say too much, or NULL */
};

void drop_pod_devices(struct pod_devices *pod);

/* Starts from the ResourceClaim and the kubelet's report, which shows no request. */
void pod_devices_init(struct pod_devices *pod, const json_t *claim,
		      const struct assignments *report);

/* The name of a claim that may have the GPUs and has not been added yet, or NULL. */
const char *pod_devices_next_claim(const struct pod_devices *pod);
void pod_devices_add_claim(struct pod_devices *pod, const char *name, const json_t *claim);

/* Whether a ResourceClaim has several requests, of any drivers. */
bool claim_can_be_split(const json_t *claim);

/* A claim that several containers may have split between them by request, or NULL. */
const char *pod_devices_split_claim(const struct pod_devices *pod);

/* Takes the uses from the Pod, which tells each container's requests. */
void pod_devices_read_spec(struct pod_devices *pod, const json_t *object);

/* Whether the use covers a result's request, which may read "request/subrequest". */
bool use_covers(const struct request_use *use, const char *claim, const char *request);

/* The containers that have that request of the claim being prepared, or with NULL any of it. */
struct strings pod_devices_containers(const struct pod_devices *pod, const char *request,
				      struct arena *arena);
