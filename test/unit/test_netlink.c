#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/rtnetlink.h>
#include <netlink/msg.h>
#include <rdma/rdma_netlink.h>

#include "pkg/kernel/netlink/link.h"
#include "pkg/kernel/netlink/rdma.h"
#include "pkg/kernel/netlink/vf.h"

enum { PF_INDEX = 12, VF = 3 };

static void drop_message(struct nl_msg **message)
{
	nlmsg_free(*message);
}

static struct nlattr *top(struct nl_msg *message, int type)
{
	return nlmsg_find_attr(nlmsg_hdr(message), sizeof(struct ifinfomsg), type);
}

static struct nlattr *below(struct nlattr *nest, int type)
{
	assert_non_null(nest);
	return nla_find(nla_data(nest), nla_len(nest), type);
}

/* The request's one VF attribute must be of this type and have exactly these bytes. */
static void assert_vf_request(enum vf_attribute attribute, struct vf_settings settings, int type,
			      const void *bytes, int size)
{
	scoped(message) struct nl_msg *message = vf_message(PF_INDEX, VF, attribute, &settings);
	const struct ifinfomsg *header = nlmsg_data(nlmsg_hdr(message));
	struct nlattr *info = below(top(message, IFLA_VFINFO_LIST), IFLA_VF_INFO);
	struct nlattr *payload = below(info, type);

	assert_int_equal(nlmsg_hdr(message)->nlmsg_type, RTM_SETLINK);
	assert_int_equal(header->ifi_index, PF_INDEX);
	assert_non_null(payload);
	assert_int_equal(nla_len(info), nla_total_size(nla_len(payload)));
	if (type == IFLA_VF_VLAN_LIST)
		payload = below(payload, IFLA_VF_VLAN_INFO);
	assert_int_equal(nla_len(payload), size);
	assert_memory_equal(nla_data(payload), bytes, size);
}

static void each_vf_attribute_has_the_kernels_layout(void **state)
{
	const struct vf_settings settings = {
		.vlan = 100,
		.vlan_qos = 5,
		.mac = { 6, { 2, 0, 0, 0, 0, 9 } },
		.min_tx_rate = 10,
		.max_tx_rate = 20,
		.trust = true,
		.link_state = IFLA_VF_LINK_STATE_DISABLE,
	};
	const struct ifla_vf_mac mac = { VF, { 2, 0, 0, 0, 0, 9 } };

	(void)state;
	assert_vf_request(VF_VLAN, settings, IFLA_VF_VLAN, (uint32_t[]){ VF, 100, 5 }, 12);
	assert_vf_request(VF_MAC, settings, IFLA_VF_MAC, &mac, 36);
	assert_vf_request(VF_RATE, settings, IFLA_VF_RATE, (uint32_t[]){ VF, 10, 20 }, 12);
	assert_vf_request(VF_SPOOFCHK, settings, IFLA_VF_SPOOFCHK, (uint32_t[]){ VF, 0 }, 8);
	assert_vf_request(VF_TRUST, settings, IFLA_VF_TRUST, (uint32_t[]){ VF, 1 }, 8);
	assert_vf_request(VF_LINK_STATE, settings, IFLA_VF_LINK_STATE, (uint32_t[]){ VF, 2 }, 8);
}

static void a_service_vlan_has_its_protocol_in_network_order(void **state)
{
	const struct vf_settings settings = { .vlan = 7, .vlan_protocol = ETH_P_8021AD };
	const struct {
		uint32_t vf, vlan, qos;
		uint8_t protocol[4];
	} expected = { VF, 7, 0, { 0x88, 0xa8 } };

	(void)state;
	assert_vf_request(VF_VLAN, settings, IFLA_VF_VLAN_LIST, &expected, 16);
}

static void guids_go_one_a_message_in_host_order(void **state)
{
	struct hwaddr text;
	struct {
		uint32_t vf, padding;
		uint64_t guid;
	} expected = { VF, 0, 0x0211223344556677 };

	(void)state;
	assert_true(hwaddr_parse("02:11:22:33:44:55:66:77", &text));

	const struct vf_settings settings = { .node_guid = hwaddr_guid(&text), .port_guid = 5 };

	assert_vf_request(VF_NODE_GUID, settings, IFLA_VF_IB_NODE_GUID, &expected, 16);
	expected.guid = 5;
	assert_vf_request(VF_PORT_GUID, settings, IFLA_VF_IB_PORT_GUID, &expected, 16);
}

