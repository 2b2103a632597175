#include "pkg/daemon/cluster/attributes.h"

#include <string.h>

#include "pkg/base/hash.h"

enum attribute {
	ATTRIBUTE_RAIL,
	ATTRIBUTE_PLANE_COUNT,
	ATTRIBUTE_LINK_TYPE,
	ATTRIBUTE_RATE,
	ATTRIBUTE_PF,
	ATTRIBUTE_VF_INDEX,
	ATTRIBUTE_VENDOR,
	ATTRIBUTE_MODEL,
	ATTRIBUTE_GPU,
	ATTRIBUTE_PCIE_ROOT,
	ATTRIBUTE_PCI_BUS_ID,
	ATTRIBUTE_NUMA_NODE,
	ATTRIBUTE_PEERS_NUMA_NODE,
	ATTRIBUTE_RESOURCE_NAME,
	ATTRIBUTE_KIND,
	ATTRIBUTE_RAIL_COUNT,
	ATTRIBUTE_MULTUS_RESOURCE_NAME,
	ATTRIBUTE_MULTUS_DEVICE_ID,
	ATTRIBUTE_COUNT,
};

static const char *const names[ATTRIBUTE_COUNT] = {
	[ATTRIBUTE_RAIL] = "rail",
	[ATTRIBUTE_PLANE_COUNT] = "planeCount",
	[ATTRIBUTE_LINK_TYPE] = "linkType",
	[ATTRIBUTE_RATE] = "rateGbps",
	[ATTRIBUTE_PF] = "pf",
	[ATTRIBUTE_VF_INDEX] = "vfIndex",
	[ATTRIBUTE_VENDOR] = "vendor",
	[ATTRIBUTE_MODEL] = "model",
	[ATTRIBUTE_GPU] = "gpu",
	[ATTRIBUTE_PCIE_ROOT] = "resource.kubernetes.io/pcieRoot",
	[ATTRIBUTE_PCI_BUS_ID] = "resource.kubernetes.io/pciBusID",
	[ATTRIBUTE_NUMA_NODE] = "resource.kubernetes.io/numaNode",
	[ATTRIBUTE_PEERS_NUMA_NODE] = "dra.net/numaNode",
	[ATTRIBUTE_RESOURCE_NAME] = "resourceName",
	[ATTRIBUTE_KIND] = "kind",
	[ATTRIBUTE_RAIL_COUNT] = "railCount",
	[ATTRIBUTE_MULTUS_RESOURCE_NAME] = "k8s.cni.cncf.io/resourceName",
	[ATTRIBUTE_MULTUS_DEVICE_ID] = "k8s.cni.cncf.io/deviceID",
};

/* A borrowed text of that length, or without a text that number. Negative for no value. */
struct value {
	const char *text;
	int number;
};

static const struct value no_value = { NULL, -1 };

static struct value text_value(const char *text)
{
	return text ? (struct value){ text, (int)strlen(text) } : no_value;
}

static struct value int_value(int number)
{
	return (struct value){ NULL, number };
}

static bool value_eq(struct value a, struct value b)
{
	return a.number == b.number &&
	       (!a.text || !b.text || memcmp(a.text, b.text, (size_t)a.number) == 0);
}

/* The host bridge. Hyper-V and device trees put theirs deeper, and the standard has no value. */
static struct value pcie_root(const struct function *function)
{
	const char *root = str_after(function->path, "sys/devices/");

	return root && str_after(root, "pci") ? (struct value){ root, (int)strcspn(root, "/") }
					      : no_value;
}

static void describe_rail(const struct member *member, struct value *values)
{
	const struct rail *rail = member->rail;

	values[ATTRIBUTE_RAIL] = text_value(rail->name);
	values[ATTRIBUTE_PLANE_COUNT] = int_value((int)rail->plane_count);
	if (member->plane->rate.mbps)
		values[ATTRIBUTE_RATE] = int_value(member->plane->rate.mbps / 1000);
	if (rail->gpu_count == 1)
		values[ATTRIBUTE_GPU] = text_value(rail->gpus[0]->pci_address);
}

static void describe_member(const struct pool *pool, const struct member *member,
			    struct value *values)
{
	const struct function *function = member ? member->function : NULL;

