#include "pkg/cni/undo/orphan.h"

#include <errno.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "pkg/base/log.h"
#include "pkg/cni/nic/nic.h"
#include "pkg/cni/undo/salvage.h"
#include "pkg/cni/undo/sandbox.h"
#include "pkg/common/journal/journal.h"
#include "pkg/common/journal/leases.h"

enum {
	CLAIM_ATTEMPTS = 8,
	/* An ADD waits this long for an orphan's IPAM, and then leaves the address to the sweep. */
	EVICTION_IPAM_WAIT_MS = 5000,
};

enum location { DEVICES_UNSEEN, DEVICES_HOME, DEVICES_AWAY };

static bool is_orphan(const struct undo *undo, const struct record *record, enum orphan_rule rule)
{
	scoped(netns) struct netns pod = { 0 };
	struct error ignored;

	if (rule == ORPHAN_ALWAYS || sandbox_is_from_earlier_boot(record))
		return true;
	if (record->host_inode != undo->host->identity.inode)
		return false;
	if (record->state != RECORD_ATTACHED)
		return true;
	if (rule == ORPHAN_IF_PROVEN)
		return sandbox_is_dead(record, undo->host);
	return sandbox_open(record, NULL, undo->host, &pod, &ignored) == -ENOENT;
}

static bool is_older_than_boot(const struct undo *undo, const char *key)
{
	struct sysinfo system;

	return sysinfo(&system) == 0 && journal_age(undo->journal_dir, key) > system.uptime;
}

/* A function under a userspace driver, or none, shows nothing of who uses it. */
static enum location locate_claimed(const struct undo *undo, const char *key)
{
	scoped(arena) struct arena arena = { 0 };
	const struct strings claims = journal_claims_of(undo->journal_dir, key, &arena);
	enum location location = DEVICES_UNSEEN;
	struct nic nic;

	for_each(claim, claims.items, claims.count) {
		const char *id = record_claimed_function(*claim);

		if (!nic_find(id, &arena, &nic) || !nic_driver(&nic) ||
		    nic_driver_is_userspace(nic_driver(&nic)))
			continue;
		if (str_eq(id, *claim) ? !nic_netdev(&nic, 0)
				       : nic_rdma_anywhere(&nic) && !nic_rdma(&nic))
			return DEVICES_AWAY;
		location = DEVICES_HOME;
	}
	return location;
}

static bool are_leases_in_use(const struct leases *leases, struct arena *arena)
{
	const char *boot_id = journal_boot_id(arena);

	return (!boot_id || !leases->boot_id || str_eq(boot_id, leases->boot_id)) &&
	       sandbox_is_live(leases->netns, NULL);
}

/*
 * With no usable record, only claimed devices and leases can tell whether the pod runs. Claims with
 * no file at all are usually those of an ADD that was killed before it changed anything.
 */
static bool is_unrecorded_orphan(const struct undo *undo, const char *key, enum orphan_rule rule,
				 bool damaged)
{
	scoped(arena) struct arena arena = { 0 };
	struct leases leases;
	struct error ignored;

	if (rule == ORPHAN_ALWAYS || is_older_than_boot(undo, key))
		return true;

	const enum location location = locate_claimed(undo, key);

	if (location != DEVICES_UNSEEN)
		return location == DEVICES_HOME;

	const int rc = leases_read(undo->journal_dir, key, &arena, &leases, &ignored);

	if (rc == 0)
		return !are_leases_in_use(&leases, &arena);
	return (rc == -ENOENT || rc == -EINVAL) && (!damaged || rule == ORPHAN_IF_UNREACHABLE);
}

static int undo_leftovers(const struct undo *undo, const char *key, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	char *rest = arena_strdup(&arena, key);
	struct record record = { .key = key };

	record.container_id = strsep(&rest, ":");
	record.ifname = str_or(strsep(&rest, ":"), "unknown");
	return undo_without_record(undo, &record, PERSONA_OWN, rest, &arena, err) < 0 ? err->code
										      : 1;
}

