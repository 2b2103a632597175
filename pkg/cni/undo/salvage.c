#include "pkg/cni/undo/salvage.h"

#include <errno.h>

#include "pkg/base/clock.h"
#include "pkg/base/log.h"
#include "pkg/cni/compat/compat.h"
#include "pkg/cni/nic/representor.h"
#include "pkg/cni/undo/function.h"
#include "pkg/cni/undo/sandbox.h"
#include "pkg/common/journal/journal.h"
#include "pkg/common/ovsdb/ovsdb.h"

struct salvage {
	const struct undo *undo;
	struct record *record;
	struct arena *arena;
	struct netns *pod; /* NULL if there is no way in */
	struct links in_pod;
	struct compat_attachment files[2];
	size_t file_count;
	bool found_something;
};

/* A link's mark depends on its position, so gaps are filled with links that need nothing. */
static struct record_link *link_at(struct salvage *salvage, size_t position)
{
	struct record *record = salvage->record;

	while (record->link_count <= position)
		*arena_push(salvage->arena, record->links, record->link_count) =
			(struct record_link){ .role = ROLE_MACVLAN,
					      .ifname = record->ifname,
					      .traffic_class = -1 };
	salvage->found_something = true;
	return &record->links[position];
}

static void adopt(struct salvage *salvage, struct record_link link)
{
	link.ifname = salvage->record->ifname;
	link.traffic_class = -1;
	if (salvage->record->link_count < RECORD_MAX_LINKS)
		*link_at(salvage, salvage->record->link_count) = link;
}

/* Both we and host-device keep the host's name in the alias. Other settings are lost. */
static struct record_link lent_link(struct salvage *salvage, const struct link *link)
{
	struct arena *arena = salvage->arena;
	struct record_link lent = {
		.role = ROLE_MOVED,
		.ifname = salvage->record->ifname,
		.function_id = nic_id_parse(link->device, arena),
		.traffic_class = -1,
		.netdev.name = link_name_is_valid(link->alias)
				       ? arena_strdup(arena, link->alias)
				       : arena_printf(arena, "dev%x", link->group + link->index),
		.netdev.is_virtual = link_is_virtual(link),
	};
	struct nic nic;

	if (nic_find(lent.function_id, arena, &nic) && !nic_rdma(&nic))
		lent.rdma = (struct saved_rdma){ .name = nic_rdma_anywhere(&nic), .moves = true };
	return lent;
}

/*
 * The daemon, not the config, may have named the further rails. Their links still have the names.
 */
static void adopt_lease(struct salvage *salvage, const struct link *link)
{
	struct record *record = salvage->record;

	for_each(lease, record->leases, record->lease_count) {
		if (str_eq(lease->ifname, link->name))
			return;
	}
	if (!record->lease_count || record->lease_count == RECORD_MAX_LEASES)
		return;

	struct record_lease lease = record->leases[0];

	lease.ifname = arena_strdup(salvage->arena, link->name);
	*arena_push(salvage->arena, record->leases, record->lease_count) = lease;
}

static void adopt_marked(struct salvage *salvage, const struct links *links)
{
	const char *key = salvage->record->key;

	for_each(link, links->items, links->count) {
		size_t position = link->group - record_link_mark(key, 0);

		if (!record_owns_mark(key, link->group))
			continue;
		salvage->found_something = true;
		if (position < RECORD_MAX_LINKS)
			*link_at(salvage, position) = lent_link(salvage, link);
		if (str_after(link->name, salvage->record->ifname))
			adopt_lease(salvage, link);
	}
}

static void adopt_by_name(struct salvage *salvage, enum persona persona)
{
	const struct link *link = links_find(&salvage->in_pod, salvage->record->ifname);
	struct record_link found = { .role = persona == PERSONA_IPOIB ? ROLE_IPOIB : ROLE_MACVLAN };

	if (!link || record_is_mark(link->group))
		return;
	if (persona == PERSONA_HOST_DEVICE && link_name_is_valid(link->alias))
		found = lent_link(salvage, link);
	else if (!str_eq(link->kind, persona_name(persona)))
		return;
	found.unmarked = true;
	adopt(salvage, found);
}

static bool has_new_owner(struct salvage *salvage, const struct record_link *link)
{
	const char *claim = link->role == ROLE_RDMA ? record_rdma_claim(salvage->arena, link)
						    : record_netdev_claim(salvage->arena, link);
	const char *owner =
		claim ? journal_owner(salvage->undo->journal_dir, claim, salvage->arena) : NULL;

	return (owner && !str_eq(owner, salvage->record->key)) ||
	       sandbox_is_live(compat_vf_netns(link->function_id, salvage->arena), salvage->pod);
}

/* A file that was cut short may have lost the host's name, but the pod still has the link. */
static void adopt_file(struct salvage *salvage, enum compat_plugin plugin)
{
	const struct record *record = salvage->record;
	const struct link *link = links_find(&salvage->in_pod, record->ifname);
	struct compat_attachment *file = &salvage->files[salvage->file_count];

	if (!compat_attachment_read(plugin, record->network, record->container_id, record->ifname,
				    salvage->arena, file))
		return;
	salvage->file_count++;
	salvage->found_something = true;
	if (!file->readable && plugin != COMPAT_RDMA && link && !record_is_mark(link->group)) {
		log_warning("%s is damaged, so the VF's name and settings are lost", file->path);
		file->link = lent_link(salvage, link);
		file->link.unmarked = true;
	} else if (!file->readable || has_new_owner(salvage, &file->link)) {
		file->link.function_id = NULL; /* its marker is not this pod's */
		return;
	}
	adopt(salvage, file->link);
}

