#include "pkg/check/gpus.h"

#include "pkg/kernel/sysfs/peermem.h"

static const char *subject_of(const struct cuda_gpu *gpu, struct findings *findings)
{
	return arena_printf(&findings->arena, "GPU %s", str_or(gpu->pci_address, gpu->name));
}

static void explain_absence(const struct error *err, bool needed, struct findings *findings)
{
	bool has_node = file_exists(AT_FDCWD, "/dev/nvidiactl");
	const char *fix = "run nvidia-smi in the pod, and read the node's kernel log";

	if (err->code == -ENOENT && has_node)
		fix = "set NVIDIA_DRIVER_CAPABILITIES to include compute, so that the runtime adds "
		      "libcuda.so.1; or pass --no-gpu";
	else if (err->code == -ENOENT || err->code == -ENODEV)
		fix = "request a GPU for this container";

	/* Images for GPU jobs carry a libcuda of their own, which may fail in any way without a
	 * GPU. */
	if (needed || (has_node && err->code != -ENODEV))
		findings_add(findings, FINDING_FAIL, "gpu", "container", "no usable GPU: %s",
			     err->text)
			->fix = fix;
}

void gpus_open(bool needed, struct gpus *out, struct findings *findings)
{
	struct error err;
	int count = 0;

	if (cuda_load(&out->cuda, &count, &err) < 0) {
		explain_absence(&err, needed, findings);
		return;
	}
	out->items = xcalloc((size_t)count, sizeof(*out->items));
	for (int ordinal = 0; ordinal < count; ordinal++) {
		struct cuda_gpu *gpu = &out->items[out->count];

		if (cuda_gpu_open(&out->cuda, ordinal, gpu, &err) < 0)
			findings_add(findings, FINDING_FAIL, "gpu", subject_of(gpu, findings), "%s",
				     err.text)
				->fix =
				"see with nvidia-smi whether it is full, or held in exclusive mode";
		else
			out->count++;
	}
}

void drop_gpus(struct gpus *gpus)
{
	free(take(gpus->items));
	gpus->count = 0;
}

/* The best of the files by which NCCL finds a peer-memory module, or NULL. */
static const struct peermem_marker *find_marker(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(peermem_markers); i++) {
		if (peermem_markers[i].some_nccl && file_exists(AT_FDCWD, peermem_markers[i].path))
			return &peermem_markers[i];
	}
	return NULL;
}

static void check_export(const struct cuda_gpu *gpu, struct findings *findings)
{
	const char *subject = subject_of(gpu, findings);
	const struct peermem_marker *marker = find_marker();
	scoped(gpu_memory) struct gpu_memory memory = { 0 };
	scoped(fd) int dmabuf = -1;
	struct error err;

	if (gpu_memory_allocate(gpu, 1, &memory, &err) < 0)
		findings_add(findings, FINDING_FAIL, "gpu-export", subject, "%s", err.text)->fix =
			"see with nvidia-smi what uses the GPU's memory";
	else if (gpu_memory_export(&memory, &dmabuf, &err) == 0)
		findings_add(findings, FINDING_OK, "gpu-export", subject,
			     "%s exported %zu MiB as a DMA-BUF", gpu->name, memory.len >> 20);
	else if (marker)
		findings_add(findings, FINDING_OK, "gpu-export", subject,
			     "%s has no DMA-BUF (%s), but peermem is loaded", gpu->name, err.text);
	else
		findings_add(
			findings, FINDING_FAIL, "gpu-export", subject,
			"GPUDirect RDMA is off: %s has no DMA-BUF (%s), and peermem is not loaded",
			gpu->name, err.text)
			->fix = trial_fix(-EMEDIUMTYPE, true);
}

void gpus_check_export(const struct gpus *gpus, struct findings *findings)
{
	for (size_t i = 0; i < gpus->count; i++)
		check_export(&gpus->items[i], findings);
}

