#include "pkg/cni/undo/restore.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netlink/msg.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "pkg/base/log.h"
#include "pkg/cni/nic/host_setup.h"
#include "pkg/cni/nic/netdev.h"
#include "pkg/common/journal/journal.h"
#include "pkg/kernel/netlink/altname.h"
#include "pkg/kernel/netlink/route.h"

enum { IPOIB_BROADCAST_PKEY_AT = 8, PKEY_FULL_MEMBER = 0x8000 };

int unless_final(int rc, const struct moved_link *moved, struct error *err)
{
	if (rc != -EOPNOTSUPP && rc != -EPROTONOSUPPORT && rc != -EINVAL && rc != -ERANGE &&
	    rc != -EEXIST && rc != -EADDRNOTAVAIL)
		return rc;
	log_warning("%s is not restored in full: %s",
		    str_or(moved->saved->function_id, moved->saved->netdev.name), err->text);
	return 0;
}

/*
 * A link goes home with no alternative name, because one that the host has would keep it out. There
 * it gets its own again. One that a pod added would keep it out of the next pod.
 */
int restore_altnames(const struct moved_link *moved, struct netlink *route, const struct link *link,
		     const struct strings *names, struct error *err)
{
	if (!moved->saved->netdev.altnames)
		return 0;
	return unless_final(altnames_set(route, link->index, names, err), moved, err);
}

static int change(const struct moved_link *moved, const struct link *link,
		  struct link_change change, const char *what, struct error *err)
{
	if (netlink_send(moved->host, link_change_message(link->index, &change), err) == 0)
		return 0;
	return unless_final(error_wrap(err, "cannot restore the %s of %s", what, link->name), moved,
			    err);
}

/* True for a link that another undo will find again, by its mark or by its function. */
static bool awaits_undo(const struct moved_link *moved, const struct link *link)
{
	struct arena *arena = moved->restore->arena;
	struct nic nic;

	return record_is_mark(link->group) ||
	       (nic_find_by_netdev(link->name, arena, &nic) &&
		!str_eq(nic.id, moved->saved->function_id) &&
		journal_owner(moved->restore->undo->journal_dir, nic.id, arena));
}

/* The ioctl goes by name, so it misses a link whose own undo has renamed it meanwhile. */
static int rename_aside(const struct moved_link *moved, const struct link *link, struct error *err)
{
	struct ifreq request = { 0 };

	str_copy(request.ifr_name, sizeof(request.ifr_name), link->name);
	snprintf(request.ifr_newname, sizeof(request.ifr_newname), "back%08x", link->index);
	if (ioctl(nl_socket_get_fd(moved->host->socket), SIOCSIFNAME, &request) < 0 &&
	    errno != ENODEV)
		return error_errno(err, "cannot rename %s", link->name);
	return 0;
}

/*
 * udev gives a link that returns under another name its usual one as an alternative. A dead pod's
 * link returns with whatever names the pod gave it, which may be this link's.
 */
static int free_name(const struct moved_link *moved, const struct link *link, const char *name,
		     struct error *err)
{
	struct link holder;

	if (link_get(moved->host, name, &holder, err) < 0)
		return err->code == -ENODEV ? 0 : err->code;
	if (holder.index == link->index ? str_eq(holder.name, name) : !awaits_undo(moved, &holder))
		return 0;

	int rc = str_eq(holder.name, name)
			 ? rename_aside(moved, &holder, err)
			 : netlink_send(moved->host, altname_delete_message(holder.index, name),
					err);

	return rc < 0 ? unless_final(error_wrap(err, "cannot free the name %s", name), moved, err)
		      : 0;
}

static int restore_names(const struct moved_link *moved, const struct link *link, struct error *err)
{
	const struct saved_netdev *saved = &moved->saved->netdev;
	const struct link_change rename = { .name = saved->name };

	if (!str_eq(link->name, saved->name) && (free_name(moved, link, saved->name, err) < 0 ||
						 change(moved, link, rename, "name", err) < 0))
		return err->code;
	for (size_t i = 0; saved->altnames && i < saved->altnames->count; i++) {
		if (free_name(moved, link, saved->altnames->items[i], err) < 0)
			return err->code;
	}
	return restore_altnames(moved, moved->host, link, saved->altnames, err);
}

/* Writing one tunable can change others, so each write is followed by a new reading. */
static int restore_tunables(const struct moved_link *moved, const struct link *link,
			    struct error *err)
{
	const struct tunables *saved = &moved->saved->netdev.tunables;
	struct tunables present = { 0 };
	bool stale = true;

