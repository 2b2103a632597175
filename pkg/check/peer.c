#include "pkg/check/peer.h"

#include <sys/param.h>

#include "pkg/check/pairing.h"
#include "pkg/check/session.h"
#include "pkg/check/verbs/gid.h"

enum {
	/* A dead fabric would otherwise cost a timeout for every two rails. */
	MAX_PROBES = 12,
	PROBE_SHARE_OF_TIMEOUT = 4,
};

struct outcome {
	bool failed; /* known to both pods, which must agree on the probes that follow */
	double bytes_per_second;
};

struct meeting {
	const struct adapter *offered[PROTOCOL_MAX_RAILS]; /* one for each of our offers */
	struct session *session;
	struct pairing pairing;
	struct outcome outcomes[PROTOCOL_MAX_RAILS]; /* one for each pair */
	struct findings *findings;
};

static void make_offer(const struct adapter *adapter, struct offer *out)
{
	const struct granted_device *device = adapter->granted;

	str_copy(out->rail, sizeof(out->rail), str_or(device->rail, ""));
	out->has_plane = device->has_plane;
	out->plane = device->plane;
	str_copy(out->device, sizeof(out->device), device->name);
	str_copy(out->pci_address, sizeof(out->pci_address), str_or(device->pci_address, ""));
	str_copy(out->problem, sizeof(out->problem), str_or(adapter->problem, ""));
	if (adapter->problem)
		return;
	out->roce = verbs_port_is_roce(&adapter->port);
	out->has_gpu = adapter->gpu;
	out->address = gid_address(&adapter->port.gid);
	out->prefix_len = out->roce && adapter->ip ? adapter->ip->prefix_len : 0;
	out->ip = adapter->ip ? adapter->ip->address : in6addr_any;
	out->has_cm = adapter->cm;
	out->mtu = verbs_mtu_bytes(adapter->port.attributes.active_mtu);
	out->rate_mbps = adapter->rate_mbps;
}

static void report_figures(struct findings *findings, const char *id, const char *subject,
			   const char *target, const struct trial_figures *figures)
{
	double gbps = figures->writes.bytes_per_second * 8 / 1e9;

	findings_add(findings, FINDING_OK, id, subject,
		     "%.3g Gb/s %s, %.1f us round trip, %.0f%% of a core", gbps, target,
		     figures->latency_us, figures->writes.cpu_percent)
		->figures =
		json_pack("{sf sf sf}", "bandwidthGbps", gbps, "latencyUs", figures->latency_us,
			  "cpuPercent", figures->writes.cpu_percent);
}

static void test_gpu_memory(struct meeting *meeting, const struct adapter *adapter,
			    const struct offer *theirs, double host_speed)
{
	struct findings *findings = meeting->findings;
	struct trial_figures figures = { 0 };
	struct session_test test = { adapter, adapter->gpu, meeting->session->limits.timeout_ms,
				     &figures };
	struct error err;

	if (session_run(meeting->session, &test, &err) < 0) {
		if (!meeting->session->broken.code)
			findings_add(findings, FINDING_FAIL, "peer-gpu-transfer", adapter->subject,
				     "%s", err.text)
				->fix = trial_fix(err.code, true);
		return;
	}
	report_figures(findings, "peer-gpu-transfer", adapter->subject,
		       arena_printf(&findings->arena, "from %s to %s memory",
				    adapter->gpu ? "GPU" : "host",
				    theirs->has_gpu ? "GPU" : "host"),
		       &figures);
	if (figures.writes.bytes_per_second < host_speed / 2)
		findings_add(findings, FINDING_WARN, "speed", adapter->subject,
			     "GPU memory reaches under half the bandwidth of host memory")
			->fix = "run `rdma-device-plugin doctor` on both nodes and see its acs, "
				"gpu-distance and pcie-link checks";
}

static const char *ip_fix(int code, bool roce)
{
	if (code == -EMSGSIZE)
		return "give the pods' interfaces one MTU, which the fabric carries";
	if (roce)
		return "RoCE passes, so look for a packet filter, and for an address that is in "
		       "use twice";
	return "RDMA by LID passes, but IPoIB does not: see that the parent interface is up on "
	       "both nodes, and that the pods are in one partition and have a route to each other";
}

static void test_cm(struct meeting *meeting, const struct adapter *adapter,
		    const struct offer *theirs, const char *address)
{
	struct findings *findings = meeting->findings;
	struct error err;

	if (!adapter->cm || meeting->session->there.lacks_librdmacm)
		return; /* reported already */
	if (!theirs->has_cm)
		findings_add(findings, FINDING_UNKNOWN, "peer-cm", adapter->subject,
			     "not tested: the other pod cannot use rdma_cm on %s", theirs->device)
			->fix = "see the other pod's report";
	else if (session_run_cm(meeting->session, adapter, &theirs->ip, &err) == 0)
		findings_add(findings, FINDING_OK, "peer-cm", adapter->subject,
			     "connected with %s through rdma_cm, and wrote and read back", address);
	else if (!meeting->session->broken.code)
		findings_add(findings, FINDING_FAIL, "peer-cm", adapter->subject, "with %s: %s",
			     address, err.text)
			->fix =
			verbs_port_is_roce(&adapter->port)
				? "see that each pod routes the other's address through this rail, "
				  "and that rdma_cm uses RoCE v2 on both nodes"
				: "see that each pod routes the other's address through this rail, "
				  "and that the subnet manager answers path queries";
}

