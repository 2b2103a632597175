#include "pkg/kernel/netlink/link.h"

#include <errno.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netlink/msg.h>
#include <string.h>

#include <linux/if.h>
#include <linux/rtnetlink.h>

#include "pkg/base/text.h"

enum { DUMP_ATTEMPTS = 50 };

struct collector {
	struct arena *arena;
	struct links *links;
};

bool link_name_is_valid(const char *name)
{
	/* The kernel reads '%' as a pattern, and the last two names belong to its sysctls. */
	if (str_empty(name) || strlen(name) >= LINK_NAME_SIZE || strpbrk(name, "/:%") ||
	    str_eq(name, ".") || str_eq(name, "..") || str_eq(name, "all") ||
	    str_eq(name, "default"))
		return false;
	for (const unsigned char *c = (const unsigned char *)name; *c; c++) {
		if (*c <= ' ' || *c > '~')
			return false;
	}
	return true;
}

struct nl_msg *link_message(int type, int flags, int index)
{
	const struct ifinfomsg header = { .ifi_index = index };

	return netlink_message(type, flags, &header, sizeof(header));
}

static void read_address(const struct nlattr *attribute, struct hwaddr *out)
{
	out->len = (size_t)nla_memcpy(out->bytes, attribute, sizeof(out->bytes));
}

static void read_kind(struct nlattr *info, struct link *link)
{
	struct nlattr *kind = nla_find(nla_data(info), nla_len(info), IFLA_INFO_KIND);
	struct nlattr *master = nla_find(nla_data(info), nla_len(info), IFLA_INFO_SLAVE_KIND);
	struct nlattr *data = nla_find(nla_data(info), nla_len(info), IFLA_INFO_DATA);
	struct nlattr *attribute = NULL;
	int left = 0;

	if (kind)
		nla_strlcpy(link->kind, kind, sizeof(link->kind));
	if (master)
		nla_strlcpy(link->master_kind, master, sizeof(link->master_kind));
	if (!data || !str_eq(link->kind, "ipoib"))
		return;
	nla_for_each_nested(attribute, data, left) {
		if (nla_type(attribute) == IFLA_IPOIB_PKEY)
			link->pkey = nla_get_u16(attribute);
		else if (nla_type(attribute) == IFLA_IPOIB_MODE)
			link->ipoib_mode = nla_get_u16(attribute);
	}
}

static void read_attribute(struct nlattr *attribute, struct link *link)
{
	switch (nla_type(attribute)) {
	case IFLA_IFNAME:
		nla_strlcpy(link->name, attribute, sizeof(link->name));
		break;
	case IFLA_IFALIAS:
		nla_strlcpy(link->alias, attribute, sizeof(link->alias));
		break;
	case IFLA_PARENT_DEV_NAME:
		nla_strlcpy(link->device, attribute, sizeof(link->device));
		break;
	case IFLA_MTU:
		link->mtu = nla_get_s32(attribute);
		break;
	case IFLA_GROUP:
		link->group = nla_get_u32(attribute);
		break;
	case IFLA_LINK:
		link->parent_index = nla_get_s32(attribute);
		break;
	case IFLA_MASTER:
		link->master_index = nla_get_s32(attribute);
		break;
	case IFLA_ADDRESS:
		read_address(attribute, &link->address);
		break;
	case IFLA_BROADCAST:
		read_address(attribute, &link->broadcast);
		break;
	case IFLA_LINKINFO:
		read_kind(attribute, link);
		break;
	}
}

static void read_link(struct nlmsghdr *reply, void *out)
{
	const struct ifinfomsg *header = nlmsg_data(reply);
	struct link *link = out;
	struct nlattr *attribute = NULL;
	int left = 0;

	*link = (struct link){
		.index = header->ifi_index,
		.ethernet = header->ifi_type == ARPHRD_ETHER,
		.infiniband = header->ifi_type == ARPHRD_INFINIBAND,
		.up = header->ifi_flags & IFF_UP,
		.carrier = header->ifi_flags & IFF_LOWER_UP,
	};
	nlmsg_for_each_attr(attribute, reply, sizeof(*header), left)
		read_attribute(attribute, link);
}

