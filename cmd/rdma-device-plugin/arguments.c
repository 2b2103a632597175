#include "cmd/rdma-device-plugin/arguments.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

#include "pkg/base/file.h"
#include "pkg/base/flags.h"
#include "pkg/base/log.h"
#include "pkg/common/journal/summary.h"
#include "pkg/common/node_identity.h"
#include "pkg/common/ovsdb/ovsdb.h"

#define STATE_DIR "/var/lib/rdma-device-plugin"
#define NRI_SOCKET "/var/run/nri/nri.sock"
#define SHARED_PEER_CONFIG "/k8s-rdma-shared-dev-plugin/config.json"
#define SRIOV_PEER_CONFIG "/etc/pcidp/config.json"

static const char usage[] =
	"Usage: rdma-device-plugin [flags]              offer RDMA devices to the kubelet\n"
	"       rdma-device-plugin inspect [flags]      show functions, rails and pools\n"
	"       rdma-device-plugin doctor [flags]       check the node for RDMA and GPUDirect\n"
	"       rdma-device-plugin install-cni --help   install the CNI binary\n"
	"       rdma-device-plugin clean-nodes --help   remove our labels from all Nodes\n"
	"\n"
	"Flags (--some-flag can also be set as RDMA_DP_SOME_FLAG):\n";

/* The two Go plugins' DaemonSets can run side by side, so each keeps a ledger of its own. */
static void apply_defaults(const char *program, struct options *options)
{
	bool shared = str_eq(program, "k8s-rdma-shared-dp"), sriov = str_eq(program, "sriovdp");

	if (!options->config_file && !shared && (sriov || file_exists(AT_FDCWD, SRIOV_PEER_CONFIG)))
		options->config_file = SRIOV_PEER_CONFIG;
	if (!options->config_file && (shared || file_exists(AT_FDCWD, SHARED_PEER_CONFIG)))
		options->config_file = SHARED_PEER_CONFIG;
	options->state_optional = !options->state_dir;
	if (options->state_dir)
		return;
	if (shared || str_eq(options->config_file, SHARED_PEER_CONFIG))
		options->state_dir = STATE_DIR "/shared";
	else
		options->state_dir = STATE_DIR;
}

/* The SR-IOV plugin's manifests give a number, and 10 is their ordinary level. */
static int set_log_level(const char *name, struct error *err)
{
	enum log_level level = LEVEL_INFO;
	long long verbosity;

	if (!log_level_parse(name, &level) && !str_to_long(name, 10, 0, INT32_MAX, &verbosity))
		return error_set(
			err, -EINVAL,
			"--log-level: expected error, warning, info or debug, found \"%s\"", name);
	log_set_level(level);
	return 0;
}

/* The name goes into the paths of requests. */
static bool is_node_name(const char *name)
{
	size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.");

	return !name[len] && len <= NODE_NAME_MAX && name[0] != '.';
}

static int check(struct arguments *arguments, struct error *err)
{
	static const char *const commands[] = { "inspect", "doctor", "install-cni", "clean-nodes",
						NULL };
	struct options *options = &arguments->options;
	const char *command = arguments->command;

	if (command && !str_eq(command, "inspect") && !str_eq(command, "doctor"))
		return error_set(err, -EINVAL,
				 "unknown command \"%s\"; did you mean \"%s\"? See --help", command,
				 str_or(str_suggest(command, commands), "inspect"));
	if (arguments->json && !command)
		return error_set(err, -EINVAL, "--json goes with inspect or doctor");
	/* These become paths on the host, in the kubelet's hands. */
	if (options->state_dir[0] != '/' || options->kubelet_root[0] != '/')
		return error_set(err, -EINVAL,
				 "--state-dir and --kubelet-root must be absolute paths");
	options->metrics_address = str_or(options->metrics_address, NULL);
	options->node_name = str_or(options->node_name, NULL);
	options->resource_prefix = str_or(options->resource_prefix, NULL);
	if (options->node_name && !is_node_name(options->node_name))
		return error_set(
			err, -EINVAL,
			"--node-name: expected up to %d lower-case letters, digits, '-' and "
			"'.', found \"%s\"",
			NODE_NAME_MAX, options->node_name);
	return 0;
}