static void check_marker(const char *subject, struct findings *findings)
{
	const struct peermem_marker *marker = find_marker();
	const char *fix = "use an NCCL release that finds the module, or DMA-BUF";

	if (!marker)
		findings_add(
			findings, FINDING_WARN, "peermem", subject,
			"peermem works, but sysfs has none of the files by which NCCL finds it")
			->fix = fix;
	else if (marker->missed_by)
		findings_add(findings, FINDING_WARN, "peermem", subject,
			     "peermem shows as %s, which %s does not look for", marker->path,
			     marker->missed_by)
			->fix = fix;
}

static void check_transfer(const struct cuda_gpu *gpu, struct adapter *adapter,
			   const struct trial_limits *limits, struct findings *findings)
{
	const char *subject = arena_printf(&findings->arena, "%s with %s", adapter->subject,
					   subject_of(gpu, findings));
	const char *method = NULL;
	struct error err;

	if (adapter_loop_back(adapter, gpu, limits, &method, &err) < 0) {
		findings_add(findings, FINDING_FAIL, "gpu-transfer", subject, "%s", err.text)->fix =
			trial_fix(err.code, true);
		return;
	}
	findings_add(findings, FINDING_OK, "gpu-transfer", subject,
		     "wrote and read back %zu KiB of GPU memory, registered by %s",
		     limits->size / 1024, method);
	if (str_eq(method, "peermem"))
		check_marker(subject, findings);
	if (!adapter->gpu)
		adapter->gpu = gpu;
}

int gpus_shared_depth(const char *a, const char *b)
{
	int depth = 0;

	for (; a && b && *a && *a == *b; a++, b++)
		depth += *a == '/';
	return depth;
}

static int nearness(const struct cuda_gpu *gpu, const struct adapter *adapter)
{
	scoped(mem) char *gpu_link = xprintf("/sys/bus/pci/devices/%s", gpu->pci_address);
	scoped(mem) char *nic_link =
		xprintf("/sys/class/infiniband/%s/device", adapter->granted->name);
	scoped(mem) char *gpu_path = realpath(gpu_link, NULL);
	scoped(mem) char *nic_path = realpath(nic_link, NULL);

	return gpus_shared_depth(gpu_path, nic_path);
}

/* Of equally near ones the first that serves no GPU yet, so that a flat tree gets pairs. */
static struct adapter *nearest_adapter(const struct cuda_gpu *gpu, struct adapters *adapters)
{
	struct adapter *best = NULL;
	int best_rank = -1;

	for (size_t i = 0; i < adapters->count; i++) {
		struct adapter *adapter = &adapters->items[i];
		int rank = adapter->problem || adapter->aside
				   ? -1
				   : 2 * nearness(gpu, adapter) + !adapter->gpu;

		if (rank > best_rank) {
			best = adapter;
			best_rank = rank;
		}
	}
	return best;
}

/* False if devices.json gives the GPU no adapter. */
static bool check_listed(const struct cuda_gpu *gpu, struct adapters *adapters,
			 const struct trial_limits *limits, struct findings *findings)
{
	bool listed = false;

	for (size_t i = 0; i < adapters->count; i++) {
		struct adapter *adapter = &adapters->items[i];

		if (!adapter->problem && !adapter->aside &&
		    str_eq(adapter->granted->gpu, gpu->pci_address)) {
			check_transfer(gpu, adapter, limits, findings);
			listed = true;
		}
	}
	return listed;
}

void gpus_check_transfers(const struct gpus *gpus, struct adapters *adapters,
			  const struct trial_limits *limits, struct findings *findings)
{
	for (size_t i = 0; i < gpus->count; i++) {
		const struct cuda_gpu *gpu = &gpus->items[i];

		if (check_listed(gpu, adapters, limits, findings))
			continue;

		struct adapter *adapter = nearest_adapter(gpu, adapters);

		if (adapter)
			check_transfer(gpu, adapter, limits, findings);
		else
			findings_add(findings, FINDING_UNKNOWN, "gpu-transfer",
				     subject_of(gpu, findings),
				     "not tried, for want of a working RDMA device");
	}
}
