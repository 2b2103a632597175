#include "pkg/daemon/model/config/config.h"

#include <errno.h>
#include <limits.h>

#include "pkg/base/encoding.h"
#include "pkg/daemon/model/config/formats.h"

/* Events bring every known change, so the periodic rescan is only a safeguard. A "configList" file
 * has the period of the plugin that it is from.
 */
enum { DEFAULT_RESCAN_SECONDS = 600, CONFIG_LIST_RESCAN_SECONDS = 60 };

static int check_prefix_flag(const char *prefix, struct error *err)
{
	if (!str_empty(prefix) && resource_prefix_check(prefix, err) < 0)
		return error_wrap(err, "--resource-prefix");
	return 0;
}

/* The caller owns the reader's config, which is new and empty. */
static struct reader new_reader(const char *file, const char *prefix)
{
	struct config *config = xcalloc(1, sizeof(*config));

	config->rescan_seconds = DEFAULT_RESCAN_SECONDS;
	return (struct reader){
		.config = config, .arena = &config->arena, .file = file, .prefix = prefix
	};
}

static int check_totals(const struct config *config, struct error *err)
{
	int slots = 0;

	for_each(pool, config->pools, config->pool_count)
		slots += pool->mode == POOL_SHARED ? pool->slots : 0;
	if (slots > CONFIG_MAX_TOTAL_SLOTS)
		return error_set(err, -EINVAL,
				 "key \"rdmaHcaMax\": the pools have %d slots together, which is "
				 "more than the limit of %d",
				 slots, CONFIG_MAX_TOTAL_SLOTS);
	return 0;
}

static int read_document(struct reader *reader, const char *bytes, size_t len, struct error *err)
{
	struct config *config = reader->config;

	if (document_parse(bytes, len, &config->document, err) < 0)
		return err->code;
	if (document_get(config->document, "configList"))
		config->rescan_seconds = CONFIG_LIST_RESCAN_SECONDS;
	if (document_int(config->document, "periodicUpdateInterval", 0, INT_MAX,
			 &config->rescan_seconds, err) < 0)
		return err->code;
	encoding_to_utf8(bytes, len, &reader->source);

	int rc = is_compat_format(config->document) ? compat_formats_read(reader, err)
						    : own_format_read(reader, err);

	drop_text(&reader->source);
	if (rc < 0)
		return *reader->where ? error_wrap(err, "%s", reader->where) : rc;
	return check_totals(config, err);
}

int config_parse(const char *name, const char *bytes, size_t len, const char *prefix,
		 struct config **out, struct error *err)
{
	struct reader reader = new_reader(name, prefix);
	scoped(config) struct config *config = reader.config;

	if (check_prefix_flag(prefix, err) < 0)
		return err->code;
	if (read_document(&reader, bytes, len, err) < 0) {
		make_printable(err->text);
		return error_wrap(err, "%s", name);
	}
	*out = take(config);
	return 0;
}

int config_load(const char *path, const char *prefix, struct config **out, struct error *err)
{
	scoped(text) struct text content = { 0 };

	if (path) {
		if (file_read(AT_FDCWD, path, DOCUMENT_MAX_BYTES, &content, err) < 0)
			return err->code;
		return config_parse(path, text_str(&content), content.len, prefix, out, err);
	}
	if (check_prefix_flag(prefix, err) < 0)
		return err->code;

	struct reader reader = new_reader(NULL, prefix);

	own_format_add_defaults(&reader);
	*out = reader.config;
	return 0;
}

void config_free(struct config *config)
{
	if (!config)
		return;
	json_decref(config->document);
	drop_arena(&config->arena);
	free(config);
}
