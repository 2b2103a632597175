/* A record's stored form. One table of fields for each struct serves both directions. */
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "pkg/common/journal/setup_codec.h"

enum field_type { FIELD_TEXT, FIELD_NAME, FIELD_INT, FIELD_U32, FIELD_U64, FIELD_BOOL, FIELD_HW };

struct field {
	const char *key;
	size_t offset;
	enum field_type type; /* a FIELD_NAME is text that becomes part of a path */
};

#define RECORD(key, member, type)                                                                  \
	{                                                                                          \
		key, offsetof(struct record, member), type                                         \
	}
#define LINK(key, member, type)                                                                    \
	{                                                                                          \
		key, offsetof(struct record_link, member), type                                    \
	}
#define LEASE(key, member, type)                                                                   \
	{                                                                                          \
		key, offsetof(struct record_lease, member), type                                   \
	}

static const struct field record_fields[] = {
	RECORD("containerID", container_id, FIELD_NAME),
	RECORD("ifname", ifname, FIELD_NAME),
	RECORD("network", network, FIELD_TEXT),
	RECORD("cniPath", cni_path, FIELD_TEXT),
	RECORD("podNamespace", pod_namespace, FIELD_TEXT),
	RECORD("podName", pod_name, FIELD_TEXT),
	RECORD("podUID", pod_uid, FIELD_TEXT),
	RECORD("deviceInfoFile", device_info_file, FIELD_TEXT),
	RECORD("ovsSocket", ovs_socket, FIELD_TEXT),
	RECORD("bootID", boot_id, FIELD_TEXT),
	RECORD("netns", netns, FIELD_TEXT),
	RECORD("netnsInode", netns_identity.inode, FIELD_U64),
	RECORD("netnsCookie", netns_identity.cookie, FIELD_U64),
	RECORD("netnsID", netns_id, FIELD_INT),
	RECORD("hostInode", host_inode, FIELD_U64),
	{ 0 },
};

static const struct field link_fields[] = {
	LINK("ifname", ifname, FIELD_NAME),
	LINK("function", function_id, FIELD_NAME),
	LINK("driver", driver, FIELD_NAME),
	LINK("master", master, FIELD_TEXT),
	LINK("rail", rail, FIELD_TEXT),
	LINK("plane", plane, FIELD_INT),
	LINK("trafficClass", traffic_class, FIELD_INT),
	LINK("unmarked", unmarked, FIELD_BOOL),
	LINK("rebindsForMac", rebinds_for_mac, FIELD_BOOL),
	LINK("needsFabric", needs_fabric, FIELD_BOOL),
	LINK("slaac", slaac, FIELD_BOOL),
	LINK("spare", spare, FIELD_BOOL),
	LINK("hostName", netdev.name, FIELD_NAME),
	LINK("alias", netdev.alias, FIELD_TEXT),
	LINK("address", netdev.address, FIELD_HW),
	LINK("broadcast", netdev.broadcast, FIELD_HW),
	LINK("mtu", netdev.mtu, FIELD_INT),
	LINK("group", netdev.group, FIELD_U32),
	LINK("up", netdev.up, FIELD_BOOL),
	LINK("virtual", netdev.is_virtual, FIELD_BOOL),
	LINK("hostMaster", netdev.master, FIELD_NAME),
	LINK("setsVlan", vf.has[VF_VLAN], FIELD_BOOL),
	LINK("vlan", vf.vlan, FIELD_INT),
	LINK("vlanQoS", vf.vlan_qos, FIELD_INT),
	LINK("vlanProto", vf.vlan_protocol, FIELD_INT),
	LINK("setsAdminMac", vf.has[VF_MAC], FIELD_BOOL),
	LINK("adminMac", vf.mac, FIELD_HW),
	LINK("setsRate", vf.has[VF_RATE], FIELD_BOOL),
	LINK("minTxRate", vf.min_tx_rate, FIELD_INT),
	LINK("maxTxRate", vf.max_tx_rate, FIELD_INT),
	LINK("setsSpoofchk", vf.has[VF_SPOOFCHK], FIELD_BOOL),
	LINK("spoofchk", vf.spoofchk, FIELD_BOOL),
	LINK("setsTrust", vf.has[VF_TRUST], FIELD_BOOL),
	LINK("trust", vf.trust, FIELD_BOOL),
	LINK("setsLinkState", vf.has[VF_LINK_STATE], FIELD_BOOL),
	LINK("linkState", vf.link_state, FIELD_INT),
	LINK("setsNodeGuid", vf.has[VF_NODE_GUID], FIELD_BOOL),
	LINK("nodeGuid", vf.node_guid, FIELD_U64),
	LINK("setsPortGuid", vf.has[VF_PORT_GUID], FIELD_BOOL),
	LINK("portGuid", vf.port_guid, FIELD_U64),
	LINK("rdmaDevice", rdma.name, FIELD_NAME),
	LINK("rdmaPort", rdma.port, FIELD_INT),
	LINK("movesRdma", rdma.moves, FIELD_BOOL),
	LINK("setsRdmaClass", rdma.sets_class, FIELD_BOOL),
	LINK("rdmaClass", rdma.traffic_class, FIELD_INT),
	LINK("setsRdmaTos", rdma.sets_tos, FIELD_BOOL),
	LINK("rdmaTos", rdma.tos, FIELD_INT),
	LINK("representor", port.name, FIELD_NAME),
	LINK("bridge", port.bridge, FIELD_TEXT),
	LINK("portVlans", port.vlans, FIELD_TEXT),
	LINK("representorMtu", port.mtu, FIELD_INT),
	LINK("representorUp", port.up, FIELD_BOOL),
	{ 0 },
};

