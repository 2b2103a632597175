#include "pkg/check/adapter.h"

#include <sys/mman.h>
#include <unistd.h>

#include "pkg/check/ipoib.h"
#include "pkg/check/nccl.h"
#include "pkg/check/pf.h"

#define INSTALL_VERBS                                                                              \
	"add libibverbs1 and ibverbs-providers (Debian, Ubuntu) or libibverbs (RHEL, UBI) to the " \
	"image; without them NCCL and UCX fall back to TCP"

/* What the steps of one adapter's check share. Each step returns false if the next cannot run. */
struct exam {
	const struct check_options *options;
	const struct trial_limits *limits;
	const struct verbs *verbs; /* NULL if the image has none */
	const struct cm *cm;       /* likewise */
	struct own_addresses addresses;
	struct nccl_settings nccl;
	struct findings *findings;
	struct arena *arena;
};

static bool stop(struct adapter *adapter, struct finding *finding, const char *fix)
{
	finding->fix = fix;
	adapter->problem = finding->message;
	return false;
}

#define FAIL(exam, adapter, id, fix, ...)                                                          \
	stop(adapter,                                                                              \
	     findings_add((exam)->findings, FINDING_FAIL, id, (adapter)->subject, __VA_ARGS__),    \
	     fix)

static bool check_has_verbs(const struct exam *exam, struct adapter *adapter)
{
	if (!adapter->granted->node)
		return FAIL(exam, adapter, "device",
			    "load its RDMA driver and ib_uverbs on the node, or select with "
			    "\"isRdma\": true",
			    "the function had no RDMA device when it was given to this container");
	return true;
}

static bool check_attached(const struct exam *exam, struct adapter *adapter)
{
	if (adapter->granted->unattached)
		return FAIL(
			exam, adapter, "device",
			"name the pool's network in the pod's k8s.v1.cni.cncf.io/networks "
			"annotation, once for each unit unless the network has \"units\": \"all\"",
			"it has no interface in this pod");
	return true;
}

/* libibverbs passes over a device without a word in each of these cases. */
static bool check_node(const struct exam *exam, struct adapter *adapter)
{
	const struct granted_device *device = adapter->granted;
	const char *folder = arena_printf(exam->arena, "/sys/class/infiniband/%s", device->name);
	const char *owner = granted_node_owner(device->node, exam->arena);
	scoped(fd) int node = open(device->node, O_RDWR | O_CLOEXEC);
	int refusal = node < 0 ? errno : 0;

	if (refusal == ENOENT)
		return FAIL(exam, adapter, "device",
			    "see that no volume covers /dev/infiniband, and recreate the pod",
			    "the device node %s is missing", device->node);
	if (!file_exists(AT_FDCWD, folder))
		return FAIL(exam, adapter, "device",
			    "in exclusive RDMA namespace mode, attach the pod to the device's "
			    "network; after a driver reload, recreate the pod",
			    "the device is not visible in this network namespace: there is no %s",
			    folder);
	if (!str_eq(owner, device->name))
		return FAIL(exam, adapter, "device", "recreate the pod: the nodes were renumbered",
			    "%s now belongs to %s", device->node, str_or(owner, "no device"));
	if (refusal)
		return FAIL(exam, adapter, "device",
			    "request the device as a resource, since a hostPath volume gives no "
			    "right to open it; on the host the node must have mode 0666",
			    "cannot open %s: %s", device->node, strerror(refusal));
	return true;
}

static const char *kernel_driver(const struct exam *exam, const char *device)
{
	char *link = arena_printf(exam->arena, "/sys/class/infiniband/%s/device/driver", device);
	scoped(mem) char *path = realpath(link, NULL);

	return path ? arena_strdup(exam->arena, path_base(path)) : "unknown";
}

