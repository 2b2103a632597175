#include <stdio.h>
#include <unistd.h>

#include "cmd/rdma-device-plugin/arguments.h"
#include "pkg/daemon/daemon.h"
#include "pkg/daemon/doctor/doctor.h"
#include "pkg/tools/inspect/inspect.h"
#include "pkg/tools/install/clean_nodes.h"
#include "pkg/tools/install/install.h"

enum { EXIT_USAGE = 2 };

static int complain(const struct error *err, int status)
{
	fprintf(stderr, "rdma-device-plugin: %s\n", err->text);
	return status;
}

static int print(const struct text *text, int status)
{
	return fd_write_all(STDOUT_FILENO, text->bytes, text->len) < 0 ? EXIT_FAILURE : status;
}

static int report(const struct arguments *arguments)
{
	scoped(offline_view) struct offline_view offline = { 0 };
	scoped(findings) struct findings findings = { 0 };
	scoped(text) struct text out = { 0 };
	struct error err;

	if (offline_view_compute(&arguments->options, &offline, &err) < 0)
		return complain(&err, EXIT_FAILURE);
	if (str_eq(arguments->command, "inspect")) {
		(arguments->json ? inspect_json : inspect_text)(&offline, &out);
		return print(&out, EXIT_SUCCESS);
	}
	doctor_examine(offline.view, &arguments->options, &findings);
	(arguments->json ? doctor_render_json : doctor_render_text)(&findings, &out);
	return print(&out, doctor_failed(&findings) ? EXIT_FAILURE : EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
	struct arguments arguments = { 0 };
	struct error err;

	if (argc < 1)
		return EXIT_USAGE;
	if (str_eq(path_base(argv[0]), "sh"))
		return module_wait_main(argc, argv);
	if (argc > 1 && str_eq(argv[1], "install-cni"))
		return install_cni_main(argc - 1, argv + 1);
	if (argc > 1 && str_eq(argv[1], "clean-nodes"))
		return clean_nodes_main(argc - 1, argv + 1);
	if (arguments_parse(argc, argv, &arguments, &err) < 0)
		return complain(&err, EXIT_USAGE);

	scoped(text) struct text usage = arguments.usage;

	if (usage.len)
		return print(&usage, EXIT_SUCCESS);
	if (arguments.version)
		return puts("rdma-device-plugin " RDMA_VERSION) < 0;
	if (arguments.command)
		return report(&arguments);

	/* gRPC's threads and the workers are still running, so no destructor may. */
	_exit(daemon_run(&arguments.options, &err) < 0 ? complain(&err, EXIT_FAILURE)
						       : EXIT_SUCCESS);
}
