/*
 * The checks "kubelet", "nri" and "cni". A container sees only the host folders that are mounted
 * into it, so a folder that is not there proves nothing; a file missing from a folder that is there
 * does.
 */
#include "pkg/daemon/doctor/exam.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "pkg/base/unix_socket.h"
#include "pkg/common/assignments.h"

/* Returns 0 if something listens there, or a negative errno. Nothing is sent. */
static int knock(const char *path)
{
	struct error ignored;
	scoped(fd) int fd = unix_socket_connect(path, &ignored);

	return fd >= 0 || fd == -EAGAIN ? 0 : fd;
}

static void check_socket(struct exam *exam, const char *directory, enum finding_status without,
			 const char *consequence)
{
	const char *path = phrase(exam, "%s/kubelet.sock", directory);
	int rc = knock(path);

	if (rc == 0)
		report(exam, FINDING_OK, NULL, "the kubelet listens on %s", path);
	else if (!file_exists(AT_FDCWD, directory))
		report(exam, FINDING_UNKNOWN,
		       "mount that folder from the host, and give --kubelet-root if the kubelet "
		       "has another --root-dir",
		       "%s cannot be seen from here", directory);
	else if (rc == -ENOENT || rc == -ECONNREFUSED)
		report(exam, without,
		       "start the kubelet; if it runs, compare its --root-dir with --kubelet-root",
		       "nothing listens on %s: %s", path, consequence);
	else
		report(exam, FINDING_UNKNOWN, "run doctor as root", "cannot connect to %s: %s",
		       path, strerror(-rc));
}

static bool needs_pod_resources(const struct config *config)
{
	for (size_t i = 0; i < config->pool_count; i++) {
		const struct pool_config *pool = &config->pools[i];

		if (pool->allocation == ALLOCATION_GPU || pool->network || pool->namespaces.count)
			return true;
	}
	return false;
}

void check_kubelet(struct exam *exam)
{
	bool needed = needs_pod_resources(exam->config);

	exam->subject = "registration";
	check_socket(exam, DEVICE_PLUGIN_DIR, FINDING_FAIL, "no resource can be offered");
	exam->subject = "PodResources";
	check_socket(exam, phrase(exam, "%s/pod-resources", exam->options->kubelet_root),
		     needed ? FINDING_FAIL : FINDING_WARN,
		     needed ? "pods that hold a pool with \"allocation\": \"gpu\", a \"network\" "
			      "or \"namespaces\" cannot start"
			    : "/run/rdma describes only one pool of each container");
}

/*
 * As knock, but unseen: the runtime would log each connection as a plugin that failed. The kernel
 * tells a socket of the wrong type from one that nothing holds.
 */
static int peek(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	scoped(fd) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (!str_copy(address.sun_path, sizeof(address.sun_path), path))
		return -ENAMETOOLONG;
	if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return -EPROTOTYPE;
	return errno == EPROTOTYPE ? 0 : -errno;
}

void check_nri(struct exam *exam)
{
	const char *path = exam->options->nri_socket;
	scoped(text) struct text pools = { 0 };

	for_each(pool, exam->config->pools, exam->config->pool_count) {
		if (pool->memlock)
			text_join(&pools, ", ", pool->resource_name);
	}
	if (!pools.len)
		return;

	int rc = peek(path);

	exam->subject = "memlock";
	if (rc == 0)
		report(exam, FINDING_OK, NULL, "the runtime's NRI listens on %s", path);
	else if (rc == -ENOENT || rc == -ECONNREFUSED)
		report(exam, FINDING_WARN,
		       "turn NRI on (containerd: disable = false under "
		       "[plugins.\"io.containerd.nri.v1.nri\"]; CRI-O: enable_nri = true under "
		       "[crio.nri]), restart the runtime, and mount the socket's folder from the "
		       "host",
		       "nothing listens on %s, so holders of %s keep the runtime's limit on locked "
		       "memory",
		       path, text_str(&pools));
	else
		report(exam, FINDING_UNKNOWN, "run doctor as root, and check --nri-socket",
		       "cannot connect to %s: %s", path, strerror(-rc));
}

/* Where a folder of the host appears here, or NULL. */
static const char *visible_at(struct exam *exam, const char *directory, bool may_be_mounted)
{
	const char *below_root = phrase(exam, "%s%s", exam->options->host_root, directory);

	if (file_exists(AT_FDCWD, below_root))
		return below_root;
	return may_be_mounted && file_exists(AT_FDCWD, directory) ? directory : NULL;
}

static bool has_plugin(struct exam *exam, const char *directory)
{
	struct stat status;

	return stat(phrase(exam, "%s/rdma-cni", directory), &status) == 0 &&
	       S_ISREG(status.st_mode) && (status.st_mode & S_IXUSR) && status.st_size;
}

void check_cni(struct exam *exam)
{
	static const char *usual[] = { "/opt/cni/bin", "/var/lib/cni/bin", "/usr/lib/cni" };
	const char *flag = exam->options->cni_bin_dir;
	const struct strings places =
		flag ? (struct strings){ &flag, 1 } : (struct strings){ usual, ARRAY_SIZE(usual) };
	scoped(text) struct text searched = { 0 };

	exam->subject = "rdma-cni";
	for (size_t i = 0; i < places.count; i++) {
		const char *directory = visible_at(exam, places.items[i], flag);

		if (directory && has_plugin(exam, directory)) {
			report(exam, FINDING_OK, NULL, "it is installed in %s", places.items[i]);
			return;
		}
		if (directory)
			text_join(&searched, " or ", places.items[i]);
	}
	if (!searched.len)
		report(exam, FINDING_UNKNOWN,
		       "give --cni-bin-dir, and mount that folder from the host at the same path",
		       "%s cannot be seen from here", str_or(flag, "the CNI plugins' folder"));
	else
		report(exam, flag ? FINDING_FAIL : FINDING_WARN,
		       "restart the DaemonSet's pod, or run \"rdma-device-plugin install-cni "
		       "--bin-dir=DIR\" with the container runtime's plugin folder",
		       "there is no executable rdma-cni in %s, so networks of that type cannot "
		       "attach",
		       text_str(&searched));
}