/* Ports carry their attachment's key, so it is enough to know that there may be some. */
static void adopt_ports(struct salvage *salvage)
{
	struct record *record = salvage->record;
	const char *socket = str_or(salvage->undo->ovs_socket, OVSDB_SOCKET);
	const struct strings claims =
		journal_claims_of(salvage->undo->journal_dir, record->key, salvage->arena);
	struct strings ids = { 0 };
	struct nic nic;

	for_each(claim, claims.items, claims.count)
		strings_add(salvage->arena, &ids, *claim);
	for_each(link, record->links, record->link_count)
		strings_add(salvage->arena, &ids, link->function_id);
	for_each(id, ids.items, ids.count) {
		if (*id && nic_find(*id, salvage->arena, &nic) && nic_representor(&nic) &&
		    file_exists(AT_FDCWD, socket))
			record->ovs_socket = socket;
	}
}

static int gather(struct salvage *salvage, enum persona persona, bool rdma_only, struct error *err)
{
	const struct undo *undo = salvage->undo;
	const char *key = salvage->record->key;
	struct links on_host;

	if (rdma_only) {
		adopt_file(salvage, COMPAT_RDMA);
		return 0;
	}
	if (salvage->pod && link_list(&salvage->pod->route, salvage->arena, &salvage->in_pod, err))
		return err->code;
	adopt_marked(salvage, &salvage->in_pod);
	if (journal_has(undo->journal_dir, key) ||
	    journal_claims_of(undo->journal_dir, key, salvage->arena).count) {
		if (link_list(&undo->host->route, salvage->arena, &on_host, err) < 0)
			return err->code;
		adopt_marked(salvage, &on_host);
	}
	adopt_ports(salvage);
	adopt_file(salvage, COMPAT_SRIOV);
	adopt_file(salvage, COMPAT_IB_SRIOV);
	if (!salvage->found_something)
		adopt_by_name(salvage, persona);
	return 0;
}

static int release_claims(struct salvage *salvage, struct error *err)
{
	const char *dir = salvage->undo->journal_dir;
	struct strings claims = journal_claims_of(dir, salvage->record->key, salvage->arena);

	for (size_t i = 0; i < claims.count; i++) {
		if (journal_release(dir, claims.items[i], err) < 0)
			return err->code;
	}
	return 0;
}

/* From here on it is an ordinary record that waits for another try. */
static int store(struct salvage *salvage, struct error *err)
{
	struct record *record = salvage->record;
	const char *dir = salvage->undo->journal_dir;
	struct strings claims = record_claims(salvage->arena, record);

	for (size_t i = 0; record->state != RECORD_RELEASING && i < claims.count; i++) {
		if (journal_claim(dir, claims.items[i], record->key, err) < 0 &&
		    err->code != -EEXIST)
			return err->code;
	}
	record->boot_id = journal_boot_id(salvage->arena);
	record->host_inode = salvage->undo->host->identity.inode;
	record->netns_identity = salvage->pod ? salvage->pod->identity : record->netns_identity;
	return journal_write(dir, record, err);
}

static int forget_files(const struct salvage *salvage, struct error *err)
{
	for (size_t i = 0; i < salvage->file_count; i++) {
		const struct compat_attachment *file = &salvage->files[i];

		if (compat_forget(file->path,
				  file->link.role == ROLE_RDMA ? NULL : file->link.function_id,
				  err) < 0)
			return err->code;
	}
	return 0;
}

int undo_without_record(const struct undo *undo, struct record *record, enum persona persona,
			bool rdma_only, struct arena *arena, struct error *err)
{
	scoped(netns) struct netns pod = { 0 };
	struct undo with_pod = *undo;
	struct salvage salvage = { .undo = undo, .record = record, .arena = arena };
	struct error ignored;

	record->state = RECORD_DELETING;
	record->unclaimed = true;
	record->netns_id = -1;
	if (sandbox_open(record, NULL, undo->host, &pod, err) < 0 && err->code != -ENOENT)
		return err->code;
	with_pod.pod = salvage.pod = netns_is_open(&pod) ? &pod : NULL;
	if (gather(&salvage, persona, rdma_only, err) < 0)
		return err->code;

	/* With no sign of an attachment, this is the DEL after a refused ADD, or a second one. */
	for (size_t i = 0; i < record->lease_count; i++)
		record->leases[i].doubtful =
			!salvage.found_something && !journal_has(undo->journal_dir, record->key);

	int rc = undo_record(&with_pod, record, err);

	if (rc == 0)
		return release_claims(&salvage, err) < 0 ? err->code : forget_files(&salvage, err);
	if (store(&salvage, &ignored) == 0)
		forget_files(&salvage, &ignored);
	return rc;
}

int undo_compat_orphan(const struct undo *undo, const char *function_id, const char *key,
		       struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const char *netns = compat_vf_netns(function_id, &arena);
	struct compat_attachment file;
	const struct record record = { .key = key, .links = &file.link, .link_count = 1 };
	const struct restore restore = {
		.undo = undo, .record = &record, .deadline = clock_ms(), .arena = &arena
	};

	if (!netns)
		return 0;
	if (sandbox_is_live(netns, NULL))
		return error_set(err, -EBUSY, "sriov-cni has %s attached in %s", function_id,
				 netns);
	if (!compat_vf_attachment(function_id, &arena, &file))
		return compat_forget(NULL, function_id, err);

	/* The file stays for that pod's DEL, which still has an address to release. */
	file.link.ifname = "";
	return restore_link(&restore, 0, err) < 0 ? err->code
						  : compat_forget(NULL, function_id, err);
}
