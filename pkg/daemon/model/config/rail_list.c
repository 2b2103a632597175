/* The "rails" of our own format, and the pools' references to them. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "pkg/base/pci.h"
#include "pkg/daemon/model/config/formats.h"

enum { MTU_MIN = 68, MTU_MAX = 65535, VFS_MAX = 65535 };

static const char *const rail_keys[] = { "name",    "selectors",     "planes", "multiplane",
					 "numVfs",  "mtu",           "gpus",   "resize",
					 "eswitch", "devlinkParams", "bridge", NULL };
static const char *const plane_keys[] = { "selectors", NULL };
static const char *const multiplane_names[] = { "software", "hardware", NULL };

const char *multiplane_name(enum multiplane multiplane)
{
	return multiplane_names[multiplane];
}

static const struct rail_config *find_rail(const struct config *config, const char *name)
{
	for (size_t i = 0; i < config->rail_count; i++) {
		if (str_eq(config->rails[i].name, name))
			return &config->rails[i];
	}
	return NULL;
}

static int read_name(struct reader *reader, const json_t *object, const char **out,
		     struct error *err)
{
	const json_t *value = document_get(object, "name");
	const char *name = reader_word(reader, value);

	if (str_empty(name))
		return document_refuse("name", value, "a name such as \"1\"", err);
	for (const char *next = name; *next; next++) {
		if (!isalnum((unsigned char)*next) && !strchr("_-", *next))
			return reader_refuse_word(reader, "name", name,
						  "a rail name; use letters, digits, '_' and '-'",
						  err);
	}
	if (strlen(name) > CONFIG_MAX_RAIL_NAME)
		return error_set(
			err, -EINVAL,
			"key \"name\": rail \"%.80s\" could make an interface name "
			"(<interface>r<rail>) longer than 15 bytes; use at most %d characters",
			name, CONFIG_MAX_RAIL_NAME);
	if (find_rail(reader->config, name))
		return error_set(err, -EINVAL, "key \"name\": rail \"%s\" is listed twice", name);
	*out = name;
	return 0;
}

static int read_gpus(struct reader *reader, const json_t *object, struct strings *out,
		     struct error *err)
{
	struct strings words = { 0 };

	if (reader_words(reader, object, "gpus", &words, err) < 0)
		return err->code;
	for (size_t i = 0; i < words.count; i++) {
		char address[PCI_ADDRESS_SIZE];

		if (!pci_address_parse(words.items[i], address))
			return reader_refuse_word(reader, "gpus", words.items[i],
						  "a PCI address such as 0000:3b:00.0", err);
		if (strings_have(out, address))
			continue;
		if (out->count == CONFIG_MAX_RAIL_GPUS)
			return error_set(err, -EFBIG, "key \"gpus\": more than the limit of %d",
					 CONFIG_MAX_RAIL_GPUS);
		*arena_push(reader->arena, out->items, out->count) =
			arena_strdup(reader->arena, address);
	}
	return 0;
}

static int read_resize(struct reader *reader, const json_t *object, bool *when_idle,
		       struct error *err)
{
	static const char *const choices[] = { "never", "whenIdle", NULL };
	int choice = 0;

	if (reader_choice(reader, object, "resize", choices, &choice, err) < 0)
		return err->code;
	*when_idle = choice != 0;
	return 0;
}

/* object is the rail itself, or one of its "planes". */
static int add_plane(struct reader *reader, const json_t *object, struct rail_config *rail,
		     struct error *err)
{
	const struct key_set keys = { .known = own_selector_keys, .outside = rail_keys };
	struct selectors *selectors =
		&arena_push(reader->arena, rail->planes, rail->plane_count)->selectors;

	if (selectors_read(reader, object, &keys, selectors, err) < 0 ||
	    selectors_require_pfs(selectors, "a rail", err) < 0)
		return err->code;

	bool chooses = selectors->count > 0;

	for_each(selector, selectors->items, selectors->count)
		chooses = chooses && !selector_is_empty(selector);
	if (!chooses)
		return error_set(err, -EINVAL,
				 "rail \"%s\" needs \"selectors\" that choose its PF, such as "
				 "{\"pfNames\": [\"ens1f0np0\"]}",
				 rail->name);
	return 0;
}

static int read_planes(struct reader *reader, const json_t *object, struct rail_config *rail,
		       struct error *err)
{
	const struct key_set keys = { plane_keys, rail_keys, own_selector_keys };
	scoped(mem) char *where = xstrdup(reader->where);
	scoped(json) json_t *objects = NULL;

