#include "pkg/cni/undo/spare.h"

#include <errno.h>

#include "pkg/base/log.h"
#include "pkg/common/journal/journal.h"
#include "pkg/common/journal/leases.h"

static bool is_wanted(const struct record_link *link, const struct record *wanting)
{
	for_each(wanted, wanting->links, wanting->link_count) {
		if (link->spare && wanted->role == ROLE_MOVED &&
		    str_eq(wanted->function_id, link->function_id))
			return true;
	}
	return false;
}

/* A link's mark depends on its position, so one that leaves is replaced by an empty one. */
static struct record_link gap_for(const struct record_link *link)
{
	return (struct record_link){ .role = ROLE_MACVLAN,
				     .ifname = link->ifname,
				     .traffic_class = -1 };
}

/* Moves the wanted links and their leases from the record to *part. False if there are none. */
static bool split(struct record *record, const struct record *wanting, struct arena *arena,
		  struct record *part)
{
	struct strings names = { 0 };
	size_t kept = 0;

	*part = *record;
	part->device_info_file = NULL;
	part->links = arena_new(arena, struct record_link, record->link_count);
	part->leases = arena_new(arena, struct record_lease, record->lease_count);
	part->lease_count = 0;
	for (size_t i = 0; i < record->link_count; i++) {
		struct record_link *link = &record->links[i];

		part->links[i] = gap_for(link);
		if (!is_wanted(link, wanting))
			continue;
		strings_add(arena, &names, link->ifname);
		part->links[i] = *link;
		*link = gap_for(link);
	}
	for_each(lease, record->leases, record->lease_count) {
		if (strings_have(&names, lease->ifname))
			part->leases[part->lease_count++] = *lease;
		else
			record->leases[kept++] = *lease;
	}
	record->lease_count = kept;
	return names.count;
}

static int release_own_leases(const struct undo *undo, const struct record *part, struct error *err)
{
	for_each(link, part->links, part->link_count) {
		for_each(ip, link->addresses, link->address_count) {
			if (leases_release_one(undo->journal_dir, part->key, ip, err) < 0)
				return err->code;
		}
	}
	return 0;
}

/* The record changes last. If the call is killed before that, its own undo repeats the steps. */
static int take_from(const struct undo *undo, const char *key, const struct record *wanting,
		     struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(fd) int lock = journal_lock(undo->journal_dir, key, JOURNAL_LOCK_WAIT_MS, err);
	struct record record, part;

	if (lock < 0)
		return lock;

	/* Without a sound record nothing is spare, and claiming deals with the owner. */
	if (journal_read(undo->journal_dir, key, &arena, &record, err) < 0 ||
	    record.state != RECORD_ATTACHED || !split(&record, wanting, &arena, &part))
		return 0;
	if (undo_part(undo, &part, err) < 0 || release_own_leases(undo, &part, err) < 0 ||
	    journal_write(undo->journal_dir, &record, err) < 0 ||
	    journal_set_state(undo->journal_dir, &record, RECORD_ATTACHED, err) < 0)
		return error_set(err, -EAGAIN, "cannot take a unit over from %s: %s", record.ifname,
				 err->text);
	log_info("%s takes a unit over from %s", wanting->key, key);
	return 0;
}

int undo_spare_links(const struct undo *undo, const struct record *record, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const char *sandbox = record_key(&arena, record->container_id, "", false);

	for_each(link, record->links, record->link_count) {
		const char *claim = record_netdev_claim(&arena, link);
		const char *owner = claim ? journal_owner(undo->journal_dir, claim, &arena) : NULL;

		if (owner && str_after(owner, sandbox) && !str_eq(owner, record->key) &&
		    take_from(undo, owner, record, err) < 0)
			return err->code;
	}
	return 0;
}
