#include "pkg/daemon/model/pools/resource_claim.h"

#include <errno.h>
#include <net/if.h>
#include <string.h>

#include "pkg/base/document.h"
#include "pkg/daemon/model/pools/dra_names.h"

#define LOWER_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define ALPHANUMERIC LOWER_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { NAME_MAX_BYTES = 253, UID_MAX_BYTES = 64 };

struct parameters {
	const char *interface_name;
	bool strict;
};

static bool is_word(const char *text, const char *alphabet, size_t limit)
{
	return !str_empty(text) && strchr(ALPHANUMERIC, text[0]) && strlen(text) <= limit &&
	       !text[strspn(text, alphabet)];
}

int resource_claim_check_names(const struct claim_owner *names, struct error *err)
{
	if (!is_word(names->uid, ALPHANUMERIC "-", UID_MAX_BYTES))
		return error_set(err, -EINVAL, "\"%.64s\" is not a UID", str_or(names->uid, ""));
	if (!is_word(names->namespace, LOWER_AND_DIGITS "-", NAME_MAX_BYTES) ||
	    !is_word(names->name, LOWER_AND_DIGITS "-.", NAME_MAX_BYTES))
		return error_set(err, -EINVAL, "\"%.64s/%.64s\" is not the name of a claim",
				 str_or(names->namespace, ""), str_or(names->name, ""));
	return 0;
}

char *resource_claim_path(const struct claim_owner *names)
{
	return xprintf("/apis/resource.k8s.io/v1/namespaces/%s/resourceclaims/%s", names->namespace,
		       names->name);
}

const char *resource_claim_main_request(const char *request, struct arena *arena)
{
	return arena_printf(arena, "%.*s", (int)strcspn(request, "/"), request);
}

static const json_t *allocated(const json_t *object, const char *key)
{
	const json_t *allocation = json_object_get(json_object_get(object, "status"), "allocation");

	return json_object_get(json_object_get(allocation, "devices"), key);
}

static const json_t *consumers(const json_t *object)
{
	return json_object_get(json_object_get(object, "status"), "reservedFor");
}

static bool has_uid(const json_t *object, const char *uid)
{
	return str_eq(json_text_at(json_object_get(object, "metadata"), "uid"), uid);
}

static bool is_ours(const json_t *entry)
{
	return str_eq(json_text_at(entry, "driver"), DRA_DRIVER);
}

bool resource_claim_is_in_use(const json_t *object, const char *uid)
{
	const json_t *result = NULL;
	size_t i = 0;

	json_array_foreach(allocated(object, "results"), i, result) {
		if (is_ours(result))
			return has_uid(object, uid) && json_array_size(consumers(object));
	}
	return false;
}

/* The kernel has settings under the last two names, where an interface's own would be. */
static bool is_interface_name(const char *name)
{
	return is_word(name, ALPHANUMERIC "-_.", IFNAMSIZ - 1) && !str_eq(name, "lo") &&
	       !str_eq(name, "all") && !str_eq(name, "default");
}

static int read_parameter(const char *key, const json_t *value, struct parameters *out,
			  struct error *err)
{
	if (str_eq(key, "interfaceName")) {
		out->interface_name = json_string_value(value);
		if (!is_interface_name(out->interface_name))
			return document_refuse(key, value,
					       "an interface's name of at most 15 letters, digits, "
					       "'-', '_' and '.'",
					       err);
	} else if (str_eq(key, "strict")) {
		if (!json_is_boolean(value))
			return document_refuse(key, value, "true or false", err);
		out->strict = json_is_true(value);
	} else if (!str_eq(key, "apiVersion") && !str_eq(key, "kind")) {
		return error_set(err, -EINVAL,
				 "unknown key \"%.64s\"; only \"interfaceName\" and \"strict\" can "
				 "be set",
				 key);
	}
	return 0;
}

