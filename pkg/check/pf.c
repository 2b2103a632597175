#include "pkg/check/pf.h"

#include "pkg/common/faults_file.h"

enum { MAX_FILE_BYTES = 1024 * 1024 };

/* A PF, and a subfunction, has the PF's address itself. */
static const char *pf_address(const char *function, struct arena *arena)
{
	const char *link = arena_printf(arena, "/sys/bus/pci/devices/%s/physfn", function);
	scoped(mem) char *path = realpath(link, NULL);

	return path ? arena_strdup(arena, path_base(path)) : function;
}

const char *pf_fault(const struct granted_device *device, struct arena *arena)
{
	scoped(json) json_t *root = NULL;
	struct error ignored;
	json_t *fault = NULL;
	size_t i = 0;

	if (!device->pci_address ||
	    json_file_read("/run/rdma/" FAULTS_FILE_NAME, MAX_FILE_BYTES, &root, &ignored) < 0 ||
	    json_int_at(root, "version", 0) != FAULTS_FILE_VERSION)
		return NULL;

	const char *pf = pf_address(device->pci_address, arena);

	json_array_foreach(json_object_get(root, "faults"), i, fault) {
		if (str_eq(json_text_at(fault, "pf"), pf) &&
		    json_int_at(fault, "port", device->port) == device->port)
			return arena_printf(
				arena, "its PF %s %s", pf,
				str_or(json_text_at(fault, "message"), "does not work"));
	}
	return NULL;
}
