/* The checks "pcie-link", "acs", "iommu" and "gpu-distance": the road from a GPU to its rail. */
#include "pkg/daemon/doctor/exam.h"

#include <string.h>

#include "pkg/base/pci.h"
#include "pkg/daemon/model/rails/distance.h"
#include "pkg/kernel/sysfs/pcie.h"

enum { VENDOR_NVIDIA = 0x10de };

/* The paths of the bridges above a device, from the top, but for those within `skipped` bytes. */
static struct strings bridges_above(struct exam *exam, const char *path, size_t skipped)
{
	char address[PCI_ADDRESS_SIZE];
	struct strings bridges = { 0 };

	for (const char *end = path + skipped; (end = strchr(end + 1, '/'));) {
		const char *above = phrase(exam, "%.*s", (int)(end - path), path);

		if (pci_address_parse(path_base(above), address))
			strings_add(exam->scratch, &bridges, above);
	}
	return bridges;
}

struct link_state {
	struct pcie_link now;
	struct pcie_link most;
};

static struct link_state read_link(struct exam *exam, const char *path)
{
	scoped(fd) int device = sysfs_open(exam->root, path);

	return (struct link_state){ pcie_link_now(device), pcie_link_most(device) };
}

static long long capacity(struct pcie_link link)
{
	return (long long)link.speed_mts * link.width;
}

static const char *link_text(struct exam *exam, struct pcie_link link)
{
	return phrase(exam, "%g GT/s x%d", link.speed_mts / 1e3, link.width);
}

static const char LINK_FIX[] =
	"reseat the card and its riser, move it to a slot that has its width "
	"and generation, and check the BIOS's link settings";
static const char LINK_UNKNOWN_FIX[] =
	"read LnkCap and LnkSta in \"lspci -vv\" on the physical host";

void check_plane_link(struct exam *exam, const struct plane *plane)
{
	scoped(text) struct text faults = { 0 };
	struct link_state nic = read_link(exam, plane->pf->path);
	struct strings bridges = bridges_above(exam, plane->pf->path, 0);

	if (plane_in_guest(plane) || !capacity(nic.now) || !capacity(nic.most)) {
		report(exam, FINDING_UNKNOWN, LINK_UNKNOWN_FIX, "its PCIe link cannot be seen");
		return;
	}
	if (capacity(nic.now) < capacity(nic.most))
		text_printf(&faults, "its link runs at %s, and could at %s",
			    link_text(exam, nic.now), link_text(exam, nic.most));

	/* A bridge counts only where it carries less than the NIC's own link. */
	for (size_t i = 0; i < bridges.count; i++) {
		struct link_state bridge = read_link(exam, bridges.items[i]);

		if (capacity(bridge.now) && capacity(bridge.now) < capacity(nic.now))
			text_join(&faults, "; ",
				  phrase(exam, "bridge %s above it runs at %s, less than its %s",
					 path_base(bridges.items[i]), link_text(exam, bridge.now),
					 link_text(exam, nic.now)));
	}
	if (faults.len)
		report(exam, FINDING_WARN, LINK_FIX, "%s", text_str(&faults));
	else
		report(exam, FINDING_OK, NULL, "its link runs at %s", link_text(exam, nic.now));
}

/* On Grace the data goes over NVLink-C2C, and the GPU's PCIe link is only for control. */
static bool is_on_c2c(struct exam *exam, const struct gpu *gpu)
{
	struct strings bridges = bridges_above(exam, gpu->path, 0);

	return bridges.count &&
	       sysfs_number(exam->root, phrase(exam, "%s/vendor", bridges.items[0]), 16, 0) ==
		       VENDOR_NVIDIA;
}

static bool has_data_direct(const struct exam *exam, const struct gpu *gpu)
{
	for_each(plane, exam->rails->planes, exam->rails->plane_count) {
		if (plane->pf && gpu_data_direct(gpu, plane->pf))
			return true;
	}
	return false;
}