static int read_parameters(json_t *object, struct parameters *out, struct error *err)
{
	const char *key = NULL;
	json_t *value = NULL;

	if (!json_is_object(object))
		return error_set(err, -EINVAL, "expected an object");
	json_object_foreach(object, key, value) {
		if (read_parameter(key, value, out, err) < 0)
			return err->code;
	}
	return 0;
}

static bool applies(const json_t *requests, const char *request)
{
	const json_t *item = NULL;
	size_t i = 0;

	json_array_foreach(requests, i, item) {
		const char *rest =
			json_is_string(item) ? str_after(request, json_string_value(item)) : NULL;

		if (rest && (!*rest || *rest == '/'))
			return true;
	}
	return !json_array_size(requests);
}

/* A class's entries come first. A later one can change the name, but not take "strict" back. */
static int apply_config(const json_t *object, struct resource_claim *claim, struct error *err)
{
	const json_t *entry = NULL;
	size_t i = 0;

	json_array_foreach(allocated(object, "config"), i, entry) {
		const json_t *opaque = json_object_get(entry, "opaque");
		struct parameters parameters = { 0 };

		if (!is_ours(opaque))
			continue;
		if (read_parameters(json_object_get(opaque, "parameters"), &parameters, err) < 0)
			return error_wrap(err, "the %s parameters for " DRA_DRIVER,
					  str_eq(json_text_at(entry, "source"), "FromClass")
						  ? "DeviceClass's"
						  : "claim's");
		for_each(device, claim->devices, claim->device_count) {
			if (!applies(json_object_get(entry, "requests"), device->request))
				continue;
			device->interface_name =
				parameters.interface_name ?: device->interface_name;
			device->strict |= parameters.strict;
		}
	}
	return 0;
}

static int add_device(const json_t *result, struct arena *arena, struct resource_claim *claim,
		      struct error *err)
{
	const struct claimed_device device = {
		.request = json_text_at(result, "request"),
		.pool = json_text_at(result, "pool"),
		.device = json_text_at(result, "device"),
		.admin_access = json_flag_at(result, "adminAccess"),
	};

	if (!is_word(device.request, LOWER_AND_DIGITS "-/", NAME_MAX_BYTES) ||
	    str_empty(device.pool) || str_empty(device.device))
		return error_set(err, -EINVAL, "a result lacks its request, pool or device");
	if (claim->device_count == CLAIM_MAX_DEVICES)
		return error_set(err, -EFBIG, "it has more than %d devices", CLAIM_MAX_DEVICES);
	for_each(other, claim->devices, claim->device_count) {
		if (!device.admin_access && !other->admin_access &&
		    str_eq(other->pool, device.pool) && str_eq(other->device, device.device))
			return error_set(err, -EINVAL, "it has the device \"%.64s\" twice",
					 device.device);
	}
	*arena_push(arena, claim->devices, claim->device_count) = device;
	return 0;
}

int resource_claim_read(const json_t *object, const char *uid, struct arena *arena,
			struct resource_claim *out, struct error *err)
{
	const json_t *item = NULL;
	size_t i = 0;

	*out = (struct resource_claim){ 0 };
	if (!has_uid(object, uid))
		return error_set(err, -ESTALE, "it has been deleted, and another has its name");
	json_array_foreach(allocated(object, "results"), i, item) {
		if (is_ours(item) && add_device(item, arena, out, err) < 0)
			return err->code;
	}
	if (!out->device_count)
		return error_set(err, -ESTALE, "it has been allocated no device of " DRA_DRIVER);
	json_array_foreach(consumers(object), i, item) {
		const struct claim_pod pod = { json_text_at(item, "name"),
					       json_text_at(item, "uid") };

		if (str_eq(json_text_at(item, "resource"), "pods") && !str_empty(pod.name) &&
		    !str_empty(pod.uid))
			*arena_push(arena, out->pods, out->pod_count) = pod;
	}
	return apply_config(object, out, err);
}
