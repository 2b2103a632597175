#include "pkg/check/nccl.h"

#include <arpa/inet.h>
#include <pwd.h>
#include <unistd.h>

#include "pkg/base/file.h"

#define OUR_FILE "/run/rdma/nccl.conf"

enum { MAX_CONF_BYTES = 1024 * 1024, MAPPED_BITS = 96 };

/* Each line that it appends follows a newline. NCCL passes over a file that it cannot read. */
static void read_conf_file(const char *path, struct text *out)
{
	scoped(text) struct text file = { 0 };
	struct error ignored;

	if (path && file_read(AT_FDCWD, path, MAX_CONF_BYTES, &file, &ignored) == 0)
		text_printf(out, "\n%s", text_str(&file));
}

/* NULL for a user who has no home. The caller frees it. */
static char *users_file(void)
{
	const struct passwd *user = getpwuid(getuid());

	return user ? xprintf("%s/.nccl.conf", user->pw_dir) : NULL;
}

static void read_conf_files(struct text *out)
{
	scoped(mem) char *in_home = users_file();

	read_conf_file(str_or(getenv("NCCL_CONF_FILE"), in_home), out);
	read_conf_file("/etc/nccl.conf", out);
}

/* The first definition wins, even an empty one. Gives "" if there is none. */
static const char *setting(const char *name, const struct text *conf, struct arena *arena)
{
	const char *value = getenv(name);
	const char *start = arena_printf(arena, "\n%s=", name);
	const char *line = strstr(text_str(conf), start);

	if (value || !line)
		return str_or(value, "");
	value = line + strlen(start);
	return arena_printf(arena, "%.*s", (int)strcspn(value, "\n"), value);
}

/* NCCL reads numbers in any base of C, and takes text that is none for 0. */
static long long number_or(const char *text, long long fallback)
{
	return *text ? strtoll(text, NULL, 0) : fallback;
}

/* NCCL ignores a range that has no length, or that is not of the chosen family. */
static void parse_range(const char *text, struct nccl_settings *out, struct arena *arena)
{
	const char *slash = strchr(text, '/');
	int skipped = out->ipv6 ? 0 : MAPPED_BITS;

	if (!slash)
		return;

	const char *address = arena_printf(arena, "%s%.*s",
					   out->ipv6 ? "" : "::ffff:", (int)(slash - text), text);
	long bits = strtol(slash + 1, NULL, 10);

	if (inet_pton(AF_INET6, address, &out->range) == 1 && bits > 0 && bits <= 128 - skipped)
		out->range_bits = skipped + (int)bits;
}

struct nccl_settings nccl_settings_read(void)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(text) struct text conf = { 0 };

	read_conf_files(&conf);

	struct nccl_settings settings = {
		.gid_index = number_or(setting("NCCL_IB_GID_INDEX", &conf, &arena), -1),
		.roce_version = number_or(setting("NCCL_IB_ROCE_VERSION_NUM", &conf, &arena), 2),
		.ipv6 = str_eq(setting("NCCL_IB_ADDR_FAMILY", &conf, &arena), "AF_INET6"),
	};

	parse_range(setting("NCCL_IB_ADDR_RANGE", &conf, &arena), &settings, &arena);
	return settings;
}

/* The first NCCL_ setting of the file that neither the environment nor conf has as it is there. */
static const char *first_lost(const char *path, const struct text *conf, struct arena *arena)
{
	scoped(text) struct text file = { 0 };

	read_conf_file(path, &file);
	for (const char *line = text_str(&file); (line = strstr(line, "\nNCCL_"));) {
		size_t len = strcspn(++line, "=\n");
		const char *name = arena_printf(arena, "%.*s", (int)len, line);

		if (line[len] == '=' && !getenv(name) &&
		    !str_eq(setting(name, &file, arena), setting(name, conf, arena)))
			return name;
	}
	return NULL;
}