static const struct field lease_fields[] = {
	LEASE("ifname", ifname, FIELD_NAME),
	LEASE("config", config, FIELD_TEXT),
	LEASE("cniArgs", cni_args, FIELD_TEXT),
	{ 0 },
};

static const char *const role_names[] = { "moved", "macvlan", "ipoib", "rdma", "ipvlan", NULL };
static const char *const state_names[] = { "adding", "attached", "deleting", "releasing", NULL };

static int position_of(const char *const *names, const char *name)
{
	for (int i = 0; names[i]; i++) {
		if (str_eq(names[i], name))
			return i;
	}
	return -1;
}

/* NULL for a member that is zero, which is not stored. */
static json_t *encode_field(enum field_type type, const void *member)
{
	long long number = 0;

	switch (type) {
	case FIELD_TEXT:
	case FIELD_NAME:
		return str_empty(*(const char *const *)member)
			       ? NULL
			       : json_text(*(const char *const *)member);
	case FIELD_HW:
		return ((const struct hwaddr *)member)->len ? json_text(hwaddr_text(member).text)
							    : NULL;
	case FIELD_BOOL:
		return *(const bool *)member ? json_true() : NULL;
	case FIELD_INT:
		number = *(const int *)member;
		break;
	case FIELD_U32:
		number = *(const uint32_t *)member;
		break;
	case FIELD_U64:
		number = (long long)*(const uint64_t *)member;
		break;
	}
	return number ? json_integer(number) : NULL;
}

static json_t *encode_fields(const struct field *field, const void *from)
{
	json_t *object = must(json_object());

	for (; field->key; field++) {
		json_t *value = encode_field(field->type, (const char *)from + field->offset);

		if (value)
			json_object_set_new(object, field->key, value);
	}
	return object;
}

static bool is_name(const char *text)
{
	return !str_empty(text) && strlen(text) < NAME_MAX && !strchr(text, '/') &&
	       !str_eq(text, ".") && !str_eq(text, "..");
}

static bool decode_field(enum field_type type, const json_t *value, struct arena *arena,
			 void *member)
{
	const char *text = json_string_value(value);

	switch (type) {
	case FIELD_TEXT:
	case FIELD_NAME:
		*(const char **)member = str_empty(text) ? NULL : arena_strdup(arena, text);
		return type == FIELD_NAME ? is_name(text) : text != NULL;
	case FIELD_HW:
		return hwaddr_parse(text, member);
	case FIELD_BOOL:
		*(bool *)member = json_is_true(value);
		return json_is_boolean(value);
	case FIELD_INT:
		*(int *)member = (int)json_integer_value(value);
		break;
	case FIELD_U32:
		*(uint32_t *)member = (uint32_t)json_integer_value(value);
		break;
	case FIELD_U64:
		*(uint64_t *)member = (uint64_t)json_integer_value(value);
		break;
	}
	return json_is_integer(value);
}

static int decode_fields(const struct field *field, const json_t *object, struct arena *arena,
			 void *into, struct error *err)
{
	for (; field->key; field++) {
		const json_t *value = json_object_get(object, field->key);

		if (value && !decode_field(field->type, value, arena, (char *)into + field->offset))
			return error_set(err, -EINVAL, "bad value for \"%s\"", field->key);
	}
	return 0;
}