static bool check_open(const struct exam *exam, struct adapter *adapter)
{
	const struct granted_device *device = adapter->granted;
	struct error err;

	if (!exam->verbs) {
		adapter->problem = "the image has no usable libibverbs";
		return false;
	}

	int rc = verbs_port_open(exam->verbs, device->name, device->port, &adapter->port, &err);

	if (rc == -ENODEV)
		return FAIL(
			exam, adapter, "provider", INSTALL_VERBS,
			"the image has no libibverbs provider for this device (kernel driver %s)",
			kernel_driver(exam, device->name));
	if (rc < 0)
		return FAIL(exam, adapter, "device",
			    "see that the image's rdma-core suits the node's driver, and read the "
			    "node's kernel log",
			    "%s", err.text);
	findings_add(exam->findings, FINDING_OK, "device", adapter->subject, "opened through %s",
		     device->node);
	if (device->misaligned)
		findings_add(exam->findings, FINDING_WARN, "gpu-alignment", adapter->subject,
			     "not known to be beside its GPU: %s",
			     str_or(device->note, "no reason was given"))
			->fix = "if the GPU's rail was full or down, recreate the pod once it has "
				"a free, healthy device";
	return true;
}

/* sysfs writes states as "4: ACTIVE". */
static const char *state_word(const char *state)
{
	const char *space = strchr(state, ' ');

	return space ? space + 1 : "unknown";
}

static const char *port_fix(const struct exam *exam, const struct adapter *adapter,
			    const char *physical)
{
	enum ibv_port_state state = adapter->port.attributes.state;
	bool is_vf = file_exists(AT_FDCWD,
				 arena_printf(exam->arena, "/sys/class/infiniband/%s/device/physfn",
					      adapter->granted->name));

	if (state == IBV_PORT_INIT || state == IBV_PORT_ARMED)
		return "the link is up, but no subnet manager has configured it";
	/* A VF shows its PF's physical state. In a virtual machine it has no physfn. */
	if (!verbs_port_is_roce(&adapter->port) && str_eq(physical, "LinkUp"))
		return "the physical link is up, but the VF is not enabled: it needs a GUID, "
		       "\"link_state\" auto, and a subnet manager with virtualization on "
		       "(virt_enabled 2 in NVIDIA's OpenSM)";
	if (is_vf)
		return "the rail is cut, or its interface is down: check the cable, the switch "
		       "port, the PF and the VF's \"link_state\", and that the pod names its "
		       "network";
	return "the rail is cut, or its interface is down: check the cable, the switch port and "
	       "the PF, and that the pod names its network";
}

static bool check_port(const struct exam *exam, struct adapter *adapter)
{
	const struct verbs_port *port = &adapter->port;
	char logical[32], physical[48], rate[48];

	verbs_port_read(port, "state", logical, sizeof(logical));
	verbs_port_read(port, "phys_state", physical, sizeof(physical));
	verbs_port_read(port, "rate", rate, sizeof(rate));
	if (port->attributes.state != IBV_PORT_ACTIVE)
		return FAIL(exam, adapter, "port", port_fix(exam, adapter, state_word(physical)),
			    "port %d is %s (physical state %s), so NCCL would pass it over",
			    port->number, state_word(logical), state_word(physical));
	adapter->rate_mbps = (int)(strtod(rate, NULL) * 1000);
	findings_add(exam->findings, FINDING_OK, "port", adapter->subject, "%s, %s, MTU %d",
		     verbs_port_is_roce(port) ? "RoCE" : "InfiniBand", str_or(rate, "unknown rate"),
		     verbs_mtu_bytes(port->attributes.active_mtu));
	if (port->context->device->transport_type != IBV_TRANSPORT_IB)
		return stop(adapter,
			    findings_add(exam->findings, FINDING_UNKNOWN, "transfer",
					 adapter->subject,
					 "only InfiniBand and RoCE devices can be tested"),
			    NULL);
	return true;
}

/* A VF can keep its link, and pass the test between its own queue pairs, with the cable out. */
static bool check_pf(const struct exam *exam, struct adapter *adapter)
{
	const char *fault = pf_fault(adapter->granted, exam->arena);

	if (fault)
		return FAIL(exam, adapter, "pf",
			    "the rail is cut: check the cable and the switch port, and run "
			    "`rdma-device-plugin doctor` on the node",
			    "its port looks active, but %s", fault);
	return true;
}