struct nl_msg *link_query_message(int flags, int index)
{
	struct nl_msg *message = link_message(RTM_GETLINK, flags, index);

	nla_put_u32(message, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
	return message;
}

int link_get(struct netlink *route, const char *name, struct link *out, struct error *err)
{
	if (str_empty(name) || strlen(name) >= ALTIFNAMSIZ)
		return error_set(err, -ENODEV, "link \"%s\": No such device", str_or(name, ""));

	struct nl_msg *message = link_query_message(0, 0);

	nla_put_string(message, strlen(name) < IFNAMSIZ ? IFLA_IFNAME : IFLA_ALT_IFNAME, name);
	if (netlink_ask(route, message, read_link, out, err) < 0)
		return error_wrap(err, "link \"%s\"", name);
	return 0;
}

int link_get_by_index(struct netlink *route, int index, struct link *out, struct error *err)
{
	if (netlink_ask(route, link_query_message(0, index), read_link, out, err) < 0)
		return error_wrap(err, "link %d", index);
	return 0;
}

static void collect_link(struct nlmsghdr *reply, void *context)
{
	struct collector *collector = context;
	struct links *links = collector->links;

	read_link(reply, arena_push(collector->arena, links->items, links->count));
}

int link_list_in(struct netlink *route, int netns_id, struct arena *arena, struct links *out,
		 struct error *err)
{
	struct collector collector = { arena, out };
	int rc = -EINTR;

	for (int attempt = 0; attempt < DUMP_ATTEMPTS && rc == -EINTR; attempt++) {
		struct nl_msg *message = link_query_message(NLM_F_DUMP, 0);

		if (netns_id >= 0)
			nla_put_s32(message, IFLA_TARGET_NETNSID, netns_id);
		*out = (struct links){ 0 };
		rc = netlink_ask(route, message, collect_link, &collector, err);
	}
	return rc < 0 ? error_wrap(err, "cannot list links") : 0;
}

int link_list(struct netlink *route, struct arena *arena, struct links *out, struct error *err)
{
	return link_list_in(route, -1, arena, out, err);
}

const struct link *links_find(const struct links *links, const char *name)
{
	for (size_t i = 0; i < links->count; i++) {
		if (str_eq(links->items[i].name, name))
			return &links->items[i];
	}
	return NULL;
}

struct nl_msg *link_change_message(int index, const struct link_change *change)
{
	const struct ifinfomsg header = {
		.ifi_index = index,
		.ifi_flags = change->up ? IFF_UP : 0,
		.ifi_change = change->up || change->down ? IFF_UP : 0,
	};
	struct nl_msg *message = netlink_message(RTM_SETLINK, 0, &header, sizeof(header));

	if (change->netns_fd)
		nla_put_s32(message, IFLA_NET_NS_FD, *change->netns_fd);
	if (change->address)
		nla_put(message, IFLA_ADDRESS, (int)change->address->len, change->address->bytes);
	if (change->mtu)
		nla_put_s32(message, IFLA_MTU, change->mtu);
	if (change->group)
		nla_put_u32(message, IFLA_GROUP, *change->group);
	if (change->name)
		nla_put_string(message, IFLA_IFNAME, change->name);
	if (change->master_index)
		nla_put_s32(message, IFLA_MASTER, change->master_index);
	if (change->alias)
		nla_put(message, IFLA_IFALIAS, (int)strnlen(change->alias, LINK_ALIAS_SIZE - 1),
			change->alias);
	return message;
}

int link_set_up(struct netlink *route, int index, struct error *err)
{
	const struct link_change change = { .up = true };

	if (netlink_send(route, link_change_message(index, &change), err) < 0)
		return error_wrap(err, "cannot set the link up");
	return 0;
}

int link_set_mtu(struct netlink *route, int index, int mtu, struct error *err)
{
	const struct link_change change = { .mtu = mtu };

	if (netlink_send(route, link_change_message(index, &change), err) < 0)
		return error_wrap(err, "cannot set MTU %d", mtu);
	return 0;
}

struct nl_msg *link_ipv4_message(int index, const struct ipv4_setting *settings, size_t count)
{
	struct nl_msg *message = link_message(RTM_SETLINK, 0, index);
	struct nlattr *families = nla_nest_start(message, IFLA_AF_SPEC);
	struct nlattr *family = nla_nest_start(message, AF_INET);
	struct nlattr *values = nla_nest_start(message, IFLA_INET_CONF);

