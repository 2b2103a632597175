/*
 * The checks "modules" and "netns-mode". A module is judged by what it provides, since one that is
 * built into the kernel is in no list.
 */
#include "pkg/daemon/doctor/exam.h"

static const char *load_fix(struct exam *exam, const char *module)
{
	return phrase(exam, "run \"modprobe %s\" on the host, and list it in /etc/modules-load.d",
		      module);
}

static bool has_rdma_device(const struct inventory *inventory)
{
	for_each(function, inventory->functions, inventory->function_count) {
		if ((function->rdma_count || function->rdma_elsewhere) && !function->no_fabric)
			return true;
	}
	return false;
}

static bool check_core(struct exam *exam)
{
	exam->subject = "ib_core";
	if (has_rdma_device(exam->inventory)) {
		report(exam, FINDING_OK, NULL, "the kernel has RDMA devices");
		return true;
	}
	if (!file_exists(exam->root, "sys/class"))
		report(exam, FINDING_UNKNOWN, "mount the host's /sys below --host-root",
		       "%s has no sys/class", exam->options->host_root);
	else if (!file_exists(exam->root, "sys/class/infiniband"))
		report(exam, FINDING_FAIL,
		       "load the adapter's RDMA driver (mlx5_ib for ConnectX), with ib_uverbs and "
		       "rdma_ucm",
		       "the kernel's RDMA core is not loaded");
	else
		report(exam, FINDING_FAIL,
		       "load the adapter's RDMA driver (mlx5_ib for ConnectX), and look in dmesg "
		       "if it is loaded",
		       "no network function has an RDMA device");
	return false;
}

/* Something that a module gives to each rail that needs it. */
struct provision {
	const char *module;
	const char *what;
	const char *consequence;
	enum finding_status without;
	bool infiniband_only;
	bool (*present)(struct exam *exam, const struct plane *plane);
};

static bool has_node(struct exam *exam, const char *name)
{
	return name && file_exists(exam->root, phrase(exam, "dev/infiniband/%s", name));
}

static bool has_uverbs(struct exam *exam, const struct plane *plane)
{
	return has_node(exam, function_main_device(plane->pf)->uverbs);
}

static bool has_rdma_cm(struct exam *exam, const struct plane *plane)
{
	(void)plane;
	return exam->inventory->has_rdma_cm;
}

static bool has_umad(struct exam *exam, const struct plane *plane)
{
	const struct rdma_port *port = function_port(plane->pf, plane->port);

	return port && has_node(exam, port->umad);
}

static bool has_ipoib(struct exam *exam, const struct plane *plane)
{
	return plane->pf->netdev_count || file_exists(exam->root, "sys/module/ib_ipoib");
}

static const struct provision provisions[] = {
	{ "ib_uverbs", "a uverbs node in /dev/infiniband", "no pod can use RDMA there",
	  FINDING_FAIL, false, has_uverbs },
	{ "rdma_ucm", "/dev/infiniband/rdma_cm", "programs that connect with librdmacm will fail",
	  FINDING_WARN, false, has_rdma_cm },
	{ "ib_umad", "a umad node in /dev/infiniband", "SHARP and the fabric tools will fail",
	  FINDING_WARN, true, has_umad },
	{ "ib_ipoib", "an IPoIB interface", "no network can be attached there", FINDING_WARN, true,
	  has_ipoib },
};

static void check_provision(struct exam *exam, const struct provision *provision)
{
	scoped(text) struct text lacking = { 0 };
	size_t judged = 0;

	exam->subject = provision->module;
	for (size_t i = 0; i < exam->rails->plane_count; i++) {
		const struct plane *plane = &exam->rails->planes[i];

		if (!plane->pf || plane->pf->no_fabric || !plane->pf->rdma_count ||
		    plane->pf->rdma_recalled ||
		    (provision->infiniband_only && plane->pf->link_type != LINK_INFINIBAND))
			continue;
		judged++;
		if (!provision->present(exam, plane))
			text_join(&lacking, ", ", plane_subject(exam, plane));
	}
	if (!judged)
		return;
	if (!lacking.len)
		report(exam, FINDING_OK, NULL, "every rail that needs it has %s", provision->what);
	else if (!file_exists(exam->root, "dev"))
		report(exam, FINDING_UNKNOWN, "mount the host's /dev below --host-root",
		       "%s has no dev", exam->options->host_root);
	else
		report(exam, provision->without, load_fix(exam, provision->module),
		       "%s is missing for %s: %s", provision->what, text_str(&lacking),
		       provision->consequence);
}

void check_modules(struct exam *exam)
{
	if (!check_core(exam))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(provisions); i++)
		check_provision(exam, &provisions[i]);
}

void check_netns_mode(struct exam *exam)
{
	const struct config *config = exam->config;
	scoped(text) struct text shared_pools = { 0 };

	for (size_t i = 0; i < config->pool_count; i++) {
		if (config->pools[i].mode == POOL_SHARED)
			text_join(&shared_pools, ", ", config->pools[i].resource_name);
	}
	if (!sysfs_text(exam->root, SYSFS_RDMA_NETNS_MODE, exam->scratch))
		report(exam, FINDING_UNKNOWN, "run \"rdma system show\" on the host",
		       "ib_core's parameter netns_mode cannot be read");
	else if (!exam->inventory->netns_exclusive)
		report(exam, FINDING_OK, NULL,
		       "shared: every pod sees all RDMA devices, and can open only its own");
	else if (!shared_pools.len)
		report(exam, FINDING_OK, NULL, "exclusive: an RDMA device moves into its pod");
	else
		report(exam, config->document ? FINDING_FAIL : FINDING_WARN,
		       "use a config without shared pools, or set \"options ib_core netns_mode=1\" "
		       "in /etc/modprobe.d and reboot",
		       "exclusive: pods cannot share an RDMA device, so %s cannot be offered",
		       text_str(&shared_pools));
}