static json_t *encode_tunables(const struct tunables *tunables)
{
	json_t *object = must(json_object());

	for_each(tunable, tunables->items, tunables->count) {
		json_t *words = must(json_array());

		for (size_t i = 0; i < tunable->word_count; i++)
			json_array_append_new(words, json_integer(tunable->words[i]));
		json_object_set_new(object, tunable->name, words);
	}
	return object;
}

/* jansson keeps an object's members in their order. */
static int decode_tunables(json_t *object, struct arena *arena, struct tunables *out,
			   struct error *err)
{
	const char *name = NULL;
	json_t *words = NULL;

	json_object_foreach(object, name, words) {
		struct tunable *tunable = arena_push(arena, out->items, out->count);
		bool valid = json_array_size(words) && json_array_size(words) <= TUNABLE_MAX_WORDS;

		tunable->name = arena_strdup(arena, name);
		tunable->word_count = json_array_size(words);
		for (size_t i = 0; valid && i < tunable->word_count; i++)
			valid = decode_field(FIELD_U32, json_array_get(words, i), arena,
					     &tunable->words[i]);
		if (!valid)
			return error_set(err, -EINVAL, "bad value in \"tunables\"");
	}
	return 0;
}

static json_t *encode_ips(const struct ip *ips, size_t count)
{
	json_t *list = must(json_array());

	for_each(ip, ips, count)
		json_array_append_new(list, json_text(ip_cidr(ip).text));
	return list;
}

static json_t *encode_link(const struct record_link *link)
{
	json_t *object = encode_fields(link_fields, link);

	json_put_text(object, "role", role_names[link->role]);
	if (link->netdev.ip_count)
		json_object_set_new(object, "ips",
				    encode_ips(link->netdev.ips, link->netdev.ip_count));
	if (link->netdev.altnames)
		json_object_set_new(object, "altnames", json_text_list(link->netdev.altnames));
	if (link->netdev.tunables.count)
		json_object_set_new(object, "tunables", encode_tunables(&link->netdev.tunables));
	setup_encode(&link->netdev, object);
	return object;
}

void record_encode(const struct record *record, struct text *out)
{
	scoped(json) json_t *root = must(json_pack("{si}", "version", RECORD_VERSION));
	json_t *links = must(json_array());
	json_t *leases = must(json_array());

	json_put_text(root, "state", state_names[record->state]);
	json_object_update_new(root, encode_fields(record_fields, record));
	for (size_t i = 0; i < record->link_count; i++)
		json_array_append_new(links, encode_link(&record->links[i]));
	for (size_t i = 0; i < record->lease_count; i++)
		json_array_append_new(leases, encode_fields(lease_fields, &record->leases[i]));
	json_object_set_new(root, "resourceNames", json_text_list(&record->resource_names));
	json_object_set_new(root, "links", links);
	json_object_set_new(root, "leases", leases);
	json_render(root, JSON_COMPACT, out);
}

void record_encode_state(const struct record *record, struct text *out)
{
	scoped(json) json_t *line = must(json_pack("{ss}", "state", state_names[record->state]));
	scoped(json) json_t *addresses = must(json_array());
	scoped(json) json_t *unrouted = must(json_array());
	scoped(json) json_t *hardware = must(json_array());
	bool any = false;

	for_each(link, record->links, record->link_count) {
		json_array_append_new(addresses, encode_ips(link->addresses, link->address_count));
		json_array_append_new(unrouted, json_boolean(link->unrouted));
		json_array_append_new(hardware, json_text(hwaddr_text(&link->address_in_pod).text));
		any |= link->address_count || link->address_in_pod.len;
	}
	if (any && record->state == RECORD_ATTACHED) {
		json_object_set(line, "addresses", addresses);
		json_object_set(line, "unrouted", unrouted);
		json_object_set(line, "hardwareAddresses", hardware);
	}
	json_render(line, JSON_COMPACT, out);
}

static int decode_link(const json_t *object, struct arena *arena, struct record_link *link,
		       struct error *err)
{
	struct saved_netdev *netdev = &link->netdev;
	int role = position_of(role_names, json_text_at(object, "role"));
	const json_t *ip = NULL;
	size_t i = 0;

