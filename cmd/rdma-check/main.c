/* rdma-check: run in a pod, before the job, to prove that RDMA and GPUDirect work there. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "pkg/base/flags.h"
#include "pkg/check/check.h"

enum { EXIT_USAGE = 2 };

static const char usage[] =
	"Usage: rdma-check [flags]\n\n"
	"Proves that this pod's RDMA devices, and its GPUs' paths to them, work.\n"
	"Exits 0 if no check fails, 1 if one does, and 2 on a bad command line.\n\n";

struct command {
	struct check_options options;
	bool json;
	bool strict;
	bool help;
	bool version;
};

struct output {
	int fd;
	bool json;
	size_t shown;
};

static int refuse_conflicts(const struct check_options *options, struct error *err)
{
	bool has_peer = options->listen || options->connect;

	if (options->listen && options->connect)
		return error_set(err, -EINVAL,
				 "give --listen to one pod and --connect to the other");
	if (options->connect && !*options->connect)
		return error_set(err, -EINVAL, "--connect needs a host name or an address");
	if (options->no_rdma && (has_peer || options->devices || options->register_mib))
		return error_set(
			err, -EINVAL,
			"--no-rdma excludes --listen, --connect, --device and --register-mib");
	if (options->no_gpu && (options->no_rdma || options->require_gpu || options->storage))
		return error_set(err, -EINVAL,
				 "--no-gpu excludes --no-rdma, --require-gpu and --storage");
	return 0;
}

/* Appends the flags' descriptions to help. */
static int parse_command(int argc, char **argv, struct command *out, struct text *help,
			 struct error *err)
{
	struct check_options *options = &out->options;
	const struct flag flags[] = {
		{ "json", NULL, "print one JSON object", .on = &out->json },
		{ "strict", NULL, "also exit 1 on a warning or an unknown", .on = &out->strict },
		{ "device", "A,B", "check only these RDMA devices", .text = &options->devices },
		{ "gid-index", "N", "use this GID instead of finding the pod's own",
		  .number = &options->gid_index, .max = 255 },
		{ "min-lock-mib", "N", "lowest memory lock limit that passes (1024)",
		  .number = &options->min_lock_mib, .max = 1 << 30 },
		{ "register-mib", "N", "also register this much memory with each device",
		  .number = &options->register_mib, .min = 1, .max = 1 << 24 },
		{ "no-rdma", NULL, "check only the GPUs, and --storage", .on = &options->no_rdma },
		{ "no-gpu", NULL, "leave the GPUs alone", .on = &options->no_gpu },
		{ "require-gpu", NULL, "fail if there is no GPU", .on = &options->require_gpu },
		{ "listen", NULL, "wait for another pod and test every rail with it",
		  .on = &options->listen },
		{ "connect", "HOST", "test every rail with the pod that listens there",
		  .text = &options->connect },
		{ "port", "N", "TCP port on which the pods meet (18516)", .number = &options->port,
		  .min = 1, .max = 65535 },
		{ "wait", "SECONDS", "how long to wait for the other pod (120)",
		  .number = &options->wait_seconds, .min = 1, .max = 86400 },
		{ "size-kib", "N", "size of one message (256)", .number = &options->size_kib,
		  .min = 1, .max = CHECK_MAX_SIZE_KIB },
		{ "measure-ms", "N", "time for each bandwidth figure (500)",
		  .number = &options->measure_ms, .min = 1, .max = CHECK_MAX_MS },
		{ "timeout-ms", "N", "time after which a transfer has failed (10000)",
		  .number = &options->timeout_ms, .min = CHECK_MIN_TIMEOUT_MS,
		  .max = CHECK_MAX_MS },
		{ "storage", "PATH", "test GPUDirect Storage in this directory, or on this file",
		  .text = &options->storage },
		{ "storage-mib", "N", "how much to read there (256)",
		  .number = &options->storage_mib, .min = 1, .max = 1 << 20 },
		{ "version", NULL, "print the version", .on = &out->version },
		{ "help", NULL, "print this text", .on = &out->help },
		{ "h", .on = &out->help },
		{ 0 },
	};

	*options = (struct check_options){
		.gid_index = -1,
		.min_lock_mib = 1024,
		.port = 18516,
		.wait_seconds = 120,
		.size_kib = 256,
		.measure_ms = 500,
		.timeout_ms = 10000,
		.storage_mib = 256,
	};
	flags_usage(flags, help);
	if (flags_parse(flags, argc, argv, NULL, err) < 0)
		return err->code;
	return refuse_conflicts(options, err);
}

static void show_progress(const struct findings *findings, void *context)
{
	struct output *output = context;
	scoped(text) struct text lines = { 0 };

	while (!output->json && output->shown < findings->count)
		finding_render(&findings->items[output->shown++], &lines);
	fd_write_all(output->fd, lines.bytes, lines.len);
}

static int show_result(const struct output *output, const struct findings *findings, bool passed)
{
	scoped(json) json_t *report = must(json_pack("{si sb so}", "version", 1, "passed", passed,
						     "checks", findings_json(findings)));
	scoped(text) struct text text = { 0 };

	if (output->json) {
		json_render(report, JSON_INDENT(2) | JSON_REAL_PRECISION(6), &text);
	} else {
		text_printf(&text, "%s: ", passed ? "PASSED" : "FAILED");
		findings_render_totals(findings, &text);
	}
	return fd_write_all(output->fd, text.bytes, text.len);
}

static int run(const struct command *command)
{
	/* The libraries that get loaded may print, and that must not end up inside the report. */
	struct output output = { fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), command->json, 0 };
	scoped(findings) struct findings findings = { 0 };

	dup2(STDERR_FILENO, STDOUT_FILENO);
	check_run(&command->options, &findings, show_progress, &output);

	bool passed = command->strict ? findings_count(&findings, FINDING_OK) == findings.count
				      : findings_count(&findings, FINDING_FAIL) == 0;

	if (show_result(&output, &findings, passed) < 0) {
		perror("rdma-check: cannot write the report");
		return EXIT_FAILURE;
	}
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	scoped(text) struct text help = { 0 };
	struct command command = { 0 };
	struct error err;

	if (parse_command(argc, argv, &command, &help, &err) < 0) {
		fprintf(stderr, "rdma-check: %s\n", err.text);
		return EXIT_USAGE;
	}
	if (command.help)
		printf("%s%s", usage, text_str(&help));
	else if (command.version)
		printf("rdma-check %s\n", RDMA_VERSION);
	else
		return run(&command);
	return EXIT_SUCCESS;
}