void nccl_judge_files(struct findings *findings)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(text) struct text conf = { 0 };
	scoped(text) struct text ours = { 0 };
	scoped(mem) char *in_home = users_file();

	read_conf_files(&conf);
	read_conf_file(OUR_FILE, &ours);
	if (str_eq(getenv("NCCL_CONF_FILE"), OUR_FILE)) {
		const char *lost = first_lost(in_home, &conf, &arena);

		if (lost)
			findings_add(findings, FINDING_WARN, "nccl-conf", "container",
				     "NCCL will not read %s, which sets %.64s, because "
				     "NCCL_CONF_FILE takes its place",
				     in_home, lost)
				->fix =
				"source /run/rdma/env, which loads it, or move its lines to "
				"/etc/nccl.conf";
	} else if (strstr(text_str(&ours), "\nNCCL_IB_HCA=") &&
		   !*setting("NCCL_IB_HCA", &conf, &arena)) {
		findings_add(findings, FINDING_WARN, "nccl-conf", "container",
			     "NCCL_CONF_FILE does not name " OUR_FILE
			     ", so NCCL is not told which devices are the job's")
			->fix = "source /run/rdma/env";
	}
}

static bool is_ipv6(const struct gid_entry *entry)
{
	return !IN6_IS_ADDR_V4MAPPED(&entry->address);
}

static bool is_routable(const struct gid_entry *entry)
{
	return !IN6_IS_ADDR_UNSPECIFIED(&entry->address) && !IN6_IS_ADDR_LINKLOCAL(&entry->address);
}

static int roce_version(const struct gid_entry *entry)
{
	return str_eq(entry->type, "RoCE v2") ? 2 : entry->type[0] ? 1 : -1;
}

/* NCCL starts at entry 0 and leaves an entry only for a better family or RoCE version. */
static bool is_better(const struct nccl_settings *settings, const struct gid_entry *entry,
		      const struct gid_entry *best)
{
	if (is_ipv6(entry) != settings->ipv6 ||
	    !address_shares_prefix(&entry->address, &settings->range, settings->range_bits))
		return false;
	if (is_ipv6(best) != settings->ipv6)
		return true;
	return is_routable(entry) && roce_version(entry) == settings->roce_version &&
	       (roce_version(best) != settings->roce_version || !is_routable(best));
}

long long nccl_choose_gid(const struct nccl_settings *settings, const struct gid_table *table)
{
	size_t best = 0;

	if (settings->gid_index >= 0)
		return settings->gid_index;
	for (size_t i = 1; i < table->count; i++) {
		if (is_better(settings, &table->items[i], &table->items[best]))
			best = i;
	}
	return (long long)best;
}

static const char *fix_for(const struct gid_entry *own, int own_index, struct arena *arena)
{
	char text[INET6_ADDRSTRLEN];

	return arena_printf(arena,
			    "source /run/rdma/env, and override none of its NCCL_ variables. With "
			    "only this device, set %sNCCL_IB_ADDR_RANGE=%s/%d or "
			    "NCCL_IB_GID_INDEX=%d; where no setting suits every device, use VFs",
			    is_ipv6(own) ? "NCCL_IB_ADDR_FAMILY=AF_INET6 with " : "",
			    address_format(&own->address, text), is_ipv6(own) ? 128 : 32,
			    own_index);
}

void nccl_judge(const struct nccl_settings *settings, const struct gid_table *table,
		const struct own_addresses *own, int own_index, const char *subject,
		struct findings *findings)
{
	long long index = nccl_choose_gid(settings, table);
	const struct gid_entry *chosen = gid_table_at(table, index);
	char text[INET6_ADDRSTRLEN];
	struct finding *finding;

	address_format(&chosen->address, text);
	if (gid_owner(chosen, own)) {
		finding = findings_add(findings, FINDING_OK, "gid-index", subject,
				       "NCCL will take GID %lld, which is this pod's", index);
	} else {
		finding = settings->gid_index >= 0
				  ? findings_add(findings, FINDING_WARN, "gid-index", subject,
						 "NCCL_IB_GID_INDEX is %lld, but this pod's "
						 "address has index %d",
						 index, own_index)
				  : findings_add(findings, FINDING_WARN, "gid-index", subject,
						 "NCCL will take GID %lld (%s, %s), but this pod's "
						 "address has index %d",
						 index, text, str_or(chosen->type, "empty"),
						 own_index);
		finding->fix = fix_for(gid_table_at(table, own_index), own_index, &findings->arena);
	}
	finding->figures = json_pack("{sI}", "ncclGidIndex", (json_int_t)index);
}
