/* A ResourceClaim that is accepted has only names that are safe to use. */
#include <assert.h>
#include <string.h>

#include "pkg/daemon/model/pools/resource_claim.h"
#include "pkg/kernel/netlink/link.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(json) json_t *root = json_loadb((const char *)data, size, 0, NULL);
	const json_t *metadata = json_object_get(root, "metadata");
	const struct claim_owner names = { .uid = json_text_at(metadata, "uid"),
					   .namespace = json_text_at(metadata, "namespace"),
					   .name = json_text_at(metadata, "name") };
	scoped(arena) struct arena arena = { 0 };
	struct resource_claim claim;
	struct error err;

	if (resource_claim_check_names(&names, &err) < 0)
		return 0;

	scoped(mem) char *path = resource_claim_path(&names);

	assert(!strstr(path, "/..") && !strpbrk(path, "?#% ") && !strpbrk(names.uid, "/."));
	if (resource_claim_read(root, names.uid, &arena, &claim, &err) < 0)
		return 0;
	assert(claim.device_count && claim.device_count <= CLAIM_MAX_DEVICES);
	assert(!claim.pod_count || resource_claim_is_in_use(root, names.uid));
	for_each(device, claim.devices, claim.device_count) {
		assert(!device->interface_name || link_name_is_valid(device->interface_name));
		assert(*resource_claim_main_request(device->request, &arena));
	}
	return 0;
}
