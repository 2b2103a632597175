#include "pkg/cni/netconf/settings.h"

#include <errno.h>
#include <limits.h>
#include <linux/if_ether.h>
#include <linux/if_link.h>
#include <string.h>

#include "pkg/base/document.h"
#include "pkg/base/log.h"
#include "pkg/cni/netconf/trunk.h"
#include "pkg/kernel/netlink/link.h"

enum {
	OWN = 1 << PERSONA_OWN,
	SRIOV = OWN | 1 << PERSONA_SRIOV,
	IB_SRIOV = OWN | 1 << PERSONA_IB_SRIOV,
	RDMA = OWN | 1 << PERSONA_RDMA,
	IPOIB = OWN | 1 << PERSONA_IPOIB,
	MACVLAN = OWN | 1 << PERSONA_MACVLAN,
	HOST_DEVICE = OWN | 1 << PERSONA_HOST_DEVICE,
	INTERFACE = SRIOV | IB_SRIOV | IPOIB | MACVLAN | HOST_DEVICE,
};

struct key;

/* A key that is present, and the member of settings that the table gives for it. */
struct entry {
	const struct key *key;
	const json_t *object;
	json_t *value;
	enum persona persona;
	struct link_settings *settings;
	void *member;
};

struct key {
	const char *name;
	unsigned personas;
	int (*read)(const struct entry *entry, struct error *err);
	size_t offset;
	int max;
	int vf_attribute; /* one more than the attribute that it sets, or 0 */
};

static int refuse(const struct entry *entry, const char *expected, struct error *err)
{
	return document_refuse(entry->key->name, entry->value, expected, err);
}

static int read_text(const struct entry *entry, struct error *err)
{
	return document_string(entry->object, entry->key->name, entry->member, err);
}

static int read_number(const struct entry *entry, struct error *err)
{
	return document_int(entry->object, entry->key->name, 0, entry->key->max, entry->member,
			    err);
}

static int read_bool(const struct entry *entry, struct error *err)
{
	return document_bool(entry->object, entry->key->name, entry->member, err);
}

static int read_optional_bool(const struct entry *entry, struct error *err)
{
	bool value = false;
	int rc = document_bool(entry->object, entry->key->name, &value, err);

	*(int *)entry->member = value;
	return rc;
}

static int read_object(const struct entry *entry, struct error *err)
{
	if (!json_is_object(entry->value))
		return refuse(entry, "an object", err);
	*(json_t **)entry->member = json_object_size(entry->value) ? entry->value : NULL;
	return 0;
}

static int read_ipam(const struct entry *entry, struct error *err)
{
	const char *type = NULL;

	if (read_object(entry, err) < 0)
		return err->code;
	if (!entry->settings->ipam)
		return 0;
	if (document_string(entry->value, "type", &type, err) < 0)
		return error_wrap(err, "ipam");
	if (str_empty(type) && entry->persona == PERSONA_OWN)
		return error_set(err, -EINVAL,
				 "ipam: key \"type\" is missing: name an IPAM plugin");
	if (str_empty(type))
		entry->settings->ipam = NULL;
	return 0;
}

static int read_gateway(const struct entry *entry, struct error *err)
{
	return addressing_read_gateways(entry->value, entry->member, err);
}

static int read_routes(const struct entry *entry, struct error *err)
{
	scoped(arena) struct arena scratch = { 0 };
	struct routes routes;

	entry->settings->routes = entry->value;
	return addressing_read_routes(entry->value, &scratch, &routes, err);
}

static int read_sysctl(const struct entry *entry, struct error *err)
{
	scoped(arena) struct arena scratch = { 0 };
	struct sysctls sysctls;

	entry->settings->sysctl = entry->value;
	return addressing_read_sysctls(entry->value, &scratch, &sysctls, err);
}

/* A bridge has a netdev of its own name. */
static int read_bridge(const struct entry *entry, struct error *err)
{
	entry->settings->bridge = json_string_value(entry->value);
	if (!entry->settings->bridge || !link_name_is_valid(entry->settings->bridge))
		return refuse(entry, "a bridge's name of at most 15 bytes", err);
	return 0;
}

static int read_interface_type(const struct entry *entry, struct error *err)
{
	entry->settings->interface_type = json_string_value(entry->value);
	if (!request_id_is_valid(entry->settings->interface_type))
		return refuse(entry, "a type of Open vSwitch's, such as \"doca\"", err);
	return 0;
}

