#include "pkg/daemon/model/ledger/allocation_files.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "pkg/base/json.h"
#include "pkg/base/remove.h"

static const char *const kind_names[] = {
	[UNIT_FIXED] = "fixed",
	[UNIT_SLOT] = "slot",
	[UNIT_SHARE] = "share",
};

char *allocation_files_dir(const char *state_dir)
{
	return xprintf("%s/allocations", state_dir);
}

static const char *path_of(const char *dir, uint64_t serial, struct arena *arena)
{
	return arena_printf(arena, "%s/%" PRIu64 ".json", dir, serial);
}

/* 0 for a name that no row has. */
static uint64_t serial_of(const char *name)
{
	scoped(mem) char *number = xstrdup(name);
	char *dot = strchr(number, '.');
	long long serial = 0;

	if (!str_eq(dot, ".json") || number[0] < '1')
		return 0;
	*dot = '\0';
	return str_to_long(number, 10, 1, LLONG_MAX / 2, &serial) ? (uint64_t)serial : 0;
}

static json_t *encode_claim(const struct claim_owner *claim)
{
	json_t *record = must(json_object());

	json_put_text(record, "uid", claim->uid);
	json_put_text(record, "namespace", claim->namespace);
	json_put_text(record, "name", claim->name);
	json_put_text(record, "request", claim->request);
	json_put_text(record, "interfaceName", claim->interface_name);
	json_object_set_new(record, "containers", json_text_list(&claim->containers));
	return record;
}

/* False if a part is missing. */
static bool decode_claim(const json_t *record, struct arena *arena, struct claim_owner *out)
{
	*out = (struct claim_owner){
		.uid = json_text_at(record, "uid"),
		.namespace = json_text_at(record, "namespace"),
		.name = json_text_at(record, "name"),
		.request = json_text_at(record, "request"),
		.interface_name = json_text_at(record, "interfaceName"),
		.containers = json_texts_at(record, "containers", arena),
	};
	return !str_empty(out->uid) && !str_empty(out->namespace) && !str_empty(out->name) &&
	       !str_empty(out->request);
}

json_t *allocation_encode(const struct allocation *row)
{
	json_t *root = must(json_object());

	json_put_int(root, "version", allocation_is_claim(row) ? ALLOCATION_FILE_VERSION : 1);
	if (allocation_is_claim(row))
		json_object_set_new(root, "claim", encode_claim(&row->claim));
	json_put_text(root, "resourceName", row->resource);
	json_object_set_new(root, "deviceIDs", json_text_list(&row->ids));
	json_put_text(root, "kind", kind_names[row->kind]);
	json_put_flag(root, "bindsLate", row->binds_late);
	json_put_flag(root, "needsInterfaces", row->needs_interfaces);
	json_put_text(root, "cdiName", row->cdi_name);
	json_put_flag(root, "confirmed", row->confirmed);
	json_put_text(root, "namespace", row->pod_namespace);
	json_put_text(root, "pod", row->pod_name);
	json_put_text(root, "podUID", row->pod_uid);
	json_put_text(root, "container", row->container);
	for_each(function, row->functions, row->function_count) {
		json_t *record = json_append_object(root, "functions");

		json_put_text(record, "id", function->id);
		json_put_text(record, "deviceID", function->unit);
		json_put_flag(record, "rdma", function->wants_rdma);
		json_put_flag(record, "vhostNet", function->wants_vhost_net);
		json_put_text(record, "gpu", function->gpu);
		json_put_text(record, "note", function->note);
		json_put_flag(record, "inherited", function->inherited);
	}
	return root;
}

static bool decode_kind(const char *name, enum unit_kind *out)
{
	for (size_t i = 0; i < ARRAY_SIZE(kind_names); i++) {
		*out = (enum unit_kind)i;
		if (str_eq(name, kind_names[i]))
			return true;
	}
	return false;
}

static int refuse(const char *key, struct error *err)
{
	return error_set(err, -EINVAL, "key \"%s\" is missing or wrong", key);
}