static bool has_address(const struct exam *exam, const char *ifname)
{
	for (size_t i = 0; i < exam->addresses.count; i++) {
		const struct own_address *own = &exam->addresses.items[i];

		if (str_eq(own->ifname, ifname) && !IN6_IS_ADDR_LINKLOCAL(&own->address))
			return true;
	}
	return false;
}

static bool explain_no_gid(const struct exam *exam, struct adapter *adapter)
{
	const char *netdev = adapter->granted->netdev;

	if (netdev && has_address(exam, netdev))
		return FAIL(exam, adapter, "address",
			    "the port's GID table may be full: put fewer pods or addresses on it",
			    "%s has an address, but the port has no RoCE v2 GID for it", netdev);
	if (netdev && if_nametoindex(netdev))
		return FAIL(exam, adapter, "address", "give the rail's network an \"ipam\" section",
			    "%s has no IP address, which RoCE needs", netdev);
	return FAIL(
		exam, adapter, "address",
		"attach the pod to the device's network (k8s.v1.cni.cncf.io/networks), with IPAM",
		"the pod has no IP address on this device, which RoCE needs");
}

static bool check_address(const struct exam *exam, struct adapter *adapter)
{
	struct verbs_port *port = &adapter->port;
	const struct gid_table table = gid_table_read(port, exam->arena);
	bool roce = verbs_port_is_roce(port), by_flag = exam->options->gid_index >= 0;
	int own_index = roce ? gid_choose(&table, &exam->addresses, adapter->granted->netdev) : 0;
	int index = by_flag ? (int)exam->options->gid_index : own_index;
	const char *origin = "from --gid-index";
	char text[INET6_ADDRSTRLEN];
	struct error err;

	if (index < 0)
		return explain_no_gid(exam, adapter);
	if (gid_use(port, &table, index, &err) < 0)
		return FAIL(exam, adapter, "address",
			    by_flag ? "leave out --gid-index" : "give the VF a port GUID", "%s",
			    err.text);
	if (roce)
		adapter->ip = gid_owner(&table.items[index], &exam->addresses);
	if (!by_flag)
		origin = adapter->ip
				 ? arena_printf(exam->arena, "RoCE v2 on %s", adapter->ip->ifname)
				 : arena_printf(exam->arena, "LID %d", port->attributes.lid);
	findings_add(exam->findings, FINDING_OK, "address", adapter->subject, "GID %d is %s, %s",
		     index, address_format(&table.items[index].address, text), origin)
		->figures = json_pack("{si}", "gidIndex", index);
	if (roce && own_index >= 0 && !adapter->granted->storage)
		nccl_judge(&exam->nccl, &table, &exam->addresses, own_index, adapter->subject,
			   exam->findings);
	return true;
}

/* IPoIB has carrier once it has joined its partition's broadcast group. */
static bool check_ipoib(const struct exam *exam, struct adapter *adapter)
{
	const struct verbs_port *port = &adapter->port;
	const struct own_address *own =
		verbs_port_is_roce(port)
			? NULL
			: ipoib_find_address(port, &exam->addresses, adapter->granted->netdev);
	char text[INET6_ADDRSTRLEN];

	if (!own)
		return true;
	if (own->carrier) {
		adapter->ip = own;
		findings_add(exam->findings, FINDING_OK, "ipoib", adapter->subject,
			     "%s has carrier and the address %s", own->ifname,
			     address_format(&own->address, text));
		return true;
	}

	int pkey = ipoib_missing_pkey(port, own->ifname);

	if (pkey)
		findings_add(exam->findings, FINDING_FAIL, "ipoib", adapter->subject,
			     "%s has no carrier: the port is not in partition %#06x", own->ifname,
			     pkey)
			->fix = "add the port's GUID to that partition at the subnet manager, or "
				"correct the network's \"pkey\"";
	else
		findings_add(exam->findings, FINDING_FAIL, "ipoib", adapter->subject,
			     "%s has no carrier, though the port is active", own->ifname)
			->fix = "see that it and its parent on the node are up, and that the "
				"subnet manager gives its partition an IPoIB broadcast group";
	return true;
}

