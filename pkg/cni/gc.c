#include <errno.h>

#include "pkg/base/document.h"
#include "pkg/cni/forward.h"
#include "pkg/cni/undo/orphan.h"

#define VALID_ATTACHMENTS "cni.dev/valid-attachments"
#define OLDER_VALID_ATTACHMENTS "cni.dev/attachments"

static bool is_listed(const json_t *valid, const struct record *record)
{
	const json_t *item = NULL;
	size_t i = 0;

	json_array_foreach(valid, i, item) {
		if (str_eq(json_string_value(document_get(item, "containerID")),
			   record->container_id) &&
		    str_eq(json_string_value(document_get(item, "ifname")), record->ifname))
			return true;
	}
	return false;
}

/* The runtime knows only the first interface, and IPAM must not free the other rails' addresses. */
static void list_rails(const struct record *record, json_t *valid)
{
	for (size_t i = 0; i < record->lease_count; i++) {
		if (!str_eq(record->leases[i].ifname, record->ifname))
			json_array_append_new(valid, json_pack("{ssss}", "containerID",
							       record->container_id, "ifname",
							       record->leases[i].ifname));
	}
}

/* Without a live attachment's record, its further rails cannot be added to the list for IPAM. */
static bool may_be_listed(const json_t *valid, const char *key)
{
	const json_t *item = NULL;
	size_t i = 0;

	json_array_foreach(valid, i, item) {
		const char *id = json_string_value(document_get(item, "containerID"));

		if (id && str_after(key, id) && *str_after(key, id) == ':')
			return true;
	}
	return false;
}

/* Fails if the list for IPAM may be short. *unfinished gets an undo's error. */
static int collect_network(struct call *call, const json_t *valid, json_t *valid_with_rails,
			   struct error *unfinished)
{
	const enum orphan_rule rule = valid ? ORPHAN_ALWAYS : ORPHAN_IF_PROVEN;
	struct undo undo = call_undo(call);
	struct strings keys;
	int rc = journal_list(JOURNAL_DIR, false, &call->arena, &keys, &call->error);

	for_each(key, keys.items, keys.count) {
		scoped(arena) struct arena arena = { 0 };
		struct record record;
		struct error err;

		if (journal_read(JOURNAL_DIR, *key, &arena, &record, &err) < 0) {
			if (err.code != -ENOENT && may_be_listed(valid, *key)) {
				call->error = err;
				rc = err.code;
			}
			continue;
		}
		if (!str_eq(record.network, call->request.name))
			continue;
		if (is_listed(valid, &record)) {
			list_rails(&record, valid_with_rails);
		} else if (collect_orphan(&undo, *key, rule, &err) < 0 && !undo.keeps_leases) {
			/* IPAM that has timed out once is not waited for again. */
			undo.keeps_leases = error_wrap(&err, "%s", *key) == -ETIMEDOUT;
			undo_learn(&undo, err.code);
			*unfinished = err;
		}
	}
	return rc;
}

int verb_gc(struct call *call)
{
	const json_t *config = call->request.config;
	const json_t *valid = json_object_get(config, VALID_ATTACHMENTS);

	/* null is an empty list. With no list at all, only what is provably dead goes. */
	if (!valid)
		valid = json_object_get(config, OLDER_VALID_ATTACHMENTS);
	if (valid && !json_is_array(valid) && !json_is_null(valid)) {
		document_refuse(VALID_ATTACHMENTS, valid, "a list", &call->error);
		return call_refuse(call);
	}
	if (call_open_host(call) < 0)
		return call->error.code;

	scoped(json) json_t *list =
		must(json_is_array(valid) ? json_deep_copy(valid) : json_array());
	scoped(json) json_t *additions =
		must(json_pack("{sOsO}", VALID_ATTACHMENTS, list, OLDER_VALID_ATTACHMENTS, list));
	struct error unfinished = { 0 };

	if (collect_network(call, valid, list, &unfinished) < 0)
		return call_fail(call, CNI_IO_FAILURE);
	if (valid && call_read_network(call) == 0 &&
	    forward_to_ipam(call, "GC", additions, CNI_IPAM_FAILED) < 0)
		return call->error.code;
	call->error = unfinished;
	return unfinished.code ? call_fail(call, CNI_TRY_AGAIN) : 0;
}
