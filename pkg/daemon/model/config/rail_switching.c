/* A rail's "eswitch", "devlinkParams" and "bridge". */
#include <errno.h>
#include <net/if.h>
#include <string.h>

#include "pkg/daemon/model/config/formats.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz0123456789"
#define ANY_CASE LOWER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* NVIDIA's own service runs this bridge. */
#define PLANES_BRIDGE "br-xplane"

enum { PARAM_NAME_MAX = 64, PARAM_TEXT_MAX = 31 /* the kernel's */, TYPE_MAX = 31 };

static bool is_spelled_with(const char *word, const char *alphabet, size_t longest)
{
	return *word && strlen(word) <= longest && !word[strspn(word, alphabet)];
}

static int read_eswitch(struct reader *reader, const json_t *object, enum eswitch_wish *out,
			struct error *err)
{
	static const char *const choices[] = { "legacy", "switchdev", NULL };
	int choice = -1;

	if (reader_choice(reader, object, "eswitch", choices, &choice, err) < 0)
		return err->code;
	if (choice >= 0)
		*out = choice ? ESWITCH_TO_SWITCHDEV : ESWITCH_TO_LEGACY;
	return 0;
}

static int check_param(const struct reader *reader, const char *name, const json_t *value,
		       struct error *err)
{
	if (!is_spelled_with(name, LOWER_CASE "_", PARAM_NAME_MAX))
		return reader_refuse_word(reader, "devlinkParams", name,
					  "a parameter's name, such as flow_steering_mode", err);
	if (json_is_boolean(value) || (json_is_integer(value) && json_integer_value(value) >= 0) ||
	    (json_string_length(value) && json_string_length(value) <= PARAM_TEXT_MAX))
		return 0;
	document_refuse(name, value, "true, false, a whole number from 0, or text of 1 to 31 bytes",
			err);
	return error_wrap(err, "key \"devlinkParams\"");
}

static int read_params(const struct reader *reader, const json_t *object, json_t **out,
		       struct error *err)
{
	json_t *params = document_get(object, "devlinkParams"), *value;
	const char *name;

	if (params && !json_is_object(params))
		return document_refuse("devlinkParams", params,
				       "an object such as {\"flow_steering_mode\": \"hmfs\"}", err);
	if (json_object_size(params) > CONFIG_MAX_DEVLINK_PARAMS)
		return error_set(err, -EFBIG, "key \"devlinkParams\": more than the limit of %d",
				 CONFIG_MAX_DEVLINK_PARAMS);
	json_object_foreach(params, name, value) {
		if (check_param(reader, name, value, err) < 0)
			return err->code;
	}
	*out = json_object_size(params) ? params : NULL;
	return 0;
}

static int read_type(struct reader *reader, const json_t *bridge, const char *key, const char **out,
		     struct error *err)
{
	const json_t *value = document_get(bridge, key);
	const char *type = reader_word(reader, value);

	if (value && !type)
		return document_refuse(key, value, "text", err);
	if (!str_empty(type) && !is_spelled_with(type, LOWER_CASE "_-", TYPE_MAX))
		return reader_refuse_word(reader, key, type,
					  "a type of Open vSwitch; use at most 31 lower-case "
					  "letters, digits, '_' and '-'",
					  err);
	*out = str_empty(type) ? NULL : type;
	return 0;
}

static int read_bridge(struct reader *reader, const json_t *object, struct bridge_config *out,
		       struct error *err)
{
	static const char *const keys[] = { "name", "datapathType", "interfaceType", NULL };
	const json_t *name = document_get(object, "name");

	if (reader_check_keys(reader, object, &(const struct key_set){ .known = keys }, err) < 0)
		return err->code;
	out->name = reader_word(reader, name);
	if (str_empty(out->name))
		return document_refuse("name", name, "a name such as \"br-rail0\"", err);
	if (!is_spelled_with(out->name, ANY_CASE "_.-", IFNAMSIZ - 1) || str_eq(out->name, ".") ||
	    str_eq(out->name, ".."))
		return reader_refuse_word(
			reader, "name", out->name,
			"a bridge's name; use at most 15 letters, digits, '_', '.' and '-'", err);
	if (str_eq(out->name, PLANES_BRIDGE))
		return error_set(err, -EINVAL,
				 "key \"name\": \"" PLANES_BRIDGE
				 "\" belongs to NVIDIA's own service; name the rail's bridge");
	if (read_type(reader, object, "datapathType", &out->datapath_type, err) < 0)
		return err->code;
	return read_type(reader, object, "interfaceType", &out->interface_type, err);
}

static int check_name_is_free(const struct config *config, const char *name, struct error *err)
{
	for_each(rail, config->rails, config->rail_count) {
		for_each(plane, rail->planes, rail->plane_count) {
			if (str_eq(plane->bridge.name, name))
				return error_set(err, -EINVAL,
						 "key \"name\": rail \"%s\" has the bridge \"%s\" "
						 "already, and a bridge has one uplink",
						 rail->name, name);
		}
	}
	return 0;
}

/* A bridge has one uplink, so each plane that gives pods a VF has its own. */
static int name_bridges(struct reader *reader, const struct bridge_config *bridge,
			struct rail_config *rail, struct error *err)
{
	const size_t count = rail->multiplane == MULTIPLANE_SOFTWARE ? rail->plane_count : 1;

	for (size_t i = 0; i < count; i++) {
		struct bridge_config *own = &rail->planes[i].bridge;

		*own = *bridge;
		if (count > 1)
			own->name = arena_printf(reader->arena, "%sp%zu", bridge->name, i);
		if (strlen(own->name) >= IFNAMSIZ)
			return error_set(err, -EINVAL,
					 "key \"name\": the first plane's bridge, \"%s\", would be "
					 "longer than 15 bytes; use at most 13",
					 own->name);
		if (check_name_is_free(reader->config, own->name, err) < 0)
			return err->code;
	}
	return 0;
}

int rail_switching_read(struct reader *reader, const json_t *object, struct rail_config *rail,
			struct error *err)
{
	const json_t *value = document_get(object, "bridge");
	scoped(mem) char *where = xstrdup(reader->where);
	struct bridge_config bridge = { 0 };

	if (read_eswitch(reader, object, &rail->eswitch, err) < 0 ||
	    read_params(reader, object, &rail->devlink_params, err) < 0)
		return err->code;
	if (!value)
		return 0;
	if (!json_is_object(value))
		return document_refuse("bridge", value,
				       "an object such as {\"name\": \"br-rail0\"}", err);
	if (rail->eswitch == ESWITCH_TO_LEGACY)
		return error_set(err, -EINVAL,
				 "key \"bridge\": with \"eswitch\": \"legacy\", VFs have no "
				 "representors to put on it; use \"switchdev\"");
	reader_at(reader, "%s.bridge", where);
	if (read_bridge(reader, value, &bridge, err) < 0 ||
	    name_bridges(reader, &bridge, rail, err) < 0)
		return err->code;
	reader_at(reader, "%s", where);
	return 0;
}