	for (size_t i = 0; i < count; i++)
		nla_put_u32(message, settings[i].id, settings[i].value);
	nla_nest_end(message, values);
	nla_nest_end(message, family);
	nla_nest_end(message, families);
	return message;
}

typedef void child_data_writer(struct nl_msg *message, const struct link_child *child);

static struct nl_msg *child_message(const struct link_child *child, const char *kind,
				    child_data_writer *put_data)
{
	struct nl_msg *message = link_message(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, 0);

	nla_put_string(message, IFLA_IFNAME, child->name);
	nla_put_s32(message, IFLA_LINK, child->parent_index);
	nla_put_u32(message, IFLA_GROUP, child->group);
	if (child->netns_fd)
		nla_put_s32(message, IFLA_NET_NS_FD, *child->netns_fd);
	if (child->mtu)
		nla_put_s32(message, IFLA_MTU, child->mtu);
	if (child->address.len)
		nla_put(message, IFLA_ADDRESS, (int)child->address.len, child->address.bytes);

	struct nlattr *info = nla_nest_start(message, IFLA_LINKINFO);

	nla_put_string(message, IFLA_INFO_KIND, kind);

	struct nlattr *data = nla_nest_start(message, IFLA_INFO_DATA);

	put_data(message, child);
	nla_nest_end(message, data);
	nla_nest_end(message, info);
	return message;
}

static void put_macvlan_data(struct nl_msg *message, const struct link_child *child)
{
	nla_put_s32(message, IFLA_MACVLAN_MODE, child->mode);
	if (child->broadcast_queue)
		nla_put_s32(message, IFLA_MACVLAN_BC_QUEUE_LEN, child->broadcast_queue);
}

struct nl_msg *link_macvlan_message(const struct link_child *child)
{
	return child_message(child, "macvlan", put_macvlan_data);
}

static void put_ipvlan_data(struct nl_msg *message, const struct link_child *child)
{
	nla_put_u16(message, IFLA_IPVLAN_MODE, (uint16_t)child->mode);
}

struct nl_msg *link_ipvlan_message(const struct link_child *child)
{
	return child_message(child, "ipvlan", put_ipvlan_data);
}

static void put_ipoib_data(struct nl_msg *message, const struct link_child *child)
{
	/* The kernel sets the membership bit itself. */
	nla_put_u16(message, IFLA_IPOIB_PKEY, (uint16_t)(child->pkey & PKEY_PARTITION_BITS));
	nla_put_u16(message, IFLA_IPOIB_MODE, (uint16_t)child->mode);
	nla_put_u16(message, IFLA_IPOIB_UMCAST, 1);
}

struct nl_msg *link_ipoib_message(const struct link_child *child)
{
	return child_message(child, "ipoib", put_ipoib_data);
}

struct nl_msg *link_delete_message(int index)
{
	return link_message(RTM_DELLINK, 0, index);
}

struct nl_msg *link_delete_group_message(uint32_t group)
{
	struct nl_msg *message = link_message(RTM_DELLINK, 0, 0);

	nla_put_u32(message, IFLA_GROUP, group);
	return message;
}