int allocation_decode(const json_t *root, uint64_t serial, int64_t now_ms,
		      struct allocations *table, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	long long version = json_int_at(root, "version", 0);
	struct allocation draft = {
		.serial = serial,
		.resource = json_text_at(root, "resourceName"),
		.ids = json_texts_at(root, "deviceIDs", &arena),
		.binds_late = json_flag_at(root, "bindsLate"),
		.needs_interfaces = json_flag_at(root, "needsInterfaces"),
		.cdi_name = json_text_at(root, "cdiName"),
		.confirmed = json_flag_at(root, "confirmed"),
		.pod_namespace = json_text_at(root, "namespace"),
		.pod_name = json_text_at(root, "pod"),
		.pod_uid = json_text_at(root, "podUID"),
		.container = json_text_at(root, "container"),
	};
	const json_t *record = NULL;
	size_t i = 0;

	if (version > ALLOCATION_FILE_VERSION)
		return error_set(err, -EPROTO, "format version %lld was written by a later release",
				 version);
	if (version < 1 || str_empty(draft.resource))
		return refuse(version < 1 ? "version" : "resourceName", err);
	if (!decode_kind(json_text_at(root, "kind"), &draft.kind))
		return refuse("kind", err);
	if (version > 1 && (!decode_claim(json_object_get(root, "claim"), &arena, &draft.claim) ||
			    (draft.ids.count && str_empty(draft.cdi_name))))
		return refuse("claim", err);
	json_array_foreach(json_object_get(root, "functions"), i, record) {
		if (str_empty(json_text_at(record, "id")))
			return refuse("id", err);
		*arena_push(&arena, draft.functions, draft.function_count) = (struct held_function){
			.id = json_text_at(record, "id"),
			.unit = json_text_at(record, "deviceID"),
			.wants_rdma = json_flag_at(record, "rdma"),
			.wants_vhost_net = json_flag_at(record, "vhostNet"),
			.gpu = json_text_at(record, "gpu"),
			.note = json_text_at(record, "note"),
			.inherited = json_flag_at(record, "inherited"),
		};
	}
	/* The daemon may have restarted while the kubelet was still admitting the pod. */
	draft.made_ms = draft.confirmed ? 0 : now_ms;
	allocations_add(table, &draft);
	return 0;
}

int allocation_files_load(const char *dir, int64_t now_ms, struct allocations *table,
			  struct error *damage, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings names = { 0 };
	int rc = dir_list(AT_FDCWD, dir, &arena, &names);

	if (rc < 0 && rc != -ENOENT)
		return error_set(err, rc, "cannot read %s: %s", dir, strerror(-rc));
	for_each(name, names.items, names.count) {
		scoped(json) json_t *root = NULL;
		uint64_t serial = serial_of(*name);
		const char *path = path_of(dir, serial, &arena);

		rc = serial ? json_file_read(path, ALLOCATION_FILE_MAX_BYTES, &root, err) : -ENOENT;
		if (rc == 0 && allocation_decode(root, serial, now_ms, table, err) < 0)
			rc = error_wrap(err, "%s", path);
		if (rc == -EINVAL || rc == -EFBIG)
			*damage = damage->code ? *damage : *err;
		else if (rc < 0 && rc != -ENOENT)
			return rc;
	}
	return 0;
}

static void render(const struct allocation *row, struct text *out)
{
	scoped(json) json_t *root = allocation_encode(row);

	json_render(root, JSON_COMPACT, out);
}

static int store(const char *dir, const char *path, const struct allocation *row, struct error *err)
{
	scoped(text) struct text content = { 0 };

	render(row, &content);
	if (content.len > ALLOCATION_FILE_MAX_BYTES)
		return error_set(err, -EFBIG,
				 "an allocation of %s would have %zu bytes, and the limit is %d",
				 row->resource, content.len, ALLOCATION_FILE_MAX_BYTES);
	if (dir_make(dir, 0700, err) < 0)
		return err->code;
	return file_replace(path, content.bytes, content.len, 0600, FILE_VOLATILE, err);
}

int allocation_files_save(const char *dir, struct allocations *table, struct arena *arena,
			  struct strings *written, struct error *err)
{
	scoped(arena) struct arena scratch = { 0 };

	for (; table->removed_count; table->removed_count--) {
		if (file_remove_replaced(
			    path_of(dir, table->removed[table->removed_count - 1], &scratch), err) <
		    0)
			return err->code;
	}
	for (size_t i = 0; i < table->count; i++) {
		struct allocation *row = table->rows[i];

		if (!row->unsaved)
			continue;

		const char *path = path_of(dir, row->serial, &scratch);

		if (store(dir, path, row, err) < 0)
			return err->code;
		row->unsaved = false;
		strings_add(arena, written, arena_strdup(arena, path));
	}
	return 0;
}

void allocation_files_audit(const char *dir, struct allocations *table)
{
	scoped(arena) struct arena arena = { 0 };
	struct strings names = { 0 };
	struct error ignored;

	dir_list(AT_FDCWD, dir, &arena, &names);
	for_each(name, names.items, names.count) {
		uint64_t serial = serial_of(*name);
		size_t at = 0;

		while (at < table->count && table->rows[at]->serial != serial)
			at++;
		if (at == table->count)
			file_remove(arena_printf(&arena, "%s/%s", dir, *name), &ignored);
	}
	for (size_t i = 0; i < table->count; i++) {
		scoped(text) struct text content = { 0 };

		render(table->rows[i], &content);
		table->rows[i]->unsaved |=
			!file_has_content(path_of(dir, table->rows[i]->serial, &arena), &content);
	}
}
