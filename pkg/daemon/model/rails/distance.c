#include "pkg/daemon/model/rails/distance.h"

#include "pkg/daemon/model/rails/topology.h"

enum { NUMA_DISTANCES = 256 };

struct relation {
	enum distance distance;
	int shared_bridges;
	int numa_distance; /* between two different nodes; 0 if unknown */
};

const char *distance_name(enum distance distance)
{
	static const char *const names[] = { "PIX", "PXB", "PHB", "NODE", "SYS" };

	return names[distance];
}

/* Two unknown nodes do not make two devices close. */
static struct relation by_numa_node(int a, int b)
{
	return (struct relation){ .distance = a >= 0 && a == b ? DISTANCE_NODE : DISTANCE_SYS };
}

/* A switch is one element of the file, and the file has no host bridges. */
static struct relation by_file(const struct topology_node *gpu, const struct topology_node *nic)
{
	const struct topology_node *a = gpu->parent, *b = nic->parent;

	while (a && b && a != b) {
		if (a->depth >= b->depth)
			a = a->parent;
		else
			b = b->parent;
	}
	if (!a || !b)
		return by_numa_node(gpu->numa_node, nic->numa_node);
	return (struct relation){ .distance =
					  gpu->parent == nic->parent ? DISTANCE_PIX : DISTANCE_PXB,
				  .shared_bridges = a->depth + 1 };
}

size_t shared_path_len(const char *a, const char *b)
{
	size_t shared = 0;

	for (size_t i = 0; a[i] && a[i] == b[i]; i++) {
		if (a[i] == '/')
			shared = i;
	}
	return shared;
}

static int count_components(const char *path, size_t len)
{
	int slashes = 0;

	for (size_t i = 0; i < len; i++)
		slashes += path[i] == '/';
	return slashes;
}

/* The last "/pci0000:15" in the first len bytes, or NULL. Below Intel VMD a path has two. */
static const char *last_host_bridge(const char *path, size_t len)
{
	const char *found = NULL;

	for (const char *at = path; (at = strstr(at, "/pci")) && at < path + len; at++) {
		if (memchr(at, ':', strcspn(at + 1, "/") + 1))
			found = at;
	}
	return found;
}

static struct relation by_numa_distance(const struct gpu *gpu, int node)
{
	struct relation relation = by_numa_node(gpu->numa_node, node);

	for_each(to, gpu->numa_distances, gpu->numa_distance_count) {
		if (to->node == node && node != gpu->numa_node)
			relation.numa_distance = to->distance;
	}
	return relation;
}

static struct relation by_sysfs(const struct gpu *gpu, const char *path, int numa_node)
{
	const char *gpu_path = str_or(gpu->path, ""), *nic_path = str_or(path, "");
	size_t shared = shared_path_len(gpu_path, nic_path);
	const char *host_bridge = last_host_bridge(gpu_path, shared);

	/* A guest can have devices of several NUMA nodes on one bus. */
	if (!host_bridge || (gpu->numa_node >= 0 && numa_node >= 0 && gpu->numa_node != numa_node))
		return by_numa_distance(gpu, numa_node);

	int bridges = count_components(host_bridge, (size_t)(gpu_path + shared - host_bridge)) - 1;

	if (bridges == 0)
		return (struct relation){ .distance = DISTANCE_PHB };

	/* Below one switch, only a downstream port stands above each device. */
	bool one_switch = count_components(gpu_path + shared, strlen(gpu_path + shared)) <= 2 &&
			  count_components(nic_path + shared, strlen(nic_path + shared)) <= 2;

	return (struct relation){ .distance = one_switch ? DISTANCE_PIX : DISTANCE_PXB,
				  .shared_bridges = bridges };
}

static struct relation by_tree(const struct topology *topology, const struct gpu *gpu,
			       const struct function *function)
{
	const struct function *nic = function->pf ? function->pf : function;
	const struct topology_node *gpu_node = topology_find(topology, gpu->pci_address);
	const struct topology_node *nic_node = topology_find(topology, nic->pci_address);

	return gpu_node && nic_node ? by_file(gpu_node, nic_node)
				    : by_sysfs(gpu, nic->path, nic->numa_node);
}

const struct dma_function *gpu_data_direct(const struct gpu *gpu, const struct function *function)
{
	const struct dma_function *dma = (function->pf ? function->pf : function)->data_direct;

	return dma && by_sysfs(gpu, dma->path, -1).shared_bridges ? dma : NULL;
}

static struct relation relate(const struct topology *topology, const struct gpu *gpu,
			      const struct function *function)
{
	const struct dma_function *dma = gpu_data_direct(gpu, function);

	return dma ? by_sysfs(gpu, dma->path, -1) : by_tree(topology, gpu, function);
}

enum distance gpu_distance(const struct topology *topology, const struct gpu *gpu,
			   const struct function *function)
{
	return relate(topology, gpu, function).distance;
}

static int rank(struct relation relation)
{
	if (relation.shared_bridges)
		return TREE_NEARNESS_SWITCH + relation.shared_bridges - 1;
	return DISTANCE_SYS - (int)relation.distance;
}

int gpu_tree_nearness(const struct topology *topology, const struct gpu *gpu,
		      const struct function *function)
{
	return rank(by_tree(topology, gpu, function));
}

int gpu_nearness(const struct topology *topology, const struct gpu *gpu,
		 const struct function *function)
{
	struct relation relation = relate(topology, gpu, function);

	return rank(relation) * NUMA_DISTANCES +
	       (relation.numa_distance ? NUMA_DISTANCES - relation.numa_distance : 0);
}
