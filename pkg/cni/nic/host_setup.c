#include "pkg/cni/nic/host_setup.h"

#include <errno.h>
#include <unistd.h>

#include "pkg/base/clock.h"
#include "pkg/base/log.h"
#include "pkg/common/journal/journal.h"
#include "pkg/kernel/netlink/route.h"

enum { CARRIER_WAIT_MS = 5000, CARRIER_POLL_US = 20 * 1000 };

static bool involves_others(const struct replay *replay, const char *own_name)
{
	for_each(name, replay->links.items, replay->links.count) {
		if (!str_eq(*name, own_name))
			return true;
	}
	return false;
}

static bool shares_any(const struct saved_netdev *saved)
{
	for_each(replay, saved->replays.items, saved->replays.count) {
		if (involves_others(replay, saved->name))
			return true;
	}
	return false;
}

static bool has_stage(const struct replays *replays, enum replay_stage stage)
{
	for_each(replay, replays->items, replays->count) {
		if (replay_stage(replay) == stage)
			return true;
	}
	return false;
}

/* NetworkManager sets every VF up, which gives it a link-local address, so neither counts. */
static bool is_used_by_host(const struct saved_netdev *saved)
{
	for_each(replay, saved->replays.items, saved->replays.count) {
		if (replay_stage(replay) != REPLAY_ADDRESS || address_read(replay->message).global)
			return true;
	}
	return saved->master;
}

static void inherit_from(const struct record *record, const char *name, struct arena *arena,
			 struct replays *out)
{
	for_each(link, record->links, record->link_count) {
		const struct replays *replays = &link->netdev.replays;

		for_each(replay, replays->items, replays->count) {
			if (!str_eq(link->netdev.name, name) && strings_have(&replay->links, name))
				replays_merge(out, replay, arena);
		}
	}
}

/*
 * While a link is lent, only its record has the whole of a route that it shares. Each of the
 * route's links takes a copy, so that the last one to return can make it whole.
 */
static struct replays inherit(const char *journal_dir, const char *name, struct arena *arena)
{
	struct replays inherited = { 0 };
	struct strings keys;
	struct error ignored;

	journal_list(journal_dir, false, arena, &keys, &ignored);
	for_each(key, keys.items, keys.count) {
		scoped(arena) struct arena scratch = { 0 };
		struct replays found = { 0 };
		struct record record;

		if (journal_may_mention(journal_dir, *key, name) &&
		    journal_read(journal_dir, *key, &scratch, &record, &ignored) == 0 &&
		    record.state != RECORD_RELEASING)
			inherit_from(&record, name, &scratch, &found);
		for_each(replay, found.items, found.count)
			replays_merge(&inherited, replay, arena);
		if (found.count)
			arena_absorb(arena, &scratch);
	}
	return inherited;
}

/* The journal is read on both sides of the listing, since the other link may be coming or going. */
int host_setup_save(struct netlink *route, const char *journal_dir, const struct link *link,
		    bool is_vf, struct arena *arena, struct saved_netdev *saved, struct error *err)
{
	struct replays inherited[2] = { 0 };

	if (!is_vf)
		inherited[0] = inherit(journal_dir, link->name, arena);
	if (replays_of_link(route, link, arena, &saved->replays, err) < 0)
		return err->code;
	if (!is_vf || has_stage(&saved->replays, REPLAY_DIRECT_ROUTE) ||
	    has_stage(&saved->replays, REPLAY_INDIRECT_ROUTE))
		inherited[1] = inherit(journal_dir, link->name, arena);
	for_each(list, inherited, ARRAY_SIZE(inherited)) {
		for_each(replay, list->items, list->count)
			replays_merge(&saved->replays, replay, arena);
	}
	if (!is_vf || is_used_by_host(saved))
		saved->sysctls = sysctls_changed(link->name, arena);
	else if (link->up)
		saved->sysctls = sysctls_changed_autoconf(link->name, arena);
	return 0;
}

