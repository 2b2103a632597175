#include "pkg/cni/undo/undo.h"

#include <errno.h>
#include <unistd.h>

#include "pkg/base/clock.h"
#include "pkg/base/log.h"
#include "pkg/cni/compat/compat.h"
#include "pkg/cni/ipam/ipam.h"
#include "pkg/cni/result/device_info.h"
#include "pkg/cni/undo/function.h"
#include "pkg/cni/undo/representor.h"
#include "pkg/cni/undo/sandbox.h"
#include "pkg/common/journal/journal.h"
#include "pkg/kernel/netlink/route.h"

enum {
	RETURN_WAIT_MS = 1000,
	RETURN_POLL_US = 20 * 1000,
	/* An IPoIB child that a dead namespace has not sent home by then is given up. */
	STRAY_WAIT_S = 300,
};

/* Keeps the first error, and lets the work go on. */
struct outcome {
	int rc;
	struct error *first;
	struct error latest;
};

static bool succeeded(struct outcome *outcome, int rc)
{
	if (rc < 0 && outcome->rc == 0) {
		outcome->rc = rc;
		*outcome->first = outcome->latest;
	}
	return rc >= 0;
}

static size_t count_role(const struct record *record, enum link_role role)
{
	size_t count = 0;

	for (size_t i = 0; i < record->link_count; i++)
		count += record->links[i].role == role;
	return count;
}

static void queue_unmarked_children(const struct restore *restore, struct netlink_batch *batch)
{
	for (size_t i = 0; i < restore->record->link_count; i++) {
		const struct record_link *saved = &restore->record->links[i];
		const struct link *link = links_find(&restore->in_pod, saved->ifname);

		if (link && saved->unmarked && !record_is_mark(link->group) &&
		    (saved->role == ROLE_MACVLAN || saved->role == ROLE_IPOIB))
			netlink_batch_add(batch, link_delete_message(link->index), ENODEV,
					  "cannot delete %s", link->name);
	}
}

static bool undoes_table(const struct restore *restore, uint32_t table)
{
	const struct record *record = restore->record;
	const size_t position = table - record_link_mark(record->key, 0);

	if (restore->partial)
		return position < record->link_count && record->links[position].spare;
	return record_owns_mark(record->key, table);
}

/* Routes and addresses go with their links. Rules do not. */
static int clear_pod(struct restore *restore, struct error *err)
{
	const char *key = restore->record->key;
	struct netlink *route = &restore->pod->route;
	scoped(netlink_batch) struct netlink_batch batch = { 0 };
	struct rules rules;

	if (rule_list(route, restore->arena, &rules, err) < 0)
		return err->code;
	for_each(rule, rules.items, rules.count) {
		if (undoes_table(restore, rule->table))
			netlink_batch_add(&batch, rule_delete_message(rule->family, rule->table),
					  ENOENT, "cannot delete a routing rule");
	}
	if (!restore->partial)
		netlink_batch_add(&batch, link_delete_group_message(record_child_mark(key)), ENODEV,
				  "cannot delete the pod's links");
	queue_unmarked_children(restore, &batch);
	return netlink_batch_send(route, &batch, err);
}

/* Returns how many there were. */
static int delete_strays(const struct restore *restore, struct error *err)
{
	const uint32_t mark = record_child_mark(restore->record->key);
	struct netlink *route = &restore->undo->host->route;
	scoped(netlink_batch) struct netlink_batch batch = { 0 };
	scoped(arena) struct arena arena = { 0 };
	struct links links;

	if (link_list(route, &arena, &links, err) < 0)
		return err->code;
	for_each(link, links.items, links.count) {
		if (link->group == mark && str_eq(link->kind, "ipoib"))
			netlink_batch_add(&batch, link_delete_message(link->index), ENODEV,
					  "cannot delete %s", link->name);
	}

	int count = (int)batch.count;

	return netlink_batch_send(route, &batch, err) < 0 ? err->code : count;
}

/* An IPoIB child is born on the host, and a dying namespace sends it back there. */
static int clear_host(const struct restore *restore, struct error *err)
{
	const struct record *record = restore->record;
	int awaited = (int)count_role(record, ROLE_IPOIB);

	for (; awaited > 0; usleep(RETURN_POLL_US)) {
		int deleted = delete_strays(restore, err);

		if (deleted < 0)
			return deleted;
		awaited -= deleted;
		if (restore->pod || awaited <= 0 ||
		    (journal_age(restore->undo->journal_dir, record->key) > STRAY_WAIT_S &&
		     !sandbox_lingers(record, restore->undo->host)))
			return 0;
		if (clock_ms() >= restore->deadline)
			return error_set(err, -EBUSY, "an IPoIB child is not back on the host yet");
	}
	return 0;
}

/* A device is touched only while it is still this attachment's. */
static int give_back(const struct restore *restore, size_t position, bool touch, struct error *err)
{
	const struct record *record = restore->record;
	const char *dir = restore->undo->journal_dir;
	const char *claims[] = { record_rdma_claim(restore->arena, &record->links[position]),
				 record_netdev_claim(restore->arena, &record->links[position]) };
	bool owned[ARRAY_SIZE(claims)] = { false };

	for (size_t i = 0; i < ARRAY_SIZE(claims); i++) {
		int rc = claims[i] ? journal_owns(dir, claims[i], record->key, err) : 0;

		if (rc < 0)
			return rc;
		owned[i] = rc;
	}
	if (touch && (owned[claims[1] ? 1 : 0] || record->unclaimed)) {
		restore_representor(restore, position);
		if (restore_link(restore, position, err) < 0)
			return err->code;
	}
	for (size_t i = 0; i < ARRAY_SIZE(claims) && !restore->keeps_claims; i++) {
		if (owned[i] && journal_release(dir, claims[i], err) < 0)
			return err->code;
	}
	return 0;
}

