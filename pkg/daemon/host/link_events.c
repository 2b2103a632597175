#include "pkg/daemon/host/link_events.h"

#include <linux/rtnetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <string.h>

#include "pkg/base/file.h"
#include "pkg/kernel/netlink/link.h"

enum role {
	ROLE_ANY,    /* it may be a function's, or stand on one */
	ROLE_APART,  /* it stands on no other link */
	ROLE_MASTER, /* its ports have events of their own, so only its name and addresses count */
};

struct seen_link {
	int index;
	enum role role;
	char name[LINK_NAME_SIZE];
};

void link_events_forget(struct link_events *events)
{
	events->count = 0;
}

/* Where the link is, or belongs. */
static size_t position_of(const struct link_events *events, int index)
{
	size_t low = 0, high = events->count;

	while (low < high) {
		const size_t middle = (low + high) / 2;

		if (events->links[middle].index < index)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct seen_link recall(const struct link_events *events, int index)
{
	const size_t at = position_of(events, index);

	return at < events->count && events->links[at].index == index ? events->links[at]
								      : (struct seen_link){ 0 };
}

static void forget(struct link_events *events, int index)
{
	const size_t at = position_of(events, index);

	if (at < events->count && events->links[at].index == index)
		memmove(&events->links[at], &events->links[at + 1],
			(--events->count - at) * sizeof(*events->links));
}

static void remember(struct link_events *events, const struct seen_link *link)
{
	const size_t at = position_of(events, link->index);

	events->links = xrealloc(events->links, events->count + 1, sizeof(*events->links));
	memmove(&events->links[at + 1], &events->links[at],
		(events->count++ - at) * sizeof(*events->links));
	events->links[at] = *link;
}

static bool has_kind(const struct nlattr *kind, const char *const *kinds, size_t count)
{
	for (size_t i = 0; kind && i < count; i++) {
		if (nla_strcmp(kind, kinds[i]) == 0)
			return true;
	}
	return false;
}

/* A scan goes by sysfs, so that has the last word. Listing a folder asks no driver. */
static bool sysfs_shows_something_beneath(const char *host_root, const char *name)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings entries = { 0 };

	dir_list(AT_FDCWD, arena_printf(&arena, "%s/sys/class/net/%s", host_root, name), &arena,
		 &entries);
	for_each(entry, entries.items, entries.count) {
		if (str_eq(*entry, "device") || str_after(*entry, "lower_"))
			return true;
	}
	return false;
}

static enum role role_of(const struct link_events *events, struct nlmsghdr *header,
			 const char *name)
{
	static const char *const apart[] = { "veth", "netkit", "tun", "dummy", "ifb" };
	static const char *const masters[] = { "bridge", "openvswitch", "vrf" };
	const struct nlattr *info =
		nlmsg_find_attr(header, sizeof(struct ifinfomsg), IFLA_LINKINFO);
	const struct nlattr *kind =
		info ? nla_find(nla_data(info), nla_len(info), IFLA_INFO_KIND) : NULL;

	if (has_kind(kind, masters, ARRAY_SIZE(masters)))
		return ROLE_MASTER;
	return has_kind(kind, apart, ARRAY_SIZE(apart)) &&
			       !sysfs_shows_something_beneath(events->host_root, name)
		       ? ROLE_APART
		       : ROLE_ANY;
}

static bool link_matters(struct link_events *events, struct nlmsghdr *header)
{
	const struct ifinfomsg *summary = nlmsg_data(header);
	const struct nlattr *name = nlmsg_find_attr(header, sizeof(*summary), IFLA_IFNAME);
	const struct seen_link before = recall(events, summary->ifi_index);
	struct seen_link now = { .index = summary->ifi_index };

	/* A bridge tells of its ports' forwarding. Joining and leaving are told without it too. */
	if (summary->ifi_family == AF_BRIDGE)
		return false;
	if (!name)
		return true;
	nla_strlcpy(now.name, name, sizeof(now.name));

	const bool same = before.index && str_eq(before.name, now.name);

	now.role = same ? before.role : role_of(events, header, now.name);
	forget(events, now.index);
	if (header->nlmsg_type == RTM_NEWLINK && now.role != ROLE_ANY)
		remember(events, &now);
	return now.role == ROLE_ANY || (now.role == ROLE_MASTER && !same);
}

static bool message_matters(struct link_events *events, struct nlmsghdr *header)
{
	const struct ifaddrmsg *address = nlmsg_data(header);
	const struct rtmsg *route = nlmsg_data(header);

	switch (header->nlmsg_type) {
	case RTM_NEWROUTE:
	case RTM_DELROUTE:
		return nlmsg_valid_hdr(header, sizeof(*route)) && route->rtm_dst_len == 0;
	case RTM_NEWADDR:
	case RTM_DELADDR:
		return nlmsg_valid_hdr(header, sizeof(*address)) &&
		       address->ifa_scope == RT_SCOPE_UNIVERSE &&
		       recall(events, (int)address->ifa_index).role != ROLE_APART;
	case RTM_NEWLINK:
	case RTM_DELLINK:
		return !nlmsg_valid_hdr(header, sizeof(struct ifinfomsg)) ||
		       link_matters(events, header);
	default:
		return true;
	}
}

bool link_events_matter(struct link_events *events, const char *bytes, size_t len)
{
	struct nlmsghdr *header = (struct nlmsghdr *)bytes;
	bool matters = false;
	int left = (int)len;

	for (; nlmsg_ok(header, left); header = nlmsg_next(header, &left))
		matters |= message_matters(events, header);
	return matters || left > 0; /* cut short, so it could be anything */
}
