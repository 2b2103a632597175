#include "pkg/cni/netconf/network.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "pkg/base/document.h"
#include "pkg/base/log.h"
#include "pkg/common/ipam_network.h"

enum { SOCKET_PATH_MAX = 107 };

static const char *const attach_names[] = { "auto",  "sriov", "host-device", "macvlan",
					    "ipoib", "rdma",  "pod",         "ipvlan" };

static const enum attach attach_of_persona[] = {
	[PERSONA_OWN] = ATTACH_AUTO,
	[PERSONA_SRIOV] = ATTACH_SRIOV,
	[PERSONA_IB_SRIOV] = ATTACH_SRIOV,
	[PERSONA_RDMA] = ATTACH_RDMA,
	[PERSONA_IPOIB] = ATTACH_IPOIB,
	[PERSONA_MACVLAN] = ATTACH_MACVLAN,
	[PERSONA_HOST_DEVICE] = ATTACH_HOST_DEVICE,
};

static const char *const rail_keys[] = { "rail", "plane", NULL };

static const char *const network_keys[] = {
	"cniVersion",    "cniVersions",  "name",
	"type",          "attach",       "resourceName",
	"daemonSocket",  "rails",        "logLevel",
	"logFile",       "capabilities", "args",
	"runtimeConfig", "prevResult",   "ibKubernetesEnabled",
	"units",         "socket_file",  NULL,
};

/* Without one of these a pod would start, but on another network or with more rights. */
static const char *const isolation_keys[] = {
	"vlan",  "vlanQoS",       "vlanProto",   "pkey",        "spoofchk", "trust",
	"trunk", "rdmaIsolation", "min_tx_rate", "max_tx_rate", "bridge",   NULL,
};

static int read_attach(const json_t *config, enum persona persona, enum attach *out,
		       struct error *err)
{
	const json_t *value = persona == PERSONA_OWN ? document_get(config, "attach") : NULL;

	*out = attach_of_persona[persona];
	if (!value || str_eq(json_string_value(value), ""))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(attach_names); i++) {
		if (str_eq_nocase(json_string_value(value), attach_names[i])) {
			*out = (enum attach)i;
			return 0;
		}
	}
	return document_refuse("attach", value,
			       "auto, sriov, host-device, macvlan, ipvlan, ipoib, rdma or pod",
			       err);
}

enum attach network_attach_of(const json_t *config, enum persona persona)
{
	enum attach attach = ATTACH_AUTO;
	struct error ignored;

	read_attach(config, persona, &attach, &ignored);
	return attach;
}

static int read_optional(const json_t *object, const char *key, const char **out, struct error *err)
{
	const char *text = NULL;
	int rc = document_string(object, key, &text, err);

	*out = str_or(text, *out);
	return rc;
}

static int read_units(const json_t *config, bool *all, struct error *err)
{
	const json_t *value = document_get(config, "units");
	const char *text = json_string_value(value);

	*all = str_eq_nocase(text, "all");
	if (*all || !value || str_eq(text, "") || str_eq_nocase(text, "one"))
		return 0;
	return document_refuse("units", value, "\"one\" or \"all\"", err);
}

static bool is_known(const char *key, const char *const *known)
{
	for (; *known; known++) {
		if (str_eq_nocase(key, *known))
			return true;
	}
	return false;
}

static int check_key(const char *key, const char *const *known, struct error *err)
{
	if (is_known(key, known))
		return 0;

	const char *likely = str_suggest(key, known);

	if (likely)
		return error_set(err, -EINVAL, "unknown key \"%.64s\"; did you mean \"%s\"?", key,
				 likely);
	return error_set(err, -EINVAL, "unknown key \"%.64s\"", key);
}

/* The isolation key that an unknown key is a misspelling or a longer form of, or NULL. */
static const char *isolation_key_like(const char *key, const json_t *value)
{
	static const char *const rails[] = { "rails", NULL }; /* its entries can have the others */
	const char *likely = str_suggest(key, isolation_keys);

	for (const char *const *name = isolation_keys; !likely && *name; name++) {
		if (strncasecmp(key, *name, strlen(*name)) == 0)
			likely = *name;
	}
	return !likely && json_is_array(value) ? str_suggest(key, rails) : likely;
}

int network_check_isolation_keys(const struct network *network, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const char **known = link_settings_keys(network_keys, &arena);
	const char *key = NULL;
	const json_t *value = NULL;

	if (network->persona != PERSONA_OWN)
		return 0;
	json_object_foreach((json_t *)network->config, key, value) {
		if (is_known(key, known) || json_is_null(value))
			continue;

		const char *likely = isolation_key_like(key, value);

		if (likely)
			return error_set(err, -EINVAL,
					 "unknown key \"%.64s\"; did you mean \"%s\"? Correct or "
					 "remove it: the pod would not be isolated as meant",
					 key, likely);
	}
	return 0;
}