static int unless_lasting(int rc, const char *name, struct error *err)
{
	static const int lasting[] = { EINVAL,        ERANGE,   EOPNOTSUPP,  EAFNOSUPPORT, ENOENT,
				       ENODEV,        ENETDOWN, ENETUNREACH, EHOSTUNREACH, EACCES,
				       EADDRNOTAVAIL, EROFS,    EPERM };

	for_each(code, lasting, ARRAY_SIZE(lasting)) {
		if (rc == -*code) {
			log_warning("%s is not restored in full: %s", name, err->text);
			return 0;
		}
	}
	return rc;
}

int host_setup_restore_sysctls(const struct saved_netdev *saved, const char *ifname,
			       struct error *err)
{
	char present[SYSCTL_VALUE_SIZE];

	for_each(sysctl, saved->sysctls.items, saved->sysctls.count) {
		if (sysctl_read(ifname, sysctl->name, present, err) == 0 &&
		    str_eq(present, sysctl->value))
			continue;
		if (unless_lasting(sysctl_write(ifname, sysctl->name, sysctl->value, err), ifname,
				   err) < 0)
			return err->code;
	}
	return 0;
}

struct player {
	struct netlink *route;
	const char *name;
	int index; /* 0 while the link is away */
};

/* A link that is away or down gets 0. It brings its own share of the route when it returns. */
static int find_links(const struct player *player, const struct replay *replay, int *indexes,
		      struct error *err)
{
	struct link link;

	for (size_t i = 0; i < replay->links.count; i++) {
		if (str_eq(replay->links.items[i], player->name))
			indexes[i] = player->index;
		else if (link_get(player->route, replay->links.items[i], &link, err) == 0)
			indexes[i] = link.up ? link.index : 0;
		else if (err->code != -ENODEV)
			return err->code;
	}
	return 0;
}

static int play(const struct player *player, const struct replay *replay, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	int *indexes = arena_new(&arena, int, replay->links.count);

	if (find_links(player, replay, indexes, err) < 0)
		return err->code;

	struct nl_msg *request = replay_message(replay, indexes, clock_ms());

	if (!request || netlink_send(player->route, request, err) == 0 || err->code == -EEXIST)
		return 0;
	return error_wrap(err, "cannot restore %s", replay_describe(replay, &arena));
}

void host_setup_keep_shared(struct netlink *route, const char *journal_dir,
			    const struct saved_netdev *saved)
{
	const struct player player = { route, saved->name, 0 };
	struct error why;
	scoped(fd) int lock = shares_any(saved) ? journal_lock_node(journal_dir, &why) : -1;

	for_each(replay, saved->replays.items, saved->replays.count) {
		if (lock >= 0 && replay->links.count > 1 && play(&player, replay, &why) < 0)
			log_debug("without %s: %s", saved->name, why.text);
	}
}

static void await_carrier(const struct player *player)
{
	const int64_t deadline = clock_ms() + CARRIER_WAIT_MS;
	struct link link;
	struct error ignored;

	while (link_get_by_index(player->route, player->index, &link, &ignored) == 0 &&
	       !link.carrier && clock_ms() < deadline)
		usleep(CARRIER_POLL_US);
}

/* The lock keeps two links that return together from each writing a route that lacks the other. */
int host_setup_restore(struct netlink *route, const char *journal_dir,
		       const struct saved_netdev *saved, int link_index, struct error *err)
{
	const struct player player = { route, saved->name, link_index };
	const struct replays *replays = &saved->replays;
	scoped(fd) int lock = -1;

	/* The kernel takes a next hop only on a link that has carrier. */
	if (has_stage(replays, REPLAY_NEXT_HOP))
		await_carrier(&player);
	if (shares_any(saved) && (lock = journal_lock_node(journal_dir, err)) < 0)
		return lock;
	for (int stage = 0; stage < REPLAY_STAGE_COUNT; stage++) {
		for_each(replay, replays->items, replays->count) {
			if ((int)replay_stage(replay) == stage &&
			    unless_lasting(play(&player, replay, err), saved->name, err) < 0)
				return err->code;
		}
	}
	return 0;
}