/* An idle GPU lowers its speed, so only widths are judged. */
static void check_gpu_link(struct exam *exam, const struct gpu *gpu)
{
	scoped(text) struct text faults = { 0 };
	struct link_state own = read_link(exam, gpu->path);
	struct strings bridges = bridges_above(exam, gpu->path, 0);

	if (is_on_c2c(exam, gpu) && !has_data_direct(exam, gpu)) {
		report(exam, FINDING_OK, NULL, "its data goes over NVLink-C2C, not its PCIe link");
		return;
	}
	if (!own.now.width || !own.most.width) {
		report(exam, FINDING_UNKNOWN, LINK_UNKNOWN_FIX, "its PCIe link cannot be seen");
		return;
	}
	if (own.now.width < own.most.width)
		text_printf(&faults, "its link is x%d, and could be x%d", own.now.width,
			    own.most.width);
	for (size_t i = 0; i < bridges.count; i++) {
		struct link_state bridge = read_link(exam, bridges.items[i]);

		if (bridge.now.width && bridge.now.width < bridge.most.width &&
		    bridge.now.width < own.now.width)
			text_join(&faults, "; ",
				  phrase(exam, "bridge %s above it is x%d, and could be x%d",
					 path_base(bridges.items[i]), bridge.now.width,
					 bridge.most.width));
	}
	if (faults.len)
		report(exam, FINDING_WARN, LINK_FIX, "%s", text_str(&faults));
	else
		report(exam, FINDING_OK, NULL, "its link is x%d", own.now.width);
}

void check_gpu_links(struct exam *exam)
{
	for (size_t i = 0; i < exam->inventory->gpu_count; i++) {
		exam->subject = phrase(exam, "GPU %s", exam->inventory->gpus[i].pci_address);
		check_gpu_link(exam, &exam->inventory->gpus[i]);
	}
}

static const char ACS_UNKNOWN_FIX[] = "run doctor as root with CAP_SYS_ADMIN";
static const char DATA_DIRECT_FIX[] = "run rdma-core's \"rdma_topo write-grub-acs\", or put what "
				      "it prints with -n on the kernel's command line, and reboot";

static void add_new(struct exam *exam, struct strings *list, const struct strings *more)
{
	for (size_t i = 0; i < more->count; i++) {
		if (!strings_have(list, more->items[i]))
			strings_add(exam->scratch, list, more->items[i]);
	}
}

/* Below the switch where the traffic of the rail and its GPUs turns round, on both sides. */
static struct strings bridges_between(struct exam *exam, const struct plane *plane)
{
	struct strings between = { 0 };

	for (size_t i = 0; i < plane->rail->gpu_count; i++) {
		const struct gpu *gpu = plane->rail->gpus[i];

		if (gpu_distance(NULL, gpu, plane->pf) > DISTANCE_PXB)
			continue;

		size_t shared = shared_path_len(gpu->path, plane->pf->path);
		struct strings gpu_side = bridges_above(exam, gpu->path, shared);
		struct strings nic_side = bridges_above(exam, plane->pf->path, shared);

		add_new(exam, &between, &gpu_side);
		add_new(exam, &between, &nic_side);
	}
	return between;
}

/* The port of the switch where two paths part that leads to the first, or NULL. */
static const char *port_towards(struct exam *exam, const char *path, const char *other)
{
	struct strings bridges = bridges_above(exam, path, shared_path_len(path, other));

	return bridges.count ? bridges.items[0] : NULL;
}

static struct pcie_acs acs_at(struct exam *exam, const char *path)
{
	scoped(fd) int bridge = path ? sysfs_open(exam->root, path) : -1;

	return pcie_acs(bridge);
}

/*
 * ACS stays on here. Only the DMA function's requests and the GPU's completions cross the switch,
 * so each of the two ports must let just those pass.
 */
