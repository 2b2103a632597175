#include "pkg/common/kubelet_claims.h"

#include <errno.h>
#include <string.h>

#define POOLS_KEY "claimPools"
#define STATE_KEY "claimState"

enum { STATE_MAX_BYTES = 16 * 1024 * 1024 };

void kubelet_claims_publish(json_t *networks, const char *kubelet_root, const char *dra_pool)
{
	scoped(mem) char *path = xprintf("%s/dra_manager_state", kubelet_root);

	if (!json_object_get(networks, POOLS_KEY))
		json_object_set_new(networks, POOLS_KEY, must(json_array()));
	json_array_append_new(json_object_get(networks, POOLS_KEY), json_text(dra_pool));
	json_put_text(networks, STATE_KEY, path);
}

static bool has_device_of(const json_t *claim, const struct strings *pools)
{
	const json_t *driver = json_object_get(json_object_get(claim, "DriverState"), DRA_DRIVER);
	const json_t *device = NULL;
	size_t i = 0;

	json_array_foreach(json_object_get(driver, "Devices"), i, device) {
		if (strings_have(pools, str_or(json_text_at(device, "PoolName"), "")))
			return true;
	}
	return false;
}

int kubelet_claims_need_network(const json_t *networks, const char *pod_uid, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const struct strings pools = json_texts_at(networks, POOLS_KEY, &arena);
	const char *path = json_text_at(networks, STATE_KEY);
	scoped(text) struct text content = { 0 };
	const json_t *claim = NULL;
	size_t i = 0;

	if (!pools.count || !path)
		return 0;
	if (!pod_uid)
		return error_set(err, -EINVAL, "the runtime has not given the pod's UID");
	if (file_read(AT_FDCWD, path, STATE_MAX_BYTES, &content, err) < 0)
		return err->code;
	/* Most pods have no claim, and need not wait for the file to be parsed. */
	if (strstr(text_str(&content), "ClaimInfoStateList") && !strstr(content.bytes, pod_uid))
		return 0;

	scoped(json) json_t *outer = json_loads(text_str(&content), 0, NULL);
	scoped(json) json_t *data = json_loads(str_or(json_text_at(outer, "Data"), ""), 0, NULL);
	const json_t *claims = json_object_get(data, "ClaimInfoStateList");

	if (!json_is_array(claims))
		return error_set(err, -EINVAL, "%s has an unknown format", path);
	json_array_foreach(claims, i, claim) {
		if (json_object_get(json_object_get(claim, "PodUIDs"), pod_uid) &&
		    has_device_of(claim, &pools))
			return 1;
	}
	return 0;
}