int adapter_loop_back(const struct adapter *adapter, const struct cuda_gpu *gpu,
		      const struct trial_limits *limits, const char **method, struct error *err)
{
	scoped(trial) struct trial near = { 0 };
	scoped(trial) struct trial far = { 0 };
	int traffic_class = adapter->granted->traffic_class;

	if (trial_open(&adapter->port, gpu, limits, &near, err) < 0 ||
	    trial_open(&adapter->port, NULL, limits, &far, err) < 0 ||
	    queue_connect(&near.queue, &far.queue.local, traffic_class, err) < 0 ||
	    queue_connect(&far.queue, &near.queue.local, traffic_class, err) < 0)
		return err->code;
	*method = near.method;
	return trial_verify(&near, err);
}

static bool check_transfer(const struct exam *exam, struct adapter *adapter)
{
	const char *method;
	struct error err;

	if (adapter_loop_back(adapter, NULL, exam->limits, &method, &err) < 0)
		return FAIL(exam, adapter, "transfer", trial_fix(err.code, false), "%s", err.text);
	findings_add(exam->findings, FINDING_OK, "transfer", adapter->subject,
		     "wrote and read back %zu KiB through the adapter", exam->limits->size / 1024);
	return true;
}

static int register_memory(const struct exam *exam, const struct adapter *adapter, size_t len,
			   struct error *err)
{
	void *memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct queue queue = { 0 };

	if (memory == MAP_FAILED)
		return error_errno(err, "cannot allocate it");

	int rc = queue_open(&adapter->port, exam->limits->timeout_ms, &queue, err);

	if (rc == 0)
		rc = queue_register(&queue, (uintptr_t)memory, len, -1, err);
	drop_queue(&queue);
	munmap(memory, len);
	return rc;
}

static bool check_register(const struct exam *exam, struct adapter *adapter)
{
	long long mib = exam->options->register_mib;
	struct error err;

	if (!mib)
		return true;
	if (register_memory(exam, adapter, (size_t)mib << 20, &err) < 0)
		findings_add(exam->findings, FINDING_FAIL, "register", adapter->subject,
			     "%lld MiB: %s", mib, err.text)
			->fix = trial_fix(err.code, false);
	else
		findings_add(exam->findings, FINDING_OK, "register", adapter->subject,
			     "registered %lld MiB", mib);
	return true;
}

static bool check_node_guid(const struct exam *exam, struct adapter *adapter)
{
	char *path = arena_printf(exam->arena, "/sys/class/infiniband/%s/node_guid",
				  adapter->granted->name);
	char guid[32];

	file_read_value(AT_FDCWD, path, guid, sizeof(guid));
	if (!str_eq(guid, "0000:0000:0000:0000"))
		return true;
	findings_add(exam->findings, FINDING_WARN, "node-guid", adapter->subject,
		     "the node GUID is zero, so programs that use librdmacm cannot connect")
		->fix = verbs_port_is_roce(&adapter->port)
				? "give the VF a MAC address through its PF and rebind it: its "
				  "driver derives the GUID from that"
				: "give the VF a node GUID through its PF and rebind it";
	return false;
}

static const char *cm_fix(int code)
{
	if (code == -ENOENT)
		return "load rdma_ucm on the node, and recreate the pod";
	if (code == -EXDEV)
		return "give each of the pod's interfaces an address of its own, on its own device";
	return "run `rdma-device-plugin doctor` on the node; NCCL does not use rdma_cm, but "
	       "storage clients and some MPI libraries do";
}

/* Only a warning, because a job that connects its own queue pairs, as NCCL does, still runs. */
static bool check_cm(const struct exam *exam, struct adapter *adapter)
{
	scoped(cm_end) struct cm_end end = { 0 };
	char text[INET6_ADDRSTRLEN];
	struct error err;

	if (!adapter->ip || !exam->cm)
		return false;
	if (cm_bind(exam->cm, &adapter->port, &adapter->ip->address, &end, &err) < 0) {
		findings_add(exam->findings, FINDING_WARN, "rdma-cm", adapter->subject, "%s",
			     err.text)
			->fix = cm_fix(err.code);
		return false;
	}
	adapter->cm = exam->cm;
	findings_add(exam->findings, FINDING_OK, "rdma-cm", adapter->subject,
		     "rdma_cm binds %s to it", address_format(&adapter->ip->address, text));
	return true;
}