static void check_direct_acs(struct exam *exam, const struct dma_function *dma,
			     const struct gpu *gpu)
{
	const char *to_dma = port_towards(exam, dma->path, gpu->path);
	const char *to_gpu = port_towards(exam, gpu->path, dma->path);
	const struct pcie_acs dma_side = acs_at(exam, to_dma), gpu_side = acs_at(exam, to_gpu);
	scoped(text) struct text faults = { 0 };

	if (dma_side.redirects_requests)
		text_join(&faults, " and ",
			  phrase(exam,
				 "on %s redirects the requests of its Data Direct function %s",
				 path_base(to_dma), dma->pci_address));
	if (gpu_side.redirects_completions)
		text_join(&faults, " and ",
			  phrase(exam, "on %s redirects its GPU's completions", path_base(to_gpu)));
	if (faults.len)
		report(exam, FINDING_FAIL, DATA_DIRECT_FIX, "ACS %s, which breaks Data Direct",
		       text_str(&faults));
	else if (!dma_side.known || !gpu_side.known)
		report(exam, FINDING_UNKNOWN, ACS_UNKNOWN_FIX,
		       "the ACS settings between its Data Direct function %s and its GPU cannot be "
		       "read",
		       dma->pci_address);
	else
		report(exam, FINDING_OK, NULL, "ACS lets its Data Direct function %s reach its GPU",
		       dma->pci_address);
}

static void check_switch_acs(struct exam *exam, const struct plane *plane)
{
	scoped(text) struct text redirecting = { 0 };
	scoped(text) struct text commands = { 0 };
	scoped(text) struct text unreadable = { 0 };
	struct strings bridges = bridges_between(exam, plane);

	for (size_t i = 0; i < bridges.count; i++) {
		const char *address = path_base(bridges.items[i]);
		struct pcie_acs acs = acs_at(exam, bridges.items[i]);

		if (!acs.known)
			text_join(&unreadable, ", ", address);
		if (acs.redirects_requests || acs.redirects_completions) {
			text_join(&redirecting, ", ", address);
			text_join(&commands, "; ",
				  phrase(exam, "setpci -s %s ECAP_ACS+0x6.w=0", address));
		}
	}
	if (plane_in_guest(plane) ||
	    (!bridges.count && !bridges_above(exam, plane->pf->path, 0).count))
		report(exam, FINDING_UNKNOWN,
		       "a guest needs ACS on and ATS enabled; ask the provider",
		       "the real bridges between it and its GPU cannot be seen");
	else if (redirecting.len)
		report(exam, FINDING_FAIL,
		       phrase(exam, "turn ACS off in the BIOS, or until the next boot run \"%s\"",
			      text_str(&commands)),
		       "ACS on %s sends its GPU's traffic through the CPU, which slows or breaks "
		       "GPUDirect",
		       text_str(&redirecting));
	else if (unreadable.len)
		report(exam, FINDING_UNKNOWN, ACS_UNKNOWN_FIX,
		       "the configuration space of %s cannot be read", text_str(&unreadable));
	else if (!bridges.count)
		report(exam, FINDING_OK, NULL,
		       "it shares no switch with its GPU, so ACS is no factor");
	else
		report(exam, FINDING_OK, NULL,
		       "none of the %zu bridges to its GPU redirects traffic", bridges.count);
}

void check_acs(struct exam *exam, const struct plane *plane)
{
	for (size_t i = 0; i < plane->rail->gpu_count; i++) {
		const struct dma_function *dma = gpu_data_direct(plane->rail->gpus[i], plane->pf);

		if (dma)
			return check_direct_acs(exam, dma, plane->rail->gpus[i]);
	}
	if (plane->rail->gpu_count)
		check_switch_acs(exam, plane);
}

/* The worst last. */
enum mapping { MAPPING_OFF, MAPPING_IDENTITY, MAPPING_SMMU, MAPPING_UNKNOWN, MAPPING_TRANSLATED };

static bool booted_with(struct exam *exam, const char *word)
{
	scoped(text) struct text line = { 0 };
	struct error ignored;

	text_add(&line, " ", 1);
	file_read(exam->root, "proc/cmdline", 65536, &line, &ignored);

	const char *found = strstr(text_str(&line), phrase(exam, " %s", word));

	return found && strchr(" \n", found[1 + strlen(word)]);
}

