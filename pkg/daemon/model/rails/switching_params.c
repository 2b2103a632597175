#include "pkg/daemon/model/rails/switching_params.h"

#include <errno.h>
#include <limits.h>

/* The kernel does not say in which eswitch mode a driver takes a parameter. These are mlx5's. */
static bool only_in_legacy(const char *name)
{
	return str_eq(name, "flow_steering_mode") || str_eq(name, "esw_port_metadata");
}

static bool only_in_switchdev(const char *name)
{
	return str_eq(name, "esw_multiport");
}

static const struct eswitch_param *find_param(const struct eswitch *eswitch, const char *name)
{
	for_each(param, eswitch->params, eswitch->param_count) {
		if (str_eq(param->name, name))
			return param;
	}
	return NULL;
}

static int convert_number(const json_t *wanted, struct devlink_value *out, struct error *err)
{
	const size_t bytes = devlink_type_size(out->type);
	const long long largest = bytes < sizeof(uint64_t) ? (1LL << 8 * bytes) - 1 : LLONG_MAX;
	long long number = json_is_integer(wanted) ? json_integer_value(wanted) : -1;

	if (!bytes)
		return error_set(err, -EOPNOTSUPP, "it has a type that the daemon cannot set");
	if (json_is_string(wanted) &&
	    !str_to_long(json_string_value(wanted), 10, 0, largest, &number))
		number = -1;
	if (number < 0 || number > largest)
		return error_set(err, -EINVAL, "its driver takes a number from 0 to %lld", largest);
	out->number = (uint64_t)number;
	return 0;
}

/* Text is taken for any type, since other operators' manifests quote every value. */
static int convert(const json_t *wanted, struct devlink_value *out, struct error *err)
{
	const char *text = json_string_value(wanted);

	if (out->type == DEVLINK_TEXT) {
		if (!text || !str_copy(out->text, sizeof(out->text), text))
			return error_set(err, -EINVAL, "its driver takes text");
		return 0;
	}
	if (out->type != DEVLINK_FLAG)
		return convert_number(wanted, out, err);
	out->number = json_is_true(wanted) || str_eq(text, "true");
	if (!out->number && !json_is_false(wanted) && !str_eq(text, "false"))
		return error_set(err, -EINVAL, "its driver takes true or false");
	return 0;
}

static int compare_param(const char *name, const json_t *wanted, const struct eswitch *eswitch,
			 struct arena *arena, struct param_work *out, struct error *err)
{
	const struct eswitch_param *param = find_param(eswitch, name);
	const struct error *unread = param ? param->error : eswitch->error;
	struct param_changes *list = only_in_switchdev(name) ? &out->late : &out->early;

	if (unread)
		return error_set(err, -EINVAL, "%s", unread->text);
	if (!param)
		return error_set(err, -EAGAIN, "it has not been read yet");

	struct param_change change = { name, { .type = param->value.type } };

	if (convert(wanted, &change.value, err) < 0)
		return err->code;
	if (devlink_value_eq(&change.value, &param->value))
		return 0;
	*arena_push(arena, list->items, list->count) = change;
	if (only_in_legacy(name))
		out->needs_legacy = name;
	return 0;
}

int params_compare(json_t *wanted, const struct eswitch *eswitch, struct arena *arena,
		   struct param_work *out, struct error *err)
{
	const char *name = NULL;
	json_t *value = NULL;

	*out = (struct param_work){ 0 };
	json_object_foreach(wanted, name, value) {
		if (compare_param(name, value, eswitch, arena, out, err) < 0) {
			scoped(mem) char *shown = must(json_dumps(value, JSON_ENCODE_ANY));

			return error_wrap(err, "\"devlinkParams\" cannot set %s to %s", name,
					  shown);
		}
	}
	return 0;
}