static int read_trunk(const struct entry *entry, struct error *err)
{
	struct ovs_trunks trunks;

	entry->settings->trunk = json_array_size(entry->value) ? entry->value : NULL;
	return trunk_read(entry->value, &trunks, err);
}

static int read_link_wait(const struct entry *entry, struct error *err)
{
	entry->settings->link_wait_is_given = true;
	return read_number(entry, err);
}

static int read_switch(const struct entry *entry, struct error *err)
{
	const char *text = json_string_value(entry->value);
	bool *out = entry->member;

	*out = str_eq_nocase(text, "on");
	if (*out || str_eq_nocase(text, "off") || read_bool(entry, err) == 0)
		return 0;
	refuse(entry, "\"on\" or \"off\"", err);
	if (entry->persona != PERSONA_SRIOV || !text)
		return err->code;
	log_warning("%s; taken as \"off\", as sriov-cni does", err->text);
	return 0;
}

static int read_vlan_protocol(const struct entry *entry, struct error *err)
{
	const char *text = json_string_value(entry->value);

	if (!str_eq_nocase(text, "802.1q") && !str_eq_nocase(text, "802.1ad"))
		return refuse(entry, "\"802.1q\" or \"802.1ad\"", err);
	*(int *)entry->member = str_eq_nocase(text, "802.1q") ? ETH_P_8021Q : ETH_P_8021AD;
	return 0;
}

static int read_link_state(const struct entry *entry, struct error *err)
{
	static const char *const states[] = {
		[IFLA_VF_LINK_STATE_AUTO] = "auto",
		[IFLA_VF_LINK_STATE_ENABLE] = "enable",
		[IFLA_VF_LINK_STATE_DISABLE] = "disable",
	};

	for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
		if (str_eq_nocase(json_string_value(entry->value), states[i])) {
			*(int *)entry->member = (int)i;
			return 0;
		}
	}
	return refuse(entry, "\"auto\", \"enable\" or \"disable\"", err);
}

int settings_parse_mac(const char *key, const char *text, struct hwaddr *out, struct error *err)
{
	const struct hwaddr zero = { .len = MAC_BYTES };

	if (str_empty(text))
		return 0;
	if (hwaddr_parse(text, out) && out->len == MAC_BYTES && !(out->bytes[0] & 1) &&
	    !hwaddr_eq(out, &zero))
		return 0;
	return error_set(err, -EINVAL,
			 "key \"%s\": expected a unicast MAC such as 02:00:00:00:00:01, found "
			 "\"%.64s\"",
			 key, text);
}

int settings_parse_guid(const char *key, const char *text, uint64_t *out, struct error *err)
{
	struct hwaddr guid;

	if (str_empty(text))
		return 0;
	if (!hwaddr_parse(text, &guid) || guid.len != GUID_BYTES ||
	    !guid_is_assigned(hwaddr_guid(&guid)))
		return error_set(err, -EINVAL,
				 "key \"%s\": expected a GUID such as 02:00:00:00:00:00:00:01, "
				 "found \"%.64s\"",
				 key, text);
	*out = hwaddr_guid(&guid);
	return 0;
}

static int read_mac(const struct entry *entry, struct error *err)
{
	if (!json_is_string(entry->value))
		return refuse(entry, "a MAC address", err);
	return settings_parse_mac(entry->key->name, json_string_value(entry->value), entry->member,
				  err);
}

static int read_guid(const struct entry *entry, struct error *err)
{
	if (!json_is_string(entry->value))
		return refuse(entry, "a GUID", err);
	return settings_parse_guid(entry->key->name, json_string_value(entry->value), entry->member,
				   err);
}

static int read_hwaddr(const struct entry *entry, struct error *err)
{
	if (!hwaddr_parse(json_string_value(entry->value), entry->member))
		return refuse(entry, "a hardware address", err);
	return 0;
}

/* Partition keys are written in hex everywhere, so text is hex with or without "0x". */
static int read_pkey(const struct entry *entry, struct error *err)
{
	const char *text = json_string_value(entry->value);
	long long pkey = json_integer_value(entry->value);

	if ((text && !str_to_long(text, 16, 0, 0xffff, &pkey)) || pkey < 0 || pkey > 0xffff ||
	    !(pkey & 0x7fff))
		return refuse(entry, "a partition key from \"0x0001\" to \"0x7fff\"", err);
	*(int *)entry->member = (int)pkey;
	return 0;
}

