/* What a ResourceClaim asks of our driver. Tenants write claims, so nothing in one is trusted. */
#pragma once

#include "pkg/base/json.h"
#include "pkg/daemon/model/allocations/allocations.h"

/* Kubernetes gives a claim 32 devices at most. */
enum { CLAIM_MAX_DEVICES = 256 };

/* A device that the scheduler chose, with the parameters of its request. */
struct claimed_device {
	const char *request; /* "nics" or "nics/first-choice" */
	const char *pool;    /* these two as in ResourceSlices */
	const char *device;
	bool admin_access;          /* it only watches a device that others may hold */
	const char *interface_name; /* or NULL */
	bool strict;
};

struct claim_pod {
	const char *name;
	const char *uid;
};

struct resource_claim {
	struct claimed_device *devices; /* ours only */
	size_t device_count;
	struct claim_pod *pods; /* those that it is reserved for */
	size_t pod_count;
};

/* Fails unless the three names are fit for a URL and for a file's name. */
int resource_claim_check_names(const struct claim_owner *names, struct error *err);

/* The claim's path at the API server. The names must have been checked. The caller frees it. */
char *resource_claim_path(const struct claim_owner *names);

/* Whether the object is the claim with that UID, has devices of ours, and some pod may use it. */
bool resource_claim_is_in_use(const json_t *object, const char *uid);

/* *out lives in the arena, and borrows from the object. */
int resource_claim_read(const json_t *object, const char *uid, struct arena *arena,
			struct resource_claim *out, struct error *err);

/* What a container calls the request: "nics" for "nics/first-choice". In the arena. */
const char *resource_claim_main_request(const char *request, struct arena *arena);