/* Only odd VFs are described, and there are enough of them to wrap the list's length. */
static struct nl_msg *reply_with_vfs(uint32_t count)
{
	struct nl_msg *reply = nlmsg_alloc_size(1 << 20);
	struct ifinfomsg header = { 0 };

	nlmsg_append(reply, &header, sizeof(header), NLMSG_ALIGNTO);

	struct nlattr *list = nla_reserve(reply, IFLA_VFINFO_LIST, 0);

	for (uint32_t vf = 1; vf < count; vf += 2) {
		struct nlattr *info = nla_nest_start(reply, IFLA_VF_INFO);
		struct ifla_vf_vlan_info vlan = { vf, vf + 100, 1, htons(ETH_P_8021AD) };

		nla_put(reply, IFLA_VF_MAC, 36,
			&(struct ifla_vf_mac){ vf, { 2, [5] = (uint8_t)vf } });
		nla_put(reply, IFLA_VF_VLAN, 12, &vlan);
		nla_put(reply, IFLA_VF_SPOOFCHK, 8, (uint32_t[]){ vf, 1 });
		nla_put(reply, IFLA_VF_TRUST, 8, (uint32_t[]){ vf, UINT32_MAX });

		struct nlattr *vlans = nla_nest_start(reply, IFLA_VF_VLAN_LIST);

		nla_put(reply, IFLA_VF_VLAN_INFO, sizeof(vlan), &vlan);
		nla_nest_end(reply, vlans);
		nla_nest_end(reply, info);
	}
	list->nla_len = (uint16_t)((char *)nlmsg_tail(nlmsg_hdr(reply)) - (char *)list);
	return reply;
}

static void a_vf_is_found_by_its_number_in_a_long_reply(void **state)
{
	scoped(message) struct nl_msg *reply = reply_with_vfs(2000);
	struct vf_settings found = { 0 }, absent = { 0 };

	(void)state;
	assert_true(nlmsg_hdr(reply)->nlmsg_len > UINT16_MAX);
	vf_read_reply(nlmsg_hdr(reply), 1999, &found);
	assert_true(found.has[VF_VLAN] && found.has[VF_SPOOFCHK] && found.spoofchk);
	assert_int_equal(found.vlan, 2099);
	assert_int_equal(found.vlan_protocol, ETH_P_8021AD);
	assert_string_equal(hwaddr_text(&found.mac).text, "02:00:00:00:00:cf");
	assert_false(found.has[VF_TRUST] || found.trust || found.has[VF_RATE]);
	vf_read_reply(nlmsg_hdr(reply), 2, &absent);
	assert_false(absent.has[VF_VLAN]);
}

static void an_ipoib_child_names_its_parent_key_and_mode(void **state)
{
	const struct link_child child = {
		.name = "child",
		.parent_index = 9,
		.group = 77,
		.pkey = 0x8005,
		.mode = IPOIB_MODE_CONNECTED,
	};
	scoped(message) struct nl_msg *message = link_ipoib_message(&child);
	struct nlattr *data = below(top(message, IFLA_LINKINFO), IFLA_INFO_DATA);

	(void)state;
	assert_int_equal(nlmsg_hdr(message)->nlmsg_type, RTM_NEWLINK);
	assert_int_equal(nlmsg_hdr(message)->nlmsg_flags,
			 NLM_F_REQUEST | NLM_F_CREATE | NLM_F_EXCL);
	assert_string_equal(nla_data(below(top(message, IFLA_LINKINFO), IFLA_INFO_KIND)), "ipoib");
	assert_string_equal(nla_data(top(message, IFLA_IFNAME)), "child");
	assert_int_equal(nla_get_u32(top(message, IFLA_LINK)), 9);
	assert_int_equal(nla_get_u32(top(message, IFLA_GROUP)), 77);
	assert_null(top(message, IFLA_NET_NS_FD));
	assert_int_equal(nla_len(below(data, IFLA_IPOIB_PKEY)), 2);
	assert_int_equal(nla_get_u16(below(data, IFLA_IPOIB_PKEY)), 5);
	assert_int_equal(nla_get_u16(below(data, IFLA_IPOIB_MODE)), 1);
	assert_int_equal(nla_get_u16(below(data, IFLA_IPOIB_UMCAST)), 1);
}

