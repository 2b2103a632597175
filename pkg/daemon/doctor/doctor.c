#include "pkg/daemon/doctor/exam.h"

static const struct check {
	const char *id;
	void (*of_plane)(struct exam *exam, const struct plane *plane);
	void (*of_node)(struct exam *exam);
	bool needs_gpu;
} checks[] = {
	{ "modules", .of_node = check_modules },
	{ "netns-mode", .of_node = check_netns_mode },
	{ "port", .of_plane = check_port, .of_node = check_rails_exist },
	{ "planes", .of_node = check_lost_planes },
	{ "pcie-link", .of_plane = check_plane_link, .of_node = check_gpu_links },
	{ "acs", .of_plane = check_acs, .needs_gpu = true },
	{ "iommu", .of_plane = check_iommu, .needs_gpu = true },
	{ "gpu-distance", .of_node = check_gpu_distance, .needs_gpu = true },
	{ "gpudirect-rdma", .of_node = check_gpudirect_rdma, .needs_gpu = true },
	{ "gpudirect-storage", .of_node = check_gpudirect_storage, .needs_gpu = true },
	{ "dpu", .of_plane = check_dpu },
	{ "switchdev", .of_plane = check_switchdev },
	{ "spectrum-x", .of_node = check_spectrum_x },
	{ "sriov", .of_plane = check_sriov },
	{ "vf-link", .of_plane = check_vf_link },
	{ "node-guid", .of_plane = check_node_guid },
	{ "pool", .of_node = check_pools },
	{ "network-manager", .of_node = check_network_manager },
	{ "parent", .of_node = check_parents },
	{ "partition", .of_node = check_partitions },
	{ "no-fabric", .of_node = check_no_fabric },
	{ "uverbs", .of_node = check_uverbs },
	{ "smi", .of_node = check_smi },
	{ "kubelet", .of_node = check_kubelet },
	{ "dra", .of_node = check_dra },
	{ "nri", .of_node = check_nri },
	{ "cni", .of_node = check_cni },
};

static void run_check(struct exam *exam, const struct check *check)
{
	exam->id = check->id;
	for (size_t i = 0; check->of_plane && i < exam->rails->plane_count; i++) {
		const struct plane *plane = &exam->rails->planes[i];

		exam->subject = plane_subject(exam, plane);
		if (plane->pf && !plane->pf->no_fabric)
			check->of_plane(exam, plane);
	}
	exam->subject = "node";
	if (check->of_node)
		check->of_node(exam);
}

void doctor_examine(const struct view *view, const struct options *options, struct findings *out)
{
	scoped(fd) int root = sysfs_open(AT_FDCWD, options->host_root);

	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		scoped(arena) struct arena scratch = { 0 };
		struct exam exam = { .options = options,
				     .config = view->config,
				     .inventory = view->inventory,
				     .rails = &view->rails,
				     .pools = &view->pools,
				     .root = root,
				     .scratch = &scratch,
				     .findings = out };

		if (view->inventory->gpu_count || !checks[i].needs_gpu)
			run_check(&exam, &checks[i]);
	}
}

bool doctor_failed(const struct findings *findings)
{
	return findings_count(findings, FINDING_FAIL) > 0;
}

void doctor_render_text(const struct findings *findings, struct text *out)
{
	/* The worst come last, where they stay on the screen. */
	for (enum finding_status status = FINDING_OK; status <= FINDING_FAIL; status++) {
		for (size_t i = 0; i < findings->count; i++) {
			if (findings->items[i].status == status)
				finding_render(&findings->items[i], out);
		}
	}
	findings_render_totals(findings, out);
}

void doctor_render_json(const struct findings *findings, struct text *out)
{
	scoped(json) json_t *document = must(json_pack("{so}", "checks", findings_json(findings)));

	json_render(document, JSON_INDENT(2), out);
}