/* Both pods decide from the two offers alone, so that they skip the same steps. */
static void test_addresses(struct meeting *meeting, const struct adapter *adapter,
			   const struct offer *theirs)
{
	struct session *session = meeting->session;
	struct findings *findings = meeting->findings;
	const char *obstacle = NULL;
	char address[INET6_ADDRSTRLEN];
	struct error err;

	if (!adapter->ip || !session->there.tests_ip || session->broken.code)
		return;
	if (IN6_IS_ADDR_UNSPECIFIED(&theirs->ip))
		obstacle = "the other pod has no usable IP address on this rail";
	else if (IN6_IS_ADDR_V4MAPPED(&theirs->ip) != IN6_IS_ADDR_V4MAPPED(&adapter->ip->address))
		obstacle = "one pod has IPv4 on this rail, and the other only IPv6";
	address_format(&theirs->ip, address);
	if (obstacle) {
		findings_add(findings, FINDING_UNKNOWN, "peer-ip", adapter->subject,
			     "IP and rdma_cm are not tested: %s", obstacle);
	} else if (IN6_ARE_ADDR_EQUAL(&theirs->ip, &adapter->ip->address)) {
		findings_add(findings, FINDING_FAIL, "peer-ip", adapter->subject,
			     "both pods have the address %s", address)
			->fix = "use an IPAM that gives each node a range of its own";
	} else if (session_run_ip(session, adapter, &theirs->ip, &err) == 0) {
		findings_add(findings, FINDING_OK, "peer-ip", adapter->subject,
			     "TCP passes between %s and %s", adapter->ip->ifname, address);
		test_cm(meeting, adapter, theirs, address);
	} else if (!session->broken.code) {
		/* A network policy stops TCP but not RoCE, which is all that NCCL needs. */
		bool filtered = theirs->roce && err.code != -EMSGSIZE;

		findings_add(findings, filtered ? FINDING_WARN : FINDING_FAIL, "peer-ip",
			     adapter->subject, "between %s and %s: %s", adapter->ip->ifname,
			     address, err.text)
			->fix = ip_fix(err.code, theirs->roce);
	}
}

static void test_rail(struct meeting *meeting, const struct pair *pair, struct outcome *outcome)
{
	const struct adapter *adapter = meeting->offered[pair->here];
	const struct offer *ours = &meeting->session->here.offers[pair->here];
	const struct offer *theirs = &meeting->session->there.offers[pair->there];
	struct findings *findings = meeting->findings;
	struct trial_figures figures = { 0 };
	struct session_test test = { adapter, NULL, meeting->session->limits.timeout_ms, &figures };
	char address[INET6_ADDRSTRLEN];
	struct error err;

	if (theirs->problem[0])
		findings_add(findings, FINDING_FAIL, "peer-transfer", adapter->subject,
			     "the other pod cannot use %s: %s", theirs->device, theirs->problem)
			->fix = "see the other pod's report";
	/* Our own problem, and unlike link types, have been reported already. */
	if (ours->problem[0] || theirs->problem[0] || ours->roce != theirs->roce)
		return;

	const char *target = arena_printf(&findings->arena, "to %s at %s", theirs->device,
					  address_format(&theirs->address, address));

	bool passed = session_run(meeting->session, &test, &err) == 0;

	/* Silence across rails needs no swapped cable to explain it. */
	outcome->failed = !passed && !pair->across;
	if (pair->across && !meeting->session->broken.code)
		pairing_judge_across(&meeting->pairing, pair, passed || err.code == -EMSGSIZE,
				     findings);
	if (!passed) {
		if (!meeting->session->broken.code)
			findings_add(findings, FINDING_FAIL, "peer-transfer", adapter->subject,
				     "%s: %s", target, err.text)
				->fix = trial_fix(err.code, false);
		return;
	}
	outcome->bytes_per_second = figures.writes.bytes_per_second;
	report_figures(findings, "peer-transfer", adapter->subject, target, &figures);
	if (ours->has_gpu || theirs->has_gpu)
		test_gpu_memory(meeting, adapter, theirs, outcome->bytes_per_second);
	test_addresses(meeting, adapter, theirs);
}

