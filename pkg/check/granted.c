#include "pkg/check/granted.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

#include "pkg/base/pci.h"

#define NODE_DIR "/dev/infiniband"

enum { MAX_FILE_BYTES = 1024 * 1024 };

static int parse_device(const json_t *entry, struct arena *arena, struct granted_device *out,
			struct error *err)
{
	long long port = json_int_at(entry, "port", 0);
	long long traffic_class = json_int_at(entry, "trafficClass", 0);
	long long plane = json_int_at(entry, "plane", 0);

	*out = (struct granted_device){
		.name = arena_strdup(arena, json_text_at(entry, "rdmaDevice")),
		.port = (int)port,
		.node = arena_strdup(arena, json_text_at(entry, "uverbs")),
		.rail = arena_strdup(arena, json_text_at(entry, "rail")),
		.has_plane = json_object_get(entry, "plane"),
		.plane = (int)plane,
		.netdev = arena_strdup(arena, json_text_at(entry, "netdev")),
		.pci_address = arena_strdup(arena, json_text_at(entry, "pciAddress")),
		.gpu = arena_strdup(arena, json_text_at(entry, "gpu")),
		.misaligned = json_is_false(json_object_get(entry, "aligned")),
		.note = arena_strdup(arena, json_text_at(entry, "note")),
		.storage = str_eq(json_text_at(entry, "purpose"), "storage"),
		.unattached = json_is_false(json_object_get(entry, "attached")),
		.traffic_class = (int)traffic_class,
	};
	if (!out->name && out->node)
		out->name = granted_node_owner(out->node, arena);
	out->name = str_or(out->name, out->pci_address);
	if (!out->name)
		return error_set(err, -EINVAL, "expected \"rdmaDevice\" or \"pciAddress\"");
	if (port < 1 || port > UINT8_MAX)
		return error_set(err, -EINVAL, "\"port\" %lld is not from 1 to 255", port);
	if (plane < 0 || plane > UINT8_MAX)
		return error_set(err, -EINVAL, "\"plane\" %lld is not from 0 to 255", plane);
	if (traffic_class < 0 || traffic_class > UINT8_MAX)
		return error_set(err, -EINVAL, "\"trafficClass\" %lld is not from 0 to 255",
				 traffic_class);
	return 0;
}

int granted_parse(const json_t *document, struct arena *arena, struct granted *out,
		  struct error *err)
{
	const json_t *devices = json_object_get(document, "devices");
	long long version = json_int_at(document, "version", 0);

	if (version != 1)
		return error_set(err, -EINVAL, "\"version\" is %lld, and this program reads 1",
				 version);
	if (!json_is_array(devices))
		return error_set(err, -EINVAL, "expected a list under \"devices\"");
	out->count = json_array_size(devices);
	out->items = arena_alloc(arena, out->count, sizeof(*out->items));
	for (size_t i = 0; i < out->count; i++) {
		if (parse_device(json_array_get(devices, i), arena, &out->items[i], err) < 0)
			return error_wrap(err, "devices[%zu]", i);
	}
	return 0;
}

const char *granted_node_owner(const char *node, struct arena *arena)
{
	char *path = arena_printf(arena, "/sys/class/infiniband_verbs/%s/ibdev", path_base(node));
	char name[80];

	return file_read_value(AT_FDCWD, path, name, sizeof(name)) < 0 ? NULL
								       : arena_strdup(arena, name);
}

/* Gives 1 for an active port, 0 for another, and a negative errno if there is none. */
static int port_activity(const char *device, int port)
{
	scoped(mem) char *path = xprintf("/sys/class/infiniband/%s/ports/%d/state", device, port);
	char state[32];
	int rc = file_read_value(AT_FDCWD, path, state, sizeof(state));

	return rc < 0 ? rc : str_after(state, "4:") != NULL;
}

/* Nothing says which port was meant. */
static int first_active_port(const char *device)
{
	int port = 1, activity;

	while ((activity = port_activity(device, port)) == 0)
		port++;
	return activity > 0 ? port : 1;
}

/* A device's other ports follow its rail's port in the list, and often have no cable. */
static void drop_idle_ports(struct granted *granted)
{
	size_t kept = 0;

	for (size_t i = 0; i < granted->count; i++) {
		const struct granted_device *device = &granted->items[i];

		if (!kept || !str_eq(granted->items[kept - 1].name, device->name) ||
		    port_activity(device->name, device->port) > 0)
			granted->items[kept++] = *device;
	}
	granted->count = kept;
}

static const char *pci_address_of(const char *device, struct arena *arena)
{
	char *link = arena_printf(arena, "/sys/class/infiniband/%s/device", device);
	scoped(mem) char *path = realpath(link, NULL);
	char address[PCI_ADDRESS_SIZE];

	return path && pci_address_parse(path_base(path), address) ? arena_strdup(arena, address)
								   : NULL;
}

/* Node numbers follow the order of probing, which need not be the same on two nodes. */
static int compare_devices(const void *left, const void *right)
{
	const struct granted_device *a = left, *b = right;
	int order = a->pci_address && b->pci_address
			    ? pci_address_compare(a->pci_address, b->pci_address)
			    : !a->pci_address - !b->pci_address;

	return order ? order : str_compare_natural(a->name, b->name);
}

static void scan_nodes(struct arena *arena, struct granted *out)
{
	struct strings names;

	dir_list(AT_FDCWD, NODE_DIR, arena, &names);
	for (size_t i = 0; i < names.count; i++) {
		if (!str_after(names.items[i], "uverbs"))
			continue;

		const char *name =
			str_or(granted_node_owner(names.items[i], arena), names.items[i]);

		*arena_push(arena, out->items, out->count) = (struct granted_device){
			.name = name,
			.port = first_active_port(name),
			.node = arena_printf(arena, NODE_DIR "/%s", names.items[i]),
			.pci_address = pci_address_of(name, arena),
		};
	}
	if (out->count)
		qsort(out->items, out->count, sizeof(*out->items), compare_devices);
}

int granted_read(struct arena *arena, struct granted *out, struct error *err)
{
	scoped(json) json_t *document = NULL;
	int rc = json_file_read(GRANTED_FILE, MAX_FILE_BYTES, &document, err);

	*out = (struct granted){ .source = rc == -ENOENT ? NODE_DIR : GRANTED_FILE };
	if (rc == -ENOENT) {
		scan_nodes(arena, out);
		return 0;
	}
	if (rc < 0)
		return rc;
	if (granted_parse(document, arena, out, err) < 0)
		return error_wrap(err, GRANTED_FILE);
	drop_idle_ports(out);
	return 0;
}

int granted_select(struct granted *granted, const char *names, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings wanted = { 0 }, present = { 0 };
	char *rest = arena_strdup(&arena, names);
	size_t kept = 0;

	for (size_t i = 0; i < granted->count; i++)
		strings_add(&arena, &present, granted->items[i].name);
	for (char *name; (name = strsep(&rest, ","));) {
		if (!strings_have(&present, name))
			return error_set(err, -ENODEV, "--device: \"%s\" is not in %s", name,
					 granted->source);
		strings_add(&arena, &wanted, name);
	}
	for (size_t i = 0; i < granted->count; i++) {
		if (strings_have(&wanted, granted->items[i].name))
			granted->items[kept++] = granted->items[i];
	}
	granted->count = kept;
	return 0;
}