/* In NVIDIA's rdma-cni, 0 leaves a value alone. */
static int read_rdma_qos(const struct entry *entry, struct error *err)
{
	int tos = 0, traffic_class = 0;

	if (!json_is_object(entry->value))
		return refuse(entry, "an object with \"tos\" and \"tc\"", err);
	if (document_int(entry->value, "tos", 0, 255, &tos, err) < 0 ||
	    document_int(entry->value, "tc", 0, 255, &traffic_class, err) < 0)
		return error_wrap(err, "rdmaQoS");
	if (tos)
		entry->settings->rdma_cm_tos = tos;
	if (traffic_class)
		entry->settings->traffic_class = traffic_class;
	return 0;
}

static int read_traffic_class(const struct entry *entry, struct error *err)
{
	int rc = read_number(entry, err);

	entry->settings->rdma_cm_tos = entry->settings->traffic_class;
	return rc;
}

#define AT(member) .offset = offsetof(struct link_settings, member)
#define SETS(attribute) .vf_attribute = ((attribute) + 1)

static const struct key keys[] = {
	{ "deviceID", SRIOV | IB_SRIOV | RDMA | HOST_DEVICE, read_text, AT(device_id) },
	{ "pciBusID", HOST_DEVICE, read_text, AT(pci_bus_id) },
	{ "master", IPOIB | MACVLAN | HOST_DEVICE, read_text, AT(master) },
	{ "device", HOST_DEVICE, read_text, AT(device) },
	{ "kernelpath", HOST_DEVICE, read_text, AT(kernel_path) },
	{ "hwaddr", HOST_DEVICE, read_hwaddr, AT(hwaddr) },
	{ "ipam", INTERFACE, read_ipam, AT(ipam) },
	{ "dns", INTERFACE, read_object, AT(dns) },
	{ "gateway", OWN, read_gateway, AT(gateways) },
	{ "routes", OWN, read_routes, AT(routes) },
	{ "sysctl", OWN, read_sysctl, AT(sysctl) },
	{ "mtu", SRIOV | IPOIB | MACVLAN, read_number, AT(mtu), .max = 65535 },
	{ "mac", SRIOV | MACVLAN, read_mac, AT(mac) },
	{ "guid", OWN, read_guid, AT(guid) },
	{ "vlan", SRIOV, read_number, AT(vf.vlan), .max = 4094, SETS(VF_VLAN) },
	{ "vlanQoS", SRIOV, read_number, AT(vf.vlan_qos), .max = 7 },
	{ "vlanProto", SRIOV, read_vlan_protocol, AT(vf.vlan_protocol) },
	{ "min_tx_rate", SRIOV, read_number, AT(vf.min_tx_rate), .max = INT_MAX, SETS(VF_RATE) },
	{ "max_tx_rate", SRIOV, read_number, AT(vf.max_tx_rate), .max = INT_MAX, SETS(VF_RATE) },
	{ "spoofchk", SRIOV, read_switch, AT(vf.spoofchk), SETS(VF_SPOOFCHK) },
	{ "trust", SRIOV, read_switch, AT(vf.trust), SETS(VF_TRUST) },
	{ "link_state", SRIOV | IB_SRIOV, read_link_state, AT(vf.link_state), SETS(VF_LINK_STATE) },
	{ "bridge", OWN, read_bridge, AT(bridge) },
	{ "interface_type", OWN, read_interface_type, AT(interface_type) },
	{ "trunk", OWN, read_trunk, AT(trunk) },
	{ "mode", MACVLAN, read_text, AT(mode) },
	{ "pkey", OWN, read_pkey, AT(pkey) },
	{ "bcqueuelen", MACVLAN, read_number, AT(broadcast_queue), .max = INT_MAX },
	{ "linkInContainer", MACVLAN, read_bool, AT(link_in_container) },
	{ "linkWaitSeconds", IB_SRIOV | IPOIB | HOST_DEVICE, read_link_wait, AT(link_wait_seconds),
	  .max = LINK_WAIT_MAX_S },
	{ "rdmaIsolation", IB_SRIOV, read_bool, AT(rdma_isolation) },
	{ "sourceRouting", INTERFACE, read_optional_bool, AT(source_routing) },
	{ "trafficClass", INTERFACE, read_traffic_class, AT(traffic_class), .max = 255 },
	{ "rdmaQoS", RDMA, read_rdma_qos, AT(rdma_cm_tos) },
};

