/* The check "network-manager": whether the host would configure the VFs that are meant for pods. */
#include "pkg/daemon/doctor/exam.h"

#include "pkg/daemon/host/inventory/network_manager.h"

/* Also true of a VF that its pool leaves out because the host has given it an address. */
static bool is_meant_for_pods(const struct exam *exam, const struct function *vf)
{
	const struct plane *plane = rails_plane_of(exam->rails, vf);

	for_each(pool, exam->config->pools, exam->config->pool_count) {
		if (pool->mode == POOL_SRIOV && selectors_match(&pool->selectors, vf, NULL) &&
		    (!pool->rails.count ||
		     (plane && strings_have(&pool->rails, plane->rail->name))))
			return true;
	}
	return false;
}

void check_network_manager(struct exam *exam)
{
	const struct function *first = NULL;
	int idle = 0, managed = 0, lost = 0;

	if (!network_manager_has_run(exam->root))
		return;
	for_each(vf, exam->inventory->functions, exam->inventory->function_count) {
		if (vf->kind != FUNCTION_VF || !function_main_device(vf) || vf->netdev_recalled ||
		    !is_meant_for_pods(exam, vf))
			continue;
		idle++;
		if (!network_manager_manages(exam->root, vf))
			continue;
		lost += !pool_holding(exam, vf, POOL_SRIOV);
		if (!managed++)
			first = vf;
	}
	if (first)
		report(exam, FINDING_WARN,
		       "mark them unmanaged with the udev rule in the chart's folder host/, which "
		       "also has it as a MachineConfig for OpenShift; keep a VF that the host "
		       "needs "
		       "out of the pool's selectors",
		       "NetworkManager manages %d VFs that are meant for pods, the first being %s. "
		       "Each that it gives an address leaves its pool, as %d have",
		       managed, first->id, lost);
	else if (idle)
		report(exam, FINDING_OK, NULL, "NetworkManager leaves the pools' VFs alone");
}