void network_warn_of_unknown_keys(const struct network *network)
{
	enum { MOST_WARNINGS = 16 };
	scoped(arena) struct arena arena = { 0 };
	const char **known = link_settings_keys(network_keys, &arena);
	const char *key = NULL;
	const json_t *value = NULL;
	struct error why;
	int warnings = 0;

	if (network->persona != PERSONA_OWN)
		return;
	json_object_foreach((json_t *)network->config, key, value) {
		if (warnings < MOST_WARNINGS && check_key(key, known, &why) < 0) {
			log_warning("%s", why.text);
			warnings++;
		}
	}
}

static int read_rail_name(const json_t *object, struct arena *arena, const char **out,
			  struct error *err)
{
	const json_t *value = document_get(object, "rail");
	int number = 0;

	if (!value)
		return error_set(err, -EINVAL, "key \"rail\" is missing");
	if (json_is_number(value) && document_int(object, "rail", 0, 9999, &number, err) == 0)
		*out = arena_printf(arena, "%d", number);
	else
		*out = json_string_value(value);
	return request_id_is_valid(*out) ? 0 : document_refuse("rail", value, "a rail's name", err);
}

static struct rail_entry *find_entry(const struct network *network, const char *rail, int plane)
{
	for_each(entry, network->rails, network->rail_count) {
		if (str_eq(entry->settings.rail, rail) && entry->settings.plane == plane)
			return entry;
	}
	return NULL;
}

const struct rail_entry *network_rail(const struct network *network, const char *rail, int plane)
{
	const struct rail_entry *entry = find_entry(network, rail, plane);

	return entry ? entry : find_entry(network, rail, UNSET);
}

/* Adds an entry that has only its rail and its plane. */
static int name_entry(const json_t *object, struct network *network, struct arena *arena,
		      struct error *err)
{
	const char **known = link_settings_keys(rail_keys, arena);
	const char *key = NULL, *rail = NULL;
	const json_t *value = NULL;
	int plane = UNSET;

	if (!json_is_object(object))
		return document_refuse("rails", object, "objects such as {\"rail\": \"1\"}", err);
	json_object_foreach((json_t *)object, key, value) {
		if (check_key(key, known, err) < 0)
			return err->code;
	}
	if (read_rail_name(object, arena, &rail, err) < 0 ||
	    (!str_eq(json_string_value(document_get(object, "plane")), "") &&
	     document_int(object, "plane", 0, NETWORK_MAX_PLANES - 1, &plane, err) < 0))
		return err->code;
	if (find_entry(network, rail, plane) && plane != UNSET)
		return error_set(err, -EINVAL, "plane %d of rail \"%s\" is listed twice", plane,
				 rail);
	if (find_entry(network, rail, plane))
		return error_set(err, -EINVAL, "rail \"%s\" is listed twice", rail);
	network->rails[network->rail_count++].settings =
		(struct link_settings){ .rail = rail, .plane = plane };
	return 0;
}

/* An address can be given once, so only plane 0 inherits one, and only its rail's. */
static int fill_entry(const json_t *object, const struct network *network, struct rail_entry *entry,
		      struct error *err)
{
	struct link_settings *settings = &entry->settings;
	const char *rail = settings->rail;
	const int plane = settings->plane;
	struct rail_entry *base = plane == UNSET ? NULL : find_entry(network, rail, UNSET);

	*settings = base ? base->settings : network->top;
	settings->rail = rail;
	settings->plane = plane;
	if (base)
		base->is_base = true;
	if (!base || plane > 0) {
		settings->mac.len = 0;
		settings->guid = 0;
	}
	if (link_settings_read(object, PERSONA_OWN, settings, err) < 0)
		return err->code;
	entry->names_master = settings->master != network->top.master;
	entry->names_device = settings->device_id != network->top.device_id ||
			      settings->device != network->top.device;
	return link_settings_check(settings, err);
}

static int fill_entries(const json_t *rails, struct network *network, bool of_planes,
			struct error *err)
{
	for (size_t i = 0; i < network->rail_count; i++) {
		struct rail_entry *entry = &network->rails[i];

		if ((entry->settings.plane != UNSET) == of_planes &&
		    fill_entry(json_array_get(rails, i), network, entry, err) < 0)
			return error_wrap(err, "rails[%zu]", i);
	}
	return 0;
}