static enum mapping read_mapping(struct exam *exam, const char *path)
{
	scoped(fd) int device = sysfs_open(exam->root, path);
	const char *type = sysfs_text(device, "iommu_group/type", exam->scratch);
	const char *unit = sysfs_link_name(device, "iommu", exam->scratch);

	if (str_eq(type, "identity"))
		return MAPPING_IDENTITY;
	if (type && str_after(type, "DMA"))
		return unit && str_after(unit, "smmu") ? MAPPING_SMMU : MAPPING_TRANSLATED;
	if (type)
		return MAPPING_UNKNOWN;
	if (!file_exists(device, "iommu_group") &&
	    file_exists(exam->root, "sys/kernel/iommu_groups"))
		return MAPPING_OFF;
	return booted_with(exam, "iommu=pt") ? MAPPING_IDENTITY : MAPPING_UNKNOWN;
}

static const char *iommu_group(struct exam *exam, const char *path)
{
	return sysfs_link_name(exam->root, phrase(exam, "%s/iommu_group", path), exam->scratch);
}

/* NVIDIA's driver allows Data Direct only within one IOMMU group. */
static bool splits_data_direct(struct exam *exam, const struct plane *plane)
{
	for (size_t i = 0; i < plane->rail->gpu_count; i++) {
		const struct dma_function *dma = gpu_data_direct(plane->rail->gpus[i], plane->pf);
		const char *own = dma ? iommu_group(exam, dma->path) : NULL;
		const char *gpus = own ? iommu_group(exam, plane->rail->gpus[i]->path) : NULL;

		if (gpus && !str_eq(gpus, own))
			return true;
	}
	return false;
}

void check_iommu(struct exam *exam, const struct plane *plane)
{
	enum mapping worst = read_mapping(exam, plane->pf->path);
	const char *device = plane->pf_address;

	if (!plane->rail->gpu_count)
		return;
	for (size_t i = 0; i < plane->rail->gpu_count; i++) {
		enum mapping mapping = read_mapping(exam, plane->rail->gpus[i]->path);

		if (mapping > worst) {
			worst = mapping;
			device = phrase(exam, "GPU %s", plane->rail->gpus[i]->pci_address);
		}
	}
	if (splits_data_direct(exam, plane))
		report(exam, FINDING_WARN, DATA_DIRECT_FIX,
		       "its Data Direct function %s is not in its GPU's IOMMU group, which the GPU "
		       "driver asks for",
		       plane->pf->data_direct->pci_address);
	else if (worst == MAPPING_TRANSLATED)
		report(exam, FINDING_WARN, "add iommu=pt to the kernel's command line and reboot",
		       "the IOMMU translates the DMA of %s, which can slow or break GPUDirect",
		       device);
	else if (worst == MAPPING_UNKNOWN)
		report(exam, FINDING_UNKNOWN, "look for \"Default domain type\" in dmesg",
		       "the IOMMU's mode for %s cannot be read", device);
	else if (worst == MAPPING_SMMU)
		report(exam, FINDING_OK, NULL, "an Arm SMMU translates its DMA, as is usual there");
	else
		report(exam, FINDING_OK, NULL, "the IOMMU %s",
		       worst == MAPPING_OFF ? "is off" : "passes its DMA through");
}

/* A pool that gives out the rail by its GPUs, and of several a strict one; or NULL. */
static const struct pool *pool_relying_on(const struct exam *exam, const struct rail *rail)
{
	const struct pool *found = NULL;

	for_each(pool, exam->pools->items, exam->pools->count) {
		for (size_t i = 0; pool_binds_late(pool) && i < pool->member_count; i++) {
			if (pool->members[i].rail == rail && (!found || pool->config->strict))
				found = pool;
		}
	}
	return found;
}