/* Tries the leader's adapter of one pair against the follower's adapter of another. */
static bool probe(struct meeting *meeting, size_t leaders, size_t followers)
{
	struct session *session = meeting->session;
	size_t here = meeting->pairing.pairs[session->leading ? leaders : followers].here;
	size_t there = meeting->pairing.pairs[session->leading ? followers : leaders].there;
	const struct adapter *adapter = meeting->offered[here];
	struct session_test test = {
		.adapter = adapter,
		.timeout_ms = session->limits.timeout_ms / PROBE_SHARE_OF_TIMEOUT,
	};
	struct error err;

	if (session_run(session, &test, &err) < 0)
		return false;
	findings_add(meeting->findings, FINDING_FAIL, "rails", adapter->subject,
		     "crossed: it reaches the other pod's %s instead of its own rail",
		     offer_name(&session->there.offers[there], &meeting->findings->arena))
		->fix = "swap the cables, or the rails' selectors, on one of the two nodes";
	return true;
}

/* Swapped cables silence both rails, so only rails that failed are tried against each other. */
static void look_for_crossings(struct meeting *meeting)
{
	size_t count = meeting->pairing.count;
	bool reached[PROTOCOL_MAX_RAILS] = { 0 };
	int probes = 0;

	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < count && meeting->outcomes[i].failed; j++) {
			if (i == j || !meeting->outcomes[j].failed || reached[j])
				continue;
			if (meeting->session->broken.code || probes++ == MAX_PROBES)
				return;
			reached[j] = probe(meeting, i, j);
			if (reached[j])
				break;
		}
	}
}

static void compare_speeds(const struct meeting *meeting)
{
	double fastest = 0;

	for (size_t i = 0; i < meeting->pairing.count; i++)
		fastest = MAX(fastest, meeting->outcomes[i].bytes_per_second);
	for (size_t i = 0; i < meeting->pairing.count; i++) {
		double speed = meeting->outcomes[i].bytes_per_second;

		if (speed > 0 && speed < fastest / 2)
			findings_add(meeting->findings, FINDING_WARN, "speed",
				     meeting->offered[meeting->pairing.pairs[i].here]->subject,
				     "it reaches only %.0f%% of the fastest rail's bandwidth",
				     100 * speed / fastest)
				->fix = "look for other traffic on the rail, and see the port and "
					"pcie-link checks of `rdma-device-plugin doctor`";
	}
}

/* Neither is a fault of a pod or a rail, so neither may fail --strict. */
static void note_what_is_left_out(struct meeting *meeting)
{
	const struct session *session = meeting->session;

	if (!session->there.tests_ip)
		findings_add(
			meeting->findings, FINDING_OK, "peer", "other pod",
			"IP and rdma_cm are left out, as its rdma-check is of an earlier release");
	else if (session->there.lacks_librdmacm && !session->here.lacks_librdmacm)
		findings_add(meeting->findings, FINDING_OK, "peer", "other pod",
			     "rdma_cm is left out, as its image has no usable librdmacm");
}

static void test_rails(struct meeting *meeting)
{
	struct session *session = meeting->session;

	note_what_is_left_out(meeting);
	pairing_make(&session->here, &session->there, session->leading, &meeting->pairing);
	pairing_judge(&meeting->pairing, meeting->findings);
	for (size_t i = 0; i < meeting->pairing.count && !session->broken.code; i++)
		test_rail(meeting, &meeting->pairing.pairs[i], &meeting->outcomes[i]);
	look_for_crossings(meeting);
	compare_speeds(meeting);
	if (session->broken.code)
		findings_add(meeting->findings, FINDING_FAIL, "peer", "other pod",
			     "the test was cut short: %s", session->broken.text)
			->fix = "see the other pod's log";
}

void peer_check(const struct check_options *options, const struct trial_limits *limits,
		const struct adapters *adapters, struct findings *findings)
{
	scoped(session) struct session session = {
		.channel = -1,
		.here = { .limits = *limits,
			  .tests_ip = true,
			  .tries_across = true,
			  .lacks_librdmacm = adapters->lacks_librdmacm },
	};
	struct meeting meeting = { .session = &session, .findings = findings };
	struct error err;

	if (adapters->count > PROTOCOL_MAX_RAILS) {
		findings_add(findings, FINDING_FAIL, "peer", "container",
			     "%zu devices are more than the limit of %d", adapters->count,
			     PROTOCOL_MAX_RAILS)
			->fix = "choose some with --device";
		return;
	}
	for_each(adapter, adapters->items, adapters->count) {
		if (adapter->aside)
			continue;
		meeting.offered[session.here.offer_count] = adapter;
		make_offer(adapter, &session.here.offers[session.here.offer_count++]);
	}
	if (session_open(&session, options, &err) < 0)
		findings_add(findings, FINDING_FAIL, "peer", "other pod", "%s", err.text)->fix =
			"run one release with --listen in one pod and --connect in the other, "
			"within --wait seconds; network policies must let the TCP port through";
	else
		test_rails(&meeting);
}