struct link_settings link_settings_default(void)
{
	return (struct link_settings){
		.plane = UNSET,
		.link_wait_seconds = LINK_WAIT_DEFAULT_S,
		.source_routing = UNSET,
		.traffic_class = UNSET,
		.rdma_cm_tos = UNSET,
	};
}

int link_settings_read(const json_t *object, enum persona persona, struct link_settings *settings,
		       struct error *err)
{
	for_each(key, keys, ARRAY_SIZE(keys)) {
		const struct entry entry = {
			.key = key,
			.object = object,
			.value = document_get(object, key->name),
			.persona = persona,
			.settings = settings,
			.member = (char *)settings + key->offset,
		};

		if (!entry.value || str_eq(json_string_value(entry.value), "") ||
		    !(key->personas & 1U << persona))
			continue;
		if (key->read(&entry, err) < 0)
			return err->code;
		if (key->vf_attribute)
			settings->vf.has[key->vf_attribute - 1] = true;
	}
	return 0;
}

int link_settings_check(const struct link_settings *settings, struct error *err)
{
	const struct vf_settings *vf = &settings->vf;

	if (vf->vlan_qos && !vf->vlan)
		return error_set(err, -EINVAL, "\"vlanQoS\": %d needs a \"vlan\" from 1 to 4094",
				 vf->vlan_qos);
	if (vf->vlan_protocol == ETH_P_8021AD && !vf->vlan)
		return error_set(err, -EINVAL,
				 "\"vlanProto\": \"802.1ad\" needs a \"vlan\" from 1 to 4094");
	if (vf->vlan && settings->trunk)
		return error_set(err, -EINVAL, "\"vlan\": %d and \"trunk\" exclude each other",
				 vf->vlan);
	if (vf->max_tx_rate && vf->max_tx_rate < vf->min_tx_rate)
		return error_set(err, -EINVAL, "\"max_tx_rate\": %d is below \"min_tx_rate\": %d",
				 vf->max_tx_rate, vf->min_tx_rate);
	return 0;
}

int link_settings_check_type(const struct link_settings *settings, bool infiniband,
			     struct error *err)
{
	if (infiniband && settings->mac.len)
		return error_set(err, -EOPNOTSUPP, "\"mac\": %s does not apply to InfiniBand",
				 hwaddr_text(&settings->mac).text);
	if (infiniband && settings->vf.vlan)
		return error_set(err, -EOPNOTSUPP, "\"vlan\": %d does not apply to InfiniBand",
				 settings->vf.vlan);
	if (!infiniband && settings->guid)
		return error_set(err, -EOPNOTSUPP, "a GUID does not apply to Ethernet");
	return 0;
}

bool link_settings_disable_link(const struct link_settings *settings)
{
	return settings->vf.has[VF_LINK_STATE] &&
	       settings->vf.link_state == IFLA_VF_LINK_STATE_DISABLE;
}

const char *link_settings_port_key(const struct link_settings *settings)
{
	if (settings->bridge)
		return "bridge";
	if (settings->trunk)
		return "trunk";
	return settings->interface_type ? "interface_type" : NULL;
}

struct routes settings_routes(const struct link_settings *settings, struct arena *arena)
{
	struct routes routes;
	struct error ignored;

	addressing_read_routes(settings->routes, arena, &routes, &ignored);
	return routes;
}

struct sysctls settings_sysctls(const struct link_settings *settings, struct arena *arena)
{
	struct sysctls sysctls;
	struct error ignored;

	addressing_read_sysctls(settings->sysctl, arena, &sysctls, &ignored);
	return sysctls;
}

struct ovs_trunks settings_trunks(const struct link_settings *settings)
{
	struct ovs_trunks trunks;
	struct error ignored;

	trunk_read(settings->trunk, &trunks, &ignored);
	return trunks;
}

int link_settings_wait_seconds(const struct link_settings *settings)
{
	return link_settings_disable_link(settings) ? 0 : settings->link_wait_seconds;
}

const char **link_settings_keys(const char *const *more, struct arena *arena)
{
	struct strings names = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		*arena_push(arena, names.items, names.count) = keys[i].name;
	do
		*arena_push(arena, names.items, names.count) = *more;
	while (*more++);
	return names.items;
}