static void check_pair(struct exam *exam, const struct gpu *gpu, const struct plane *plane)
{
	const struct rail *rail = plane->rail;
	const struct topology *topology = exam->rails->topology;
	enum distance distance = gpu_distance(topology, gpu, plane->pf);
	const char *name = distance_name(distance), *guess = rail_guess(rail, gpu);
	const struct dma_function *dma = gpu_data_direct(gpu, plane->pf);
	const char *and_guess = guess ? phrase(exam, "; %s", guess) : "";
	const struct pool *misled = guess ? pool_relying_on(exam, rail) : NULL;
	const bool near_on_c2c = distance < DISTANCE_SYS && is_on_c2c(exam, gpu);

	if (misled && misled->config->strict)
		report(exam, FINDING_FAIL, GUESS_FIX,
		       "%s, so no pod with this GPU starts with the strict pool %s", guess,
		       misled->config->resource_name);
	else if (dma)
		report(exam, FINDING_OK, NULL,
		       "rail %s has its Data Direct function %s on the GPU's PCIe switch",
		       rail->name, dma->pci_address);
	else if (topology && !topology_places(topology, gpu->pci_address))
		report(exam, FINDING_WARN, "use the provider's file for this machine type",
		       "\"topologyFile\" does not have this GPU; sysfs says %s%s", name, and_guess);
	else if (distance <= DISTANCE_PXB)
		report(exam, FINDING_OK, NULL, "rail %s is on the GPU's PCIe switch (%s)",
		       rail->name, name);
	else if (near_on_c2c && misled)
		report(exam, FINDING_UNKNOWN, GUESS_FIX, "%s, so %s binds it as not aligned", guess,
		       misled->config->resource_name);
	else if (near_on_c2c)
		report(exam, FINDING_OK, NULL,
		       "rail %s is on the GPU's CPU (%s); NCCL uses GPUDirect there from 2.27%s",
		       rail->name, name, and_guess);
	else if (plane_in_guest(plane) && !topology)
		report(exam, FINDING_UNKNOWN,
		       "name the provider's NCCL topology XML in \"topologyFile\"",
		       "a guest does not see the real PCIe tree; sysfs says %s%s", name, and_guess);
	else
		report(exam, FINDING_WARN,
		       phrase(exam,
			      "put a NIC on the GPU's PCIe switch, or measure whether "
			      "NCCL_NET_GDR_LEVEL=%s is faster",
			      distance == DISTANCE_SYS ? "SYS" : "PHB"),
		       "rail %s is not on the GPU's PCIe switch (%s), so NCCL copies through host "
		       "memory by default%s",
		       rail->name, name, and_guess);
}

static void check_listed_gpus(struct exam *exam, const struct rail *rail)
{
	scoped(text) struct text missing = { 0 };

	for (size_t i = 0; rail->setup && i < rail->setup->gpus.count; i++) {
		if (!inventory_find_gpu(exam->inventory, rail->setup->gpus.items[i]))
			text_join(&missing, ", ", rail->setup->gpus.items[i]);
	}
	exam->subject = plane_subject(exam, rail_first_present(rail));
	if (missing.len)
		report(exam, FINDING_WARN, "\"rdma-device-plugin inspect\" lists the node's GPUs",
		       "rail %s has %s under \"gpus\", but the node has no such GPU", rail->name,
		       text_str(&missing));
}

static void check_rails_of(struct exam *exam, const struct gpu *gpu)
{
	bool has_rail = false;

	for_each(rail, exam->rails->items, exam->rails->count) {
		if (!rail_serves(rail, gpu))
			continue;

		const struct plane *plane = rail_first_present(rail);

		has_rail = true;
		exam->subject =
			phrase(exam, "GPU %s, %s", gpu->pci_address, plane_subject(exam, plane));
		if (plane->pf)
			check_pair(exam, gpu, plane);
		else
			report(exam, FINDING_WARN, "see the check \"port\"",
			       "its rail %s has no PF", rail->name);
	}
	exam->subject = phrase(exam, "GPU %s", gpu->pci_address);
	if (!has_rail)
		report(exam, FINDING_WARN,
		       "list its NIC under \"rails\", or name it in a rail's \"gpus\"",
		       "it has no rail");
}

void check_gpu_distance(struct exam *exam)
{
	for_each(gpu, exam->inventory->gpus, exam->inventory->gpu_count)
		check_rails_of(exam, gpu);
	for (size_t i = 0; i < exam->rails->count; i++)
		check_listed_gpus(exam, &exam->rails->items[i]);
}