	if (reader_objects(object, "planes", CONFIG_MAX_PLANES, &objects, err) < 0)
		return err->code;
	if (!json_array_size(objects))
		return add_plane(reader, object, rail, err);
	if (document_get(object, "selectors"))
		return error_set(err, -EINVAL,
				 "rail \"%s\" has both \"selectors\" and \"planes\"; give each "
				 "plane its own selectors",
				 rail->name);
	for (size_t i = 0; i < json_array_size(objects); i++) {
		reader_at(reader, "%s.planes[%zu]", where, i);
		if (reader_check_keys(reader, json_array_get(objects, i), &keys, err) < 0 ||
		    add_plane(reader, json_array_get(objects, i), rail, err) < 0)
			return err->code;
	}
	reader_at(reader, "%s", where);
	return 0;
}

static int read_multiplane(struct reader *reader, const json_t *object, struct rail_config *rail,
			   struct error *err)
{
	int choice = MULTIPLANE_SOFTWARE;

	if (reader_choice(reader, object, "multiplane", multiplane_names, &choice, err) < 0)
		return err->code;
	rail->multiplane = choice;
	return 0;
}

static int read_vf_counts(const json_t *object, struct rail_config *rail, struct error *err)
{
	int count = 0;

	if (document_int(object, "numVfs", 0, VFS_MAX, &count, err) < 0)
		return err->code;

	for (size_t i = 0; i < rail->plane_count; i++)
		rail->planes[i].num_vfs = i && rail->multiplane == MULTIPLANE_HARDWARE ? 0 : count;
	return 0;
}

static int read_rail(struct reader *reader, const json_t *object, struct rail_config *rail,
		     struct error *err)
{
	const struct key_set keys = { .known = rail_keys, .inside = own_selector_keys };

	if (reader_check_keys(reader, object, &keys, err) < 0 ||
	    read_name(reader, object, &rail->name, err) < 0 ||
	    read_planes(reader, object, rail, err) < 0 ||
	    read_multiplane(reader, object, rail, err) < 0 ||
	    read_vf_counts(object, rail, err) < 0 ||
	    document_int(object, "mtu", 0, MTU_MAX, &rail->mtu, err) < 0 ||
	    read_resize(reader, object, &rail->resize_when_idle, err) < 0 ||
	    read_gpus(reader, object, &rail->gpus, err) < 0 ||
	    rail_switching_read(reader, object, rail, err) < 0)
		return err->code;
	if (rail->mtu && rail->mtu < MTU_MIN)
		return error_set(err, -EINVAL, "key \"mtu\": %d is below the smallest MTU, %d",
				 rail->mtu, MTU_MIN);
	return 0;
}

int rail_list_read(struct reader *reader, struct error *err)
{
	struct config *config = reader->config;
	scoped(json) json_t *objects = NULL;

	if (reader_objects(config->document, "rails", CONFIG_MAX_RAILS, &objects, err) < 0)
		return err->code;
	for (size_t i = 0; i < json_array_size(objects); i++) {
		struct rail_config rail = { 0 };

		reader_at(reader, "rails[%zu]", i);
		if (read_rail(reader, json_array_get(objects, i), &rail, err) < 0)
			return err->code;
		*arena_push(reader->arena, config->rails, config->rail_count) = rail;
	}
	config->rails_listed = config->rail_count > 0;
	*reader->where = '\0';
	return 0;
}

static int check_known(const struct config *config, const char *name, struct error *err)
{
	scoped(text) struct text listed = { 0 };
	long long number = 0;

	if (find_rail(config, name))
		return 0;
	for (size_t i = 0; i < config->rail_count; i++)
		text_join(&listed, ", ", config->rails[i].name);
	if (config->rails_listed)
		return error_set(err, -EINVAL, "unknown rail \"%.80s\"; the listed rails are %s",
				 name, text_str(&listed));
	if (*name >= '1' && str_to_long(name, 10, 1, CONFIG_MAX_RAILS, &number))
		return 0;
	return error_set(
		err, -EINVAL,
		"unknown rail \"%.80s\"; without a top-level \"rails\" list, rails are named "
		"1, 2, ... up to %d",
		name, CONFIG_MAX_RAILS);
}

int rail_list_check(const struct config *config, const struct strings *names, struct error *err)
{
	for (size_t i = 0; i < names->count; i++) {
		const struct strings earlier = { names->items, i };

		if (check_known(config, names->items[i], err) < 0)
			return error_wrap(err, "key \"rails\"");
		if (strings_have(&earlier, names->items[i]))
			return error_set(err, -EINVAL, "key \"rails\": rail \"%s\" is listed twice",
					 names->items[i]);
	}
	return 0;
}