	for (size_t i = 0; i < ATTRIBUTE_COUNT; i++)
		values[i] = no_value;
	if (!function)
		return;
	if (member->rail)
		describe_rail(member, values);
	if (function->link_type != LINK_UNKNOWN)
		values[ATTRIBUTE_LINK_TYPE] = text_value(link_type_name(function->link_type));
	if (function->pf || function->kind == FUNCTION_PF)
		values[ATTRIBUTE_PF] = text_value(function->pf ? function->pf->id : function->id);
	if (function->kind == FUNCTION_VF)
		values[ATTRIBUTE_VF_INDEX] = int_value(function->index);
	if (function->kind != FUNCTION_SF)
		values[ATTRIBUTE_PCI_BUS_ID] = text_value(function->pci_address);
	if (!pool->config->exclude_topology)
		values[ATTRIBUTE_NUMA_NODE] = int_value(function->numa_node);
	values[ATTRIBUTE_PEERS_NUMA_NODE] = values[ATTRIBUTE_NUMA_NODE];
	values[ATTRIBUTE_VENDOR] = text_value(function->vendor);
	values[ATTRIBUTE_MODEL] = text_value(function->device);
	values[ATTRIBUTE_PCIE_ROOT] = pcie_root(function);
}

/* Keeps what all of them agree on. */
static void describe_members(const struct pool *pool, const struct member *members, size_t count,
			     struct value *values)
{
	describe_member(pool, count ? members : NULL, values);
	for (size_t m = 1; m < count; m++) {
		struct value other[ATTRIBUTE_COUNT];

		describe_member(pool, &members[m], other);
		for (size_t i = 0; i < ATTRIBUTE_COUNT; i++)
			values[i] = value_eq(values[i], other[i]) ? values[i] : no_value;
	}
}

static const char *kind_of(const struct pool *pool, const struct unit *unit)
{
	if (unit->kind != UNIT_FIXED)
		return unit_is_share(unit) ? "share" : "slot";
	if (str_after(unit->id, BUNDLE_ID_PREFIX))
		return "bundle";
	if (pool->config->mode == POOL_HOSTDEV)
		return "pf";
	return strchr(unit->id, ':') ? "vf" : "sf";
}

static int count_rails(const struct unit *unit)
{
	int count = 0;

	for (size_t i = 0; i < unit->member_count; i++)
		count += unit->members[i].rail &&
			 (!i || unit->members[i].rail != unit->members[i - 1].rail);
	return count;
}

struct attributes {
	const struct pool *pool;
	struct value of_pool[ATTRIBUTE_COUNT]; /* what all its members agree on */
};

struct attributes *attributes_new(const struct pool *pool)
{
	struct attributes *attributes = xcalloc(1, sizeof(*attributes));

	attributes->pool = pool;
	describe_members(pool, pool->members, pool->member_count, attributes->of_pool);
	return attributes;
}

static void describe_unit(const struct attributes *attributes, const struct unit *unit,
			  struct value *values)
{
	const struct pool *pool = attributes->pool;

	/* A slot may be bound to any member, and a share has them all. */
	if (unit->kind == UNIT_FIXED || unit->pinned)
		describe_members(pool, unit->members, unit->member_count, values);
	else
		memcpy(values, attributes->of_pool, sizeof(attributes->of_pool));
	if (!unit_binds_late(pool, unit))
		values[ATTRIBUTE_RAIL_COUNT] = int_value(count_rails(unit));
	values[ATTRIBUTE_KIND] = text_value(kind_of(pool, unit));
	values[ATTRIBUTE_RESOURCE_NAME] = text_value(pool->config->resource_name);
	values[ATTRIBUTE_MULTUS_RESOURCE_NAME] = values[ATTRIBUTE_RESOURCE_NAME];
	values[ATTRIBUTE_MULTUS_DEVICE_ID] = text_value(unit->id);
}

json_t *attributes_json(const struct attributes *attributes, const struct unit *unit)
{
	json_t *object = must(json_object());
	struct value values[ATTRIBUTE_COUNT];

	describe_unit(attributes, unit, values);
	for (size_t i = 0; i < ATTRIBUTE_COUNT; i++) {
		const struct value value = values[i];

		if (value.number >= 0)
			json_object_set_new(
				object, names[i],
				value.text ? json_pack("{s:s#}", "string", value.text, value.number)
					   : json_pack("{s:i}", "int", value.number));
	}
	return object;
}

uint64_t attributes_hash(const struct attributes *attributes, const struct unit *unit,
			 uint64_t hash)
{
	struct value values[ATTRIBUTE_COUNT];

	describe_unit(attributes, unit, values);
	/* What follows a text's end is the rest of a path, which does not change either. */
	for (size_t i = 0; i < ATTRIBUTE_COUNT; i++)
		hash = hash_text(hash ^ (uint32_t)values[i].number, values[i].text);
	return hash;
}