int undo_if_orphan(const struct undo *undo, const char *key, enum orphan_rule rule,
		   struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct undo plain = *undo;
	struct record record;
	int rc = journal_read(undo->journal_dir, key, &arena, &record, err);

	/* The caller's own pod is not the orphan's. */
	plain.pod = NULL;
	plain.netns = NULL;
	if (rc == -ENOENT || rc == -EINVAL) {
		if (!is_unrecorded_orphan(undo, key, rule, rc == -EINVAL))
			return 0;
		if (rc == -EINVAL)
			log_warning(
				"%s, and it has no sound copy; its addresses cannot be released",
				err->text);
		return undo_leftovers(&plain, key, err);
	}
	if (rc < 0)
		return rc;
	if (!is_orphan(undo, &record, rule))
		return 0;
	return undo_record(&plain, &record, err) < 0 ? err->code : 1;
}

int collect_orphan(const struct undo *undo, const char *key, enum orphan_rule rule,
		   struct error *err)
{
	scoped(fd) int lock = journal_lock(undo->journal_dir, key, 0, err);
	struct error ignored; /* a full disk, or a record with no sound file */

	if (lock < 0)
		return lock == -EAGAIN ? 0 : lock;

	int rc = undo_if_orphan(undo, key, rule, err);

	if (rc > 0)
		log_info("cleaned up after %s", key);
	if (rc == 0 && journal_repair(undo->journal_dir, key, &ignored) > 0)
		log_info("the journal now has two sound copies of %s", key);

	/* A later release's record may be a running pod's, so leaving it is no failure. */
	if (rc == -EPROTO)
		log_debug("%s", err->text);
	return rc == -EPROTO ? 0 : rc;
}

static int refuse_owned(const struct undo *undo, const char *device, const char *owner,
			struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct record record;

	if (journal_read(undo->journal_dir, owner, &arena, &record, err) == 0 && record.pod_name)
		return error_set(err, -EBUSY, "%s is attached to pod %s/%s as %s", device,
				 str_or(record.pod_namespace, ""), record.pod_name, record.ifname);
	return error_set(err, -EBUSY, "%s is attached to container %s", device, owner);
}

static int evict(const struct undo *undo, const char *device, const char *owner, struct error *err)
{
	scoped(fd) int lock = journal_lock(undo->journal_dir, owner, JOURNAL_LOCK_WAIT_MS, err);
	struct undo hurried = *undo;
	struct error why = { 0 };

	if (lock < 0)
		return lock;
	if (journal_owns(undo->journal_dir, device, owner, err) == 0)
		return 0;
	hurried.ipam_wait_ms = EVICTION_IPAM_WAIT_MS;

	int rc = undo_if_orphan(&hurried, owner, ORPHAN_IF_UNREACHABLE, &why);

	if (rc > 0)
		log_info("cleaned up after %s, which still had %s", owner, device);

	/* An address that could not be released does not keep the device. */
	if (journal_owns(undo->journal_dir, device, owner, err) == 0)
		return 0;
	if (rc < 0)
		return error_set(err, -EBUSY, "%s is still being taken back from %s: %s", device,
				 owner, why.text);
	return rc ? journal_release(undo->journal_dir, device, err)
		  : refuse_owned(undo, device, owner, err);
}

static int claim(const struct undo *undo, const char *device, const char *key, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };

	for (int attempt = 0; attempt < CLAIM_ATTEMPTS; attempt++) {
		int rc = journal_claim(undo->journal_dir, device, key, err);
		const char *owner =
			rc == -EEXIST ? journal_owner(undo->journal_dir, device, &arena) : NULL;

		/* Without a record, the key's own claim is what a call killed early has left. */
		if (rc != -EEXIST || str_eq(owner, key))
			return rc == -EEXIST ? 0 : rc;
		if (owner && evict(undo, device, owner, err) < 0)
			return err->code;
	}
	return error_set(err, -EBUSY, "other pods keep taking %s", device);
}

/* In sorted order, so that two calls cannot each wait for the other. */
int claim_devices(const struct undo *undo, const struct record *record, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings devices = record_claims(&arena, record);

	if (devices.count && journal_leave_trace(undo->journal_dir, record->key, err) < 0)
		return err->code;
	for (size_t i = 0; i < devices.count; i++) {
		if (i && str_eq(devices.items[i], devices.items[i - 1]))
			return error_set(err, -EINVAL, "%s is named twice", devices.items[i]);
		if (claim(undo, devices.items[i], record->key, err) < 0)
			return err->code;
	}
	return 0;
}