static const char *subject_of(const struct granted_device *device, struct arena *arena)
{
	const char *name = device->port == 1
				   ? device->name
				   : arena_printf(arena, "%s:%d", device->name, device->port);

	if (device->rail && device->has_plane)
		return arena_printf(arena, "%s (rail %s plane %d)", name, device->rail,
				    device->plane);
	return device->rail ? arena_printf(arena, "%s (rail %s)", name, device->rail) : name;
}

static void check_adapter(const struct exam *exam, struct adapter *adapter)
{
	static bool (*const steps[])(const struct exam *, struct adapter *) = {
		check_has_verbs, check_attached, check_node,      check_open,
		check_port,      check_pf,       check_address,   check_ipoib,
		check_transfer,  check_register, check_node_guid, check_cm,
	};

	adapter->subject = subject_of(adapter->granted, exam->arena);
	for (size_t i = 0; i < ARRAY_SIZE(steps) && steps[i](exam, adapter); i++)
		continue;
}

static bool find_devices(const struct exam *exam, struct granted *out)
{
	const char *names = exam->options->devices;
	struct error err;

	if (granted_read(exam->arena, out, &err) < 0 ||
	    (names && granted_select(out, names, &err) < 0)) {
		findings_add(exam->findings, FINDING_FAIL, "devices", "container", "%s", err.text);
		return false;
	}
	if (!out->count)
		findings_add(exam->findings, FINDING_FAIL, "devices", "container",
			     "there is no RDMA device in %s", out->source)
			->fix = "request an RDMA resource in this container's resources.limits";
	return out->count;
}

static bool has_compute_device(const struct granted *granted)
{
	for_each(device, granted->items, granted->count) {
		if (!device->storage)
			return true;
	}
	return false;
}

void adapters_check(const struct check_options *options, const struct trial_limits *limits,
		    struct adapters *out, struct findings *findings)
{
	struct exam exam = {
		.options = options,
		.limits = limits,
		.findings = findings,
		.arena = &out->arena,
		.nccl = nccl_settings_read(),
	};
	struct granted granted;
	struct error err, no_cm;
	bool needs_cm = false;

	if (verbs_load(&out->verbs, &err) < 0)
		findings_add(findings, FINDING_FAIL, "libibverbs", "image",
			     "the image has no usable libibverbs: %s", err.text)
			->fix = INSTALL_VERBS;
	else
		exam.verbs = &out->verbs;
	out->lacks_librdmacm = cm_load(&out->cm, &no_cm) < 0;
	if (!out->lacks_librdmacm)
		exam.cm = &out->cm;
	if (own_addresses_read(&out->arena, &exam.addresses, &err) < 0)
		findings_add(findings, FINDING_UNKNOWN, "address", "container", "%s", err.text);
	if (!find_devices(&exam, &granted))
		return;

	bool computes = has_compute_device(&granted);

	if (computes)
		nccl_judge_files(findings);
	out->count = granted.count;
	out->items = arena_alloc(&out->arena, out->count, sizeof(*out->items));
	for (size_t i = 0; i < out->count; i++) {
		out->items[i].granted = &granted.items[i];
		out->items[i].aside = computes && granted.items[i].storage;
		check_adapter(&exam, &out->items[i]);
		needs_cm |= out->items[i].ip && !out->items[i].problem;
	}
	/* NCCL needs no librdmacm, so an image without it must pass --strict. */
	if (needs_cm && !exam.cm)
		findings_add(findings, FINDING_OK, "librdmacm", "image",
			     "rdma_cm is left out, as the image has no usable librdmacm: %s",
			     no_cm.text);
}

void drop_adapters(struct adapters *adapters)
{
	for (size_t i = 0; i < adapters->count; i++)
		verbs_port_close(&adapters->items[i].port);
	drop_arena(&adapters->arena);
	adapters->count = 0;
}