static int read_rails(struct network *network, struct arena *arena, struct error *err)
{
	const json_t *rails = document_get(network->config, "rails");
	const json_t *object = NULL;
	size_t i = 0;

	if (rails && !json_is_array(rails))
		return document_refuse("rails", rails, "a list", err);
	if (json_array_size(rails) > NETWORK_MAX_RAIL_ENTRIES)
		return error_set(err, -EINVAL, "key \"rails\" has %zu entries; the limit is %d",
				 json_array_size(rails), NETWORK_MAX_RAIL_ENTRIES);
	network->rails = arena_new(arena, struct rail_entry, json_array_size(rails));
	json_array_foreach(rails, i, object) {
		if (name_entry(object, network, arena, err) < 0)
			return error_wrap(err, "rails[%zu]", i);
	}

	/* A plane builds on its rail's entry, wherever in the list that is. */
	if (fill_entries(rails, network, false, err) < 0)
		return err->code;
	return fill_entries(rails, network, true, err);
}

/* ovs-cni's key. It takes other transports too, which would let ADD reach beyond the node. */
static int read_ovs_socket(struct network *network, struct error *err)
{
	const char *text = OVSDB_SOCKET;

	if (network->persona == PERSONA_OWN &&
	    read_optional(network->config, "socket_file", &text, err) < 0)
		return err->code;
	network->ovs_socket = str_or(str_after(text, "unix:"), text);
	if (network->ovs_socket[0] == '/' && strlen(network->ovs_socket) <= SOCKET_PATH_MAX)
		return 0;
	network->ovs_socket = NULL;
	return document_refuse("socket_file", document_get(network->config, "socket_file"),
			       "a Unix socket's absolute path of at most 107 bytes", err);
}

static const char *text_in(const json_t *object, const char *key)
{
	return str_or(json_string_value(document_get(object, key)), NULL);
}

static int read_guid_wish(struct network *network, const json_t *runtime, const json_t *args,
			  struct error *err)
{
	const char *guid = text_in(runtime, "infinibandGUID");
	bool managed = false;

	if (document_bool(network->config, "ibKubernetesEnabled", &managed, err) < 0)
		return err->code;

	/* args.cni needs no capability, so a config for rdma-cni has to opt in. */
	if (!guid && (managed || network->persona == PERSONA_IB_SRIOV))
		guid = text_in(args, "guid");
	if (managed && (!guid || !str_eq(text_in(args, "mellanox.infiniband.app"), "configured")))
		return error_set(err, -EAGAIN,
				 "\"ibKubernetesEnabled\" is true, and ib-kubernetes has not given "
				 "this pod a GUID yet");
	return settings_parse_guid("infinibandGUID", guid, &network->runtime_config.guid, err);
}

static int read_runtime_config(struct network *network, const char *mac_arg, struct error *err)
{
	const json_t *runtime = document_get(network->config, "runtimeConfig");
	const json_t *args = document_get(document_get(network->config, "args"), "cni");
	const enum persona persona = network->persona;
	const bool own = persona == PERSONA_OWN;
	struct pod_runtime_config *runtime_config = &network->runtime_config;

	network->device_info_file = text_in(runtime, "CNIDeviceInfoFile");
	if (own || persona == PERSONA_HOST_DEVICE)
		runtime_config->device_id = text_in(runtime, "deviceID");
	if (network->attach == ATTACH_RDMA) {
		runtime_config->rdma_name = text_in(args, "rdmaDeviceName");
		if (runtime_config->rdma_name && (!request_id_is_valid(runtime_config->rdma_name) ||
						  strlen(runtime_config->rdma_name) > 63))
			return document_refuse("rdmaDeviceName",
					       document_get(args, "rdmaDeviceName"),
					       "up to 63 letters, digits, '_', '.' or '-'", err);
		return 0;
	}
	if ((own || persona == PERSONA_SRIOV || persona == PERSONA_MACVLAN) &&
	    settings_parse_mac("mac", str_or(text_in(runtime, "mac"), mac_arg),
			       &runtime_config->mac, err))
		return err->code;
	return own || persona == PERSONA_IB_SRIOV ? read_guid_wish(network, runtime, args, err) : 0;
}

int network_read(const json_t *config, enum persona persona, const char *mac_arg,
		 struct arena *arena, struct network *out, struct error *err)
{
	*out = (struct network){
		.config = config,
		.persona = persona,
		.daemon_socket = DAEMON_SOCKET,
		.top = link_settings_default(),
	};
	if (read_attach(config, persona, &out->attach, err) < 0 ||
	    read_optional(config, "daemonSocket", &out->daemon_socket, err) < 0 ||
	    read_ovs_socket(out, err) < 0)
		return err->code;
	if (out->attach == ATTACH_POD)
		return 0; /* the pools' own networks say the rest */
	if (link_settings_read(config, persona, &out->top, err) < 0)
		return err->code;
	if (persona == PERSONA_OWN &&
	    (read_optional(config, "resourceName", &out->resource_name, err) < 0 ||
	     read_units(config, &out->all_units, err) < 0 || read_rails(out, arena, err) < 0))
		return err->code;
	if (!out->rail_count && link_settings_check(&out->top, err) < 0)
		return err->code;
	return read_runtime_config(out, mac_arg, err);
}