static void undo_links(struct restore *restore, bool same_boot, struct outcome *outcome)
{
	const struct record *record = restore->record;
	struct error *err = &outcome->latest;
	scoped(compat_locks) struct compat_locks locks = { 0 };
	bool needs_list = false;

	/* A VF whose port may be left comes home, but no next pod can claim it and inherit that. */
	restore->keeps_claims = !succeeded(outcome, remove_ports(restore, err));
	for (size_t i = 0; i < record->link_count; i++)
		needs_list |= record->links[i].role == ROLE_MOVED || record->links[i].unmarked;
	if (!succeeded(outcome, compat_lock_vfs(&locks, record, err)))
		return;
	if (restore->pod && needs_list &&
	    !succeeded(outcome,
		       link_list(&restore->pod->route, restore->arena, &restore->in_pod, err)))
		return;
	if (restore->pod)
		succeeded(outcome, clear_pod(restore, err));
	if (same_boot)
		succeeded(outcome, clear_host(restore, err));
	restore->deadline = clock_ms() + RETURN_WAIT_MS;
	for (size_t i = 0; i < record->link_count; i++)
		succeeded(outcome, give_back(restore, i, same_boot, err));
}

static void finish_release(struct ipam *ipam, struct outcome *outcome)
{
	ipam_finish(ipam);
	for_each(call, ipam->calls, ipam->count) {
		if (call->succeeded)
			continue;
		outcome->latest = call->error;
		if (call->lease->doubtful)
			log_debug("%s: %s", call->lease->ifname, call->error.text);
		else
			succeeded(outcome, error_wrap(&outcome->latest, "%s", call->lease->ifname));
	}
}

static void undo_all(struct restore *restore, struct record *record, bool same_boot,
		     bool links_reachable, struct outcome *outcome)
{
	const struct undo *undo = restore->undo;
	const bool ipam_first =
		restore->pod && ipam_needs_links(record->leases, record->lease_count);
	scoped(ipam) struct ipam ipam = {
		.verb = "DEL",
		.container_id = record->container_id,
		.netns = restore->pod ? str_or(undo->netns, record->netns) : NULL,
		.cni_path = arena_printf(restore->arena, "%s%s%s", str_or(undo->cni_path, ""),
					 undo->cni_path && record->cni_path ? ":" : "",
					 str_or(record->cni_path, "")),
		.wait_ms = undo->ipam_wait_ms,
	};
	const bool undoes_links = links_reachable && record->state != RECORD_RELEASING &&
				  !(ipam_first && undo->keeps_leases);
	struct error ignored;

	/* Deleting links mostly waits for the kernel, which is time enough for IPAM. */
	if (!undo->keeps_leases)
		ipam_start(&ipam, record->leases, record->lease_count);
	if (ipam_first)
		ipam_finish(&ipam);
	if (undoes_links)
		undo_links(restore, same_boot, outcome);

	const bool links_undone = undoes_links && outcome->rc == 0;

	finish_release(&ipam, outcome);
	succeeded(outcome, device_info_remove(record->device_info_file, &outcome->latest));
	if (undo->keeps_leases && record->lease_count)
		succeeded(outcome, error_set(&outcome->latest, -EINPROGRESS,
					     "its addresses are not released yet"));

	/* The next try must not wait for IPoIB children that this one has deleted. */
	if (links_undone && outcome->rc < 0 && !restore->partial)
		journal_set_state(undo->journal_dir, record, RECORD_RELEASING, &ignored);
}

/* Only an undo gives claims up, so one that is missing before the first undo was lost. */
static void retake_lost_claims(const struct undo *undo, const struct record *record)
{
	scoped(arena) struct arena arena = { 0 };
	const struct strings claims = record_claims(&arena, record);
	struct error ignored;

	for_each(claim, claims.items, claims.count) {
		if (!journal_owner(undo->journal_dir, *claim, &arena))
			journal_claim(undo->journal_dir, *claim, record->key, &ignored);
	}
}

int undo_record(const struct undo *undo, struct record *record, struct error *err)
{
	const bool same_boot = !sandbox_is_from_earlier_boot(record);
	scoped(arena) struct arena arena = { 0 };
	scoped(netns) struct netns opened = { 0 };
	struct outcome outcome = { .first = err };
	struct restore restore = {
		.undo = undo,
		.record = record,
		.pod = undo->pod,
		.deadline = clock_ms() + RETURN_WAIT_MS,
		.arena = &arena,
	};
	int rc = 0;

	/* With a full disk the state stays, and the sweep then waits for the namespace to die. */
	if (record->state < RECORD_DELETING) {
		retake_lost_claims(undo, record);
		journal_set_state(undo->journal_dir, record, RECORD_DELETING, &outcome.latest);
	}
	if (same_boot && !undo->pod) {
		rc = sandbox_open(record, undo->netns, undo->host, &opened, &outcome.latest);
		restore.pod = rc == 0 ? &opened : NULL;
	}
	undo_all(&restore, record, same_boot, rc == -ENOENT || succeeded(&outcome, rc), &outcome);
	return outcome.rc < 0 ? outcome.rc : journal_remove(undo->journal_dir, record->key, err);
}

int undo_part(const struct undo *undo, struct record *part, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct outcome outcome = { .first = err };
	struct restore restore = {
		.undo = undo, .record = part, .pod = undo->pod, .partial = true, .arena = &arena
	};

	undo_all(&restore, part, true, true, &outcome);
	return outcome.rc;
}