static void an_ipvlans_mode_is_16_bits_wide(void **state)
{
	const struct link_child child = { .name = "net1",
					  .parent_index = PF_INDEX,
					  .mode = IPVLAN_MODE_L3S };
	scoped(message) struct nl_msg *message = link_ipvlan_message(&child);
	struct nlattr *info = top(message, IFLA_LINKINFO);
	struct nlattr *mode = below(below(info, IFLA_INFO_DATA), IFLA_IPVLAN_MODE);

	(void)state;
	assert_string_equal(nla_get_string(below(info, IFLA_INFO_KIND)), "ipvlan");
	assert_int_equal(nla_get_u32(top(message, IFLA_LINK)), PF_INDEX);
	assert_null(top(message, IFLA_ADDRESS));
	assert_int_equal(nla_len(mode), 2);
	assert_int_equal(nla_get_u16(mode), IPVLAN_MODE_L3S);
}

static void an_rdma_move_carries_no_name(void **state)
{
	scoped(message) struct nl_msg *message = rdma_move_message(4, 17);
	struct nlmsghdr *header = nlmsg_hdr(message);

	(void)state;
	assert_int_equal(header->nlmsg_type, (5 << 10) + 2);
	assert_int_equal(nla_get_u32(nlmsg_find_attr(header, 0, 1)), 4);
	assert_int_equal(nla_get_u32(nlmsg_find_attr(header, 0, 68)), 17);
	assert_null(nlmsg_find_attr(header, 0, RDMA_NLDEV_ATTR_DEV_NAME));
}

static void hardware_addresses_are_read_in_each_spelling(void **state)
{
	const char *good[] = { "0a:1B:00:00:00:ff", "0A-1b-00-00-00-FF", "0a1b.0000.00ff" };
	const char *bad[] = { "", "0a", "0a:", "0a:1b-00", "a:1b:00", "0a:1b:0g", "0a:1b ", NULL };
	struct hwaddr address;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_true(hwaddr_parse(good[i], &address));
		assert_string_equal(hwaddr_text(&address).text, "0a:1b:00:00:00:ff");
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(hwaddr_parse(bad[i], &address));
	assert_true(hwaddr_parse("00:00:10:49:fe:80:00:00:00:00:00:00:b8:59:9f:03:00:00:00:01",
				 &address));
	assert_int_equal(hwaddr_guid(&address), 0xb8599f0300000001);
}

static void networks_end_at_any_bit(void **state)
{
	struct ip network, inside, outside;

	(void)state;
	assert_true(ip_parse("10.1.7.9/21", &network) && ip_parse("10.1.0.1", &inside) &&
		    ip_parse("10.1.8.1", &outside));
	assert_true(ip_contains(&network, &inside) && !ip_contains(&network, &outside));
	network = ip_network(&network);
	assert_string_equal(ip_cidr(&network).text, "10.1.0.0/21");
	assert_false(ip_parse("10.1.0.1/33", &network) || ip_parse("fd00::/129", &network));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_vf_attribute_has_the_kernels_layout),
		cmocka_unit_test(a_service_vlan_has_its_protocol_in_network_order),
		cmocka_unit_test(guids_go_one_a_message_in_host_order),
		cmocka_unit_test(a_vf_is_found_by_its_number_in_a_long_reply),
		cmocka_unit_test(an_ipoib_child_names_its_parent_key_and_mode),
		cmocka_unit_test(an_ipvlans_mode_is_16_bits_wide),
		cmocka_unit_test(an_rdma_move_carries_no_name),
		cmocka_unit_test(hardware_addresses_are_read_in_each_spelling),
		cmocka_unit_test(networks_end_at_any_bit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
