#include "pkg/daemon/host/runtime.h"

#include <string.h>

#include "pkg/base/file.h"
#include "pkg/kernel/sysfs/sysfs.h"

enum { CONFIG_MAX_BYTES = 1024 * 1024 };

bool runtime_is_crio(const char *host_root)
{
	scoped(mem) char *socket = xprintf("%s/" HOST_FILES "/run/crio/crio.sock", host_root);

	return file_exists(AT_FDCWD, socket);
}

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, " \t");
}

/* The text from the value of the first line that sets the key, in whichever table; or "". */
static const char *value_of(const char *toml, const char *key)
{
	for (const char *line = toml; line; line = strchr(line, '\n')) {
		line += *line == '\n';

		const char *rest = str_after(skip_blanks(line), key);

		if (rest && *skip_blanks(rest) == '=')
			return skip_blanks(skip_blanks(rest) + 1);
	}
	return "";
}

enum cdi_setting runtime_containerd_cdi(const char *host_root)
{
	scoped(mem) char *path = xprintf("%s/" HOST_FILES CONTAINERD_CONFIG, host_root);
	scoped(text) struct text content = { 0 };
	struct error ignored;

	if (file_read(AT_FDCWD, path, CONFIG_MAX_BYTES, &content, &ignored) < 0)
		return CDI_UNKNOWN;

	const char *toml = text_str(&content);
	const char *enabled = value_of(toml, "enable_cdi"), *imports = value_of(toml, "imports");
	const char version = *value_of(toml, "version");

	/* An imported file may turn it on, as that of NVIDIA's toolkit does. */
	if (str_after(enabled, "false"))
		return !*imports || str_after(imports, "[]") ? CDI_OFF : CDI_UNKNOWN;
	/* Version 3 of the file came with containerd 2.0, where CDI is on by default. */
	return str_after(enabled, "true") || (version >= '3' && version <= '9') ? CDI_ON
										: CDI_UNKNOWN;
}