	if (decode_fields(link_fields, object, arena, link, err) < 0)
		return err->code;
	if (role < 0 || !link->ifname)
		return error_set(err, -EINVAL, "a link lacks its role or name");
	link->role = role;
	if (json_object_get(object, "altnames")) {
		netdev->altnames = arena_new(arena, struct strings, 1);
		*netdev->altnames = json_texts_at(object, "altnames", arena);
	}
	json_array_foreach(json_object_get(object, "ips"), i, ip) {
		if (!ip_parse(json_string_value(ip),
			      arena_push(arena, netdev->ips, netdev->ip_count)))
			return error_set(err, -EINVAL, "bad value in \"ips\"");
	}
	if (setup_decode(object, arena, netdev, err) < 0)
		return err->code;
	return decode_tunables(json_object_get(object, "tunables"), arena, &netdev->tunables, err);
}

static int decode_lists(const json_t *root, struct arena *arena, struct record *out,
			struct error *err)
{
	const json_t *links = json_object_get(root, "links");
	const json_t *leases = json_object_get(root, "leases");
	const json_t *item = NULL;
	size_t i = 0;

	if (json_array_size(links) > RECORD_MAX_LINKS ||
	    json_array_size(leases) > RECORD_MAX_LEASES)
		return error_set(err, -EINVAL, "more than %d links", RECORD_MAX_LINKS);
	json_array_foreach(links, i, item) {
		if (decode_link(item, arena, arena_push(arena, out->links, out->link_count), err))
			return err->code;
	}
	json_array_foreach(leases, i, item) {
		struct record_lease *lease = arena_push(arena, out->leases, out->lease_count);

		if (decode_fields(lease_fields, item, arena, lease, err) < 0)
			return err->code;
		if (!lease->ifname || !lease->config)
			return error_set(err, -EINVAL, "a lease lacks its name or config");
	}
	out->resource_names = json_texts_at(root, "resourceNames", arena);
	return 0;
}

static void read_state(const json_t *line, struct record *out)
{
	int state = position_of(state_names, json_text_at(line, "state"));

	if (state >= 0)
		out->state = state;
}

/*
 * No undo needs these, so one that cannot be read does not make the record a damaged one. A later
 * line replaces an earlier one.
 */
static void read_addresses(const json_t *line, struct arena *arena, struct record *out)
{
	for (size_t i = 0; i < out->link_count; i++) {
		const json_t *list = json_array_get(json_object_get(line, "addresses"), i);
		const json_t *hardware =
			json_array_get(json_object_get(line, "hardwareAddresses"), i);
		struct record_link *link = &out->links[i];
		struct ip ip;

		if (!list)
			continue;
		link->unrouted = json_is_true(json_array_get(json_object_get(line, "unrouted"), i));
		if (!hwaddr_parse(str_or(json_string_value(hardware), ""), &link->address_in_pod))
			link->address_in_pod = (struct hwaddr){ 0 };
		link->addresses = NULL;
		link->address_count = 0;
		for (size_t a = 0; a < json_array_size(list); a++) {
			if (ip_parse(json_string_value(json_array_get(list, a)), &ip))
				*arena_push(arena, link->addresses, link->address_count) = ip;
		}
	}
}

static json_t *parse_line(const char **bytes, size_t *len)
{
	const char *end = memchr(*bytes, '\n', *len);
	size_t line_len = end ? (size_t)(end - *bytes) + 1 : *len;
	json_t *line = json_loadb(*bytes, line_len, 0, NULL);

	*bytes += line_len;
	*len -= line_len;
	return line;
}

int record_decode(const char *bytes, size_t len, struct arena *arena, struct record *out,
		  struct error *err)
{
	scoped(json) json_t *root = parse_line(&bytes, &len);
	long long version = json_int_at(root, "version", 0);

	*out = (struct record){ 0 };
	if (!version)
		return error_set(err, -EINVAL, "damaged");
	if (version != RECORD_VERSION)
		return error_set(err, -EPROTO, "version %lld needs a newer rdma-cni", version);
	if (decode_fields(record_fields, root, arena, out, err) < 0 ||
	    decode_lists(root, arena, out, err) < 0)
		return err->code;
	if (!out->container_id || !out->ifname)
		return error_set(err, -EINVAL, "no container ID or interface name");
	read_state(root, out);

	/* A torn line may have been any state, and "attached" is the one that the sweep spares. */
	while (len) {
		scoped(json) json_t *line = parse_line(&bytes, &len);

		if (!line && out->state == RECORD_ADDING)
			out->state = RECORD_ATTACHED;
		read_state(line, out);
		read_addresses(line, arena, out);
	}
	return 0;
}