	for_each(tunable, saved->items, saved->count) {
		if (stale && tunables_read(moved->host, link->index, moved->restore->arena,
					   &present, err) < 0)
			return err->code;
		stale = tunables_differ(&present, tunable);
		if (!stale || tunable_write(moved->host, link->index, tunable, err) == 0)
			continue;

		/* A VF shows some of its port's settings, which only the PF may change. */
		if (err->code == -EPERM)
			err->code = -EOPNOTSUPP;
		error_wrap(err, "cannot restore %s of %s", tunable->name, link->name);
		if (unless_final(err->code, moved, err) < 0)
			return err->code;
	}
	return 0;
}

/* An IPoIB broadcast address holds the partition key, which the subnet manager may have changed. */
static int restore_broadcast(const struct moved_link *moved, const struct link *link,
			     struct error *err)
{
	struct hwaddr wanted = moved->saved->netdev.broadcast;

	if (wanted.len == IPOIB_ADDRESS_BYTES && link->pkey) {
		wanted.bytes[IPOIB_BROADCAST_PKEY_AT] =
			(uint8_t)((link->pkey | PKEY_FULL_MEMBER) >> 8);
		wanted.bytes[IPOIB_BROADCAST_PKEY_AT + 1] = (uint8_t)link->pkey;
	}
	if (!wanted.len || hwaddr_eq(&wanted, &link->broadcast))
		return 0;

	struct nl_msg *message = link_message(RTM_SETLINK, 0, link->index);

	nla_put(message, IFLA_BROADCAST, (int)wanted.len, wanted.bytes);
	if (netlink_send(moved->host, message, err) == 0)
		return 0;
	return unless_final(
		error_wrap(err, "cannot restore the broadcast address of %s", link->name), moved,
		err);
}

static int restore_master(const struct moved_link *moved, const struct link *link,
			  struct error *err)
{
	const char *name = moved->saved->netdev.master;
	struct link master;

	if (!name || link->master_index)
		return 0;
	if (link_get(moved->host, name, &master, err) < 0)
		return err->code == -ENODEV ? 0 : err->code;

	/* A bond takes only a link that is down. */
	if (change(moved, link, (struct link_change){ .down = true }, "state", err) < 0)
		return err->code;
	return change(moved, link, (struct link_change){ .master_index = master.index }, "master",
		      err);
}

/* The link's name is read again, because its own may not have been free. */
static int restore_sysctls(const struct moved_link *moved, const struct link *link,
			   struct error *err)
{
	struct link renamed;

	if (!moved->saved->netdev.sysctls.count)
		return 0;
	if (link_get_by_index(moved->host, link->index, &renamed, err) < 0)
		return err->code;
	return host_setup_restore_sysctls(&moved->saved->netdev, renamed.name, err);
}

static int restore_addresses(const struct moved_link *moved, const struct link *link,
			     struct error *err)
{
	const struct saved_netdev *saved = &moved->saved->netdev;
	scoped(netlink_batch) struct netlink_batch batch = { 0 };

	if (saved->replays.count)
		return host_setup_restore(moved->host, moved->restore->undo->journal_dir, saved,
					  link->index, err);
	for (size_t i = 0; i < saved->ip_count; i++)
		netlink_batch_add(&batch, address_add_message(link->index, &saved->ips[i]), EEXIST,
				  "cannot restore the address %s", ip_cidr(&saved->ips[i]).text);
	return unless_final(netlink_batch_send(moved->host, &batch, err), moved, err);
}

/* The mark goes last, so that another try can still find the link. */
int restore_netdev(const struct moved_link *moved, const struct link *link, struct error *err)
{
	const struct saved_netdev *saved = &moved->saved->netdev;
	const bool new_mac =
		saved->address.len == MAC_BYTES && !hwaddr_eq(&saved->address, &link->address);
	const struct link_change down = { .down = true }, mtu = { .mtu = saved->mtu };
	const struct link_change state = { .up = saved->up, .down = !saved->up };
	const struct link_change unmark = { .group = &saved->group,
					    .alias = str_or(saved->alias, "") };

	if (link->up && (new_mac || !str_eq(link->name, saved->name)) &&
	    change(moved, link, down, "state", err) < 0)
		return err->code;

	/* An XDP program and IPoIB's datagram mode limit the MTU, so the tunables go before it. */
	if (restore_names(moved, link, err) < 0 || restore_tunables(moved, link, err) < 0 ||
	    restore_broadcast(moved, link, err) < 0 ||
	    (saved->mtu != link->mtu && change(moved, link, mtu, "MTU", err) < 0))
		return err->code;
	if (new_mac && unless_final(netdev_set_mac(moved->host, link->index, &saved->address,
						   moved->saved->vf.has[VF_MAC], err),
				    moved, err) < 0)
		return err->code;
	if (restore_master(moved, link, err) < 0 || restore_sysctls(moved, link, err) < 0)
		return err->code;
	if (((saved->up || link->up) && change(moved, link, state, "state", err) < 0) ||
	    restore_addresses(moved, link, err) < 0)
		return err->code;
	return change(moved, link, unmark, "group", err);
}