int arguments_parse(int argc, char **argv, struct arguments *out, struct error *err)
{
	struct options *o = &out->options;
	const char *program = path_base(argv[0]), *level = "info", *ignored = NULL;
	bool v_is_verbosity = str_eq(program, "sriovdp"), help = false, unused = false;
	const struct flag flags[] = {
		{ "config-file", "PATH",
		  "pools and rails, or a Go plugin's config (default: three pools)",
		  .text = &o->config_file },
		{ "resource-prefix", "PREFIX", "in place of nvidia.com",
		  .text = &o->resource_prefix },
		{ "kubelet-root", "DIR", "the kubelet's root (/var/lib/kubelet)",
		  .text = &o->kubelet_root },
		{ "host-root", "DIR", "where sys, dev and proc are read (/)",
		  .text = &o->host_root },
		{ "state-dir", "DIR", "the same path on the host (" STATE_DIR ")",
		  .text = &o->state_dir },
		{ "cni-state-dir", "DIR", "the CNI's journal (" JOURNAL_DIR ")",
		  .text = &o->cni_state_dir },
		{ "cni-bin-dir", "DIR", "where the host has rdma-cni; turns on the sweep",
		  .text = &o->cni_bin_dir },
		{ "check-binary", "PATH", "a file to show in containers as /run/rdma/rdma-check",
		  .text = &o->check_binary },
		{ "node-name", "NAME", "this node's name in the cluster", .text = &o->node_name },
		{ "nri-socket", "PATH", "the runtime's NRI socket (" NRI_SOCKET ")",
		  .text = &o->nri_socket },
		{ "ovs-socket", "PATH", "Open vSwitch's database (" OVSDB_SOCKET ")",
		  .text = &o->ovs_socket },
		{ "use-cdi", NULL, "hand out devices by CDI name", .on = &o->use_cdi },
		{ "metrics-address", "IP:PORT", "serve /metrics, /healthz and /readyz",
		  .text = &o->metrics_address },
		{ "log-level", "LEVEL", "error, warning, info or debug (info)", .text = &level },
		{ "json", NULL, "with inspect or doctor: print JSON", .on = &out->json },
		{ "version", NULL, "print the version", .on = &out->version },
		{ "help", NULL, "print this text", .on = &help },
		{ "h", .on = &help },
		/* The Go plugins' flags. The log always goes to standard error. */
		{ "v", .text = v_is_verbosity ? &ignored : NULL,
		  .on = v_is_verbosity ? NULL : &out->version },
		{ "log-dir", .text = &ignored },
		{ "log_dir", .text = &ignored },
		{ "log_backtrace_at", .text = &ignored },
		{ "stderrthreshold", .text = &ignored },
		{ "vmodule", .text = &ignored },
		{ "logtostderr", .on = &unused },
		{ "alsologtostderr", .on = &unused },
		{ 0 },
	};
	int words = 0;

	*o = (struct options){ .kubelet_root = "/var/lib/kubelet",
			       .host_root = "/",
			       .nri_socket = NRI_SOCKET,
			       .ovs_socket = OVSDB_SOCKET,
			       .cni_state_dir = JOURNAL_DIR };
	if (flags_from_environment(flags, "RDMA_DP_", err) < 0 ||
	    flags_parse(flags, argc, argv, &words, err) < 0 || set_log_level(level, err) < 0)
		return err->code;
	if (words > 1)
		return error_set(err, -EINVAL, "unexpected \"%s\"; see --help", argv[2]);
	out->command = words ? argv[1] : NULL;
	if (help) {
		text_printf(&out->usage, "%s", usage);
		flags_usage(flags, &out->usage);
	}
	apply_defaults(program, o);
	return check(out, err);
}
