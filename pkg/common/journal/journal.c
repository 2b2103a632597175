#include "pkg/common/journal/journal.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pkg/base/clock.h"
#include "pkg/base/hash.h"
#include "pkg/base/json.h"
#include "pkg/base/map.h"
#include "pkg/base/remove.h"
#include "pkg/common/journal/leases.h"

enum { NODE_LOCK_OFFSET = 0, LOCK_POLL_US = 2000 };

enum { ORIGINAL, COPY, FOLDER_COUNT };

static const char *const folders[FOLDER_COUNT] = { "attachments", "copies" };

/* One of a record's two files. */
struct stored {
	struct text content;
	struct record record;
	struct error error;
};

static int make_folder(const char *dir, const char *name, struct error *err)
{
	scoped(mem) char *path = xprintf("%s/%s", dir, name);

	return dir_make(dir, 0700, err) < 0 ? err->code : dir_make(path, 0700, err);
}

static int lock_at(const char *dir, short type, off_t offset, int wait_ms, const char *what,
		   struct error *err)
{
	const int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
	const struct flock range = { .l_type = type, .l_start = offset, .l_len = 1 };
	const int64_t deadline = clock_ms() + wait_ms;
	scoped(mem) char *path = xprintf("%s/lock", dir);
	scoped(fd) int fd = open(path, flags, 0600);

	if (fd < 0 && errno == ENOENT) {
		if (dir_make(dir, 0700, err) < 0)
			return err->code;
		fd = open(path, flags, 0600);
	}
	if (fd < 0)
		return error_errno(err, "cannot open %s", path);
	while (fcntl(fd, F_OFD_SETLK, &range) < 0) {
		if (errno != EAGAIN)
			return error_errno(err, "cannot lock %s", path);
		if (clock_ms() >= deadline)
			return error_set(err, -EAGAIN, "another call is still working on %s", what);
		usleep(LOCK_POLL_US);
	}
	return take_fd(&fd);
}

int journal_lock(const char *dir, const char *key, int wait_ms, struct error *err)
{
	return lock_at(dir, F_WRLCK, NODE_LOCK_OFFSET + 1 + (off_t)(record_key_hash(key) >> 2),
		       wait_ms, key, err);
}

int journal_lock_node(const char *dir, struct error *err)
{
	return lock_at(dir, F_WRLCK, NODE_LOCK_OFFSET, JOURNAL_LOCK_WAIT_MS, "an RDMA device", err);
}

int journal_share_node_lock(const char *dir, struct error *err)
{
	return lock_at(dir, F_RDLCK, NODE_LOCK_OFFSET, JOURNAL_LOCK_WAIT_MS, "an RDMA device", err);
}

static char *record_path(const char *dir, int folder, const char *key)
{
	return xprintf("%s/%s/%s", dir, folders[folder], key);
}

/* No link has such a name, and every release takes it for the claim of a link. */
static char *trace_claim(const char *key)
{
	return xprintf("link@pod:%016" PRIx64, record_key_hash(key));
}

static void drop_stored(struct stored *stored)
{
	drop_text(&stored->content);
}

static int read_stored(const char *dir, int folder, const char *key, struct arena *arena,
		       struct stored *out)
{
	scoped(mem) char *path = record_path(dir, folder, key);
	struct error *err = &out->error;

	if (file_read(AT_FDCWD, path, RECORD_MAX_BYTES, &out->content, err) < 0)
		return err->code == -EFBIG ? (err->code = -EINVAL) : err->code;
	if (record_decode(text_str(&out->content), out->content.len, arena, &out->record, err) < 0)
		return error_wrap(err, "%s", path);
	return 0;
}

/*
 * Returns the folder whose file is to be believed. An original that says "adding" may have been cut
 * after its first line, and undoing it would take a running pod's links.
 */
static int read_either(const char *dir, const char *key, struct arena *arena,
		       struct stored *original, struct stored *copy, struct error *err)
{
	const int rc = read_stored(dir, ORIGINAL, key, arena, original);

	if (rc == 0 && original->record.state != RECORD_ADDING)
		return ORIGINAL;
	if (rc < 0 && rc != -ENOENT && rc != -EINVAL) {
		*err = original->error;
		return rc;
	}

	const int copy_rc = read_stored(dir, COPY, key, arena, copy);

	if (copy_rc == 0)
		return rc == 0 && copy->record.state == RECORD_ADDING ? ORIGINAL : COPY;

	const bool copy_is_lost = copy_rc == -ENOENT || copy_rc == -EINVAL;

	if (rc == 0 && copy_is_lost)
		return ORIGINAL;
	*err = copy_rc == -ENOENT || (copy_is_lost && rc == -EINVAL) ? original->error
								     : copy->error;
	return err->code;
}

int journal_read(const char *dir, const char *key, struct arena *arena, struct record *out,
		 struct error *err)
{
	scoped(stored) struct stored original = { 0 }, copy = { 0 };
	const int folder = read_either(dir, key, arena, &original, &copy, err);

	*out = (struct record){ 0 };
	if (folder < 0)
		return folder;
	*out = folder == ORIGINAL ? original.record : copy.record;
	out->key = arena_strdup(arena, key);
	return 0;
}

bool journal_has(const char *dir, const char *key)
{
	for (int folder = 0; folder < FOLDER_COUNT; folder++) {
		scoped(mem) char *path = record_path(dir, folder, key);

		if (access(path, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR))
			return true;
	}
	return false;
}

bool journal_may_mention(const char *dir, const char *key, const char *text)
{
	scoped(json) json_t *value = json_text(text);
	scoped(mem) char *quoted = must(json_dumps(value, JSON_ENCODE_ANY));

	for (int folder = 0; folder < FOLDER_COUNT; folder++) {
		scoped(mem) char *path = record_path(dir, folder, key);
		scoped(text) struct text content = { 0 };
		struct error ignored;

		if (file_read(AT_FDCWD, path, RECORD_MAX_BYTES, &content, &ignored) < 0 ||
		    memmem(text_str(&content), content.len, quoted, strlen(quoted)))
			return true;
	}
	return false;
}

/* Only the original is flushed: a loss of power needs just one of the two to last. */
static int write_stored(const char *dir, int folder, const char *key, const struct text *content,
			struct error *err)
{
	scoped(mem) char *path = record_path(dir, folder, key);

	if (make_folder(dir, folders[folder], err) < 0 ||
	    file_replace(path, content->bytes, content->len, 0600, FILE_VOLATILE, err) < 0)
		return err->code;
	if (folder == COPY)
		return 0;

	/* One flush, after the rename: ext4, XFS and Btrfs then commit the name with the file. */
	scoped(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 || fsync(fd) < 0 ? error_errno(err, "cannot flush %s", path) : 0;
}

int journal_write(const char *dir, const struct record *record, struct error *err)
{
	scoped(text) struct text content = { 0 };

	record_encode(record, &content);
	if (content.len > RECORD_MAX_BYTES / 2)
		return error_set(err, -EFBIG, "the rails' configs together exceed %d bytes",
				 RECORD_MAX_BYTES / 2);
	if (write_stored(dir, ORIGINAL, record->key, &content, err) < 0)
		return err->code;
	return write_stored(dir, COPY, record->key, &content, err);
}

int journal_repair(const char *dir, const char *key, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(stored) struct stored original = { 0 }, copy = { 0 };
	const int sound = read_either(dir, key, &arena, &original, &copy, err);

	if (sound < 0)
		return sound;

	const int other = sound == ORIGINAL ? COPY : ORIGINAL;
	const struct text *content = sound == ORIGINAL ? &original.content : &copy.content;
	scoped(mem) char *path = record_path(dir, other, key);

	if (file_has_content(path, content))
		return 0;
	return write_stored(dir, other, key, content, err) < 0 ? err->code : 1;
}

/* Not flushed: after a loss of power, every record is an orphan whatever its state. */
int journal_set_state(const char *dir, struct record *record, enum record_state state,
		      struct error *err)
{
	scoped(text) struct text line = { 0 };
	int rc = 0;

	record->state = state;
	record_encode_state(record, &line);
	for (int folder = 0; folder < FOLDER_COUNT; folder++) {
		scoped(mem) char *path = record_path(dir, folder, record->key);
		scoped(fd) int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

		if (fd < 0 || fd_write_all(fd, line.bytes, line.len) < 0)
			rc = error_errno(err, "cannot write %s", path);
	}

	/* The daemon reads the records again when their folder's time changes. */
	scoped(mem) char *originals = xprintf("%s/%s", dir, folders[ORIGINAL]);

	utimensat(AT_FDCWD, originals, NULL, 0);
	return rc;
}

/* The copy goes first, because its state may be behind the original's. */
int journal_remove(const char *dir, const char *key, struct error *err)
{
	scoped(mem) char *original = record_path(dir, ORIGINAL, key);
	scoped(mem) char *copy = record_path(dir, COPY, key);
	scoped(mem) char *trace = trace_claim(key);

	if (leases_release(dir, key, err) < 0 || journal_release(dir, trace, err) < 0 ||
	    file_remove_replaced(copy, err) < 0)
		return err->code;
	return file_remove_replaced(original, err);
}

long long journal_age(const char *dir, const char *key)
{
	struct stat status;

	for (int folder = 0; folder < FOLDER_COUNT; folder++) {
		scoped(mem) char *path = record_path(dir, folder, key);

		if (stat(path, &status) == 0)
			return time(NULL) - status.st_mtime;
	}
	return -1;
}

uint64_t journal_stamp(const char *dir, const char *key)
{
	uint64_t stamp = HASH_START;

	for (int folder = 0; folder < FOLDER_COUNT; folder++) {
		scoped(mem) char *path = record_path(dir, folder, key);
		struct stat status = { 0 };

		if (stat(path, &status) < 0 && errno != ENOENT)
			return 0;

		const uint64_t parts[] = { status.st_ino, (uint64_t)status.st_size,
					   (uint64_t)status.st_ctim.tv_sec,
					   (uint64_t)status.st_ctim.tv_nsec };

		for_each(part, parts, ARRAY_SIZE(parts))
			stamp = hash_text(stamp ^ *part, NULL);
	}
	return stamp;
}

static int list_folder(const char *dir, const char *name, struct arena *arena, struct strings *out,
		       struct error *err)
{
	const char *path = arena_printf(arena, "%s/%s", dir, name);
	int rc = dir_list_unsorted(AT_FDCWD, path, arena, out);

	return rc < 0 && rc != -ENOENT
		       ? error_set(err, rc, "cannot read %s: %s", path, strerror(-rc))
		       : 0;
}

static void keep_distinct(struct strings *list)
{
	scoped(arena) struct arena arena = { 0 };
	struct map seen = { 0 };

	for_each(item, list->items, list->count) {
		if (map_add(&arena, &seen, *item, 0))
			list->items[seen.count - 1] = *item;
	}
	list->count = seen.count;
}

static int list_records(const char *dir, int folder, bool leftovers, struct arena *arena,
			struct strings *keys, struct error *err)
{
	struct strings files;
	int rc = list_folder(dir, folders[folder], arena, &files, err);

	for (size_t i = 0; i < files.count; i++) {
		const char *name = files.items[i];
		int len = (int)strlen(name) - (int)strlen("..tmp");

		if (name[0] != '.')
			strings_add(arena, keys, name);
		else if (leftovers && len > 0)
			strings_add(arena, keys, arena_printf(arena, "%.*s", len, name + 1));
	}
	return rc;
}

static int list_keys(const char *dir, bool leftovers, struct arena *arena, struct strings *out,
		     struct error *err)
{
	struct strings claimed = { 0 }, leased = { 0 };
	int rc = 0;

	*out = (struct strings){ 0 };
	for (int folder = 0; folder < FOLDER_COUNT; folder++) {
		if (list_records(dir, folder, leftovers, arena, out, err) < 0)
			rc = err->code;
	}
	if (leftovers && journal_list_claimed(dir, arena, &claimed, err) < 0)
		rc = err->code;
	for_each(device, claimed.items, claimed.count) {
		const char *key = NULL;

		if (journal_read_owner(dir, *device, arena, &key, err) < 0)
			rc = err->code;
		else if (key)
			strings_add(arena, out, key);
	}
	if (leftovers && list_folder(dir, LEASES_FOLDER, arena, &leased, err) < 0)
		rc = err->code;
	for_each(key, leased.items, leased.count)
		strings_add(arena, out, *key);
	keep_distinct(out);
	return rc;
}

int journal_list(const char *dir, bool leftovers, struct arena *arena, struct strings *out,
		 struct error *err)
{
	const int rc = list_keys(dir, leftovers, arena, out, err);

	strings_sort(out);
	return rc;
}

int journal_list_unsorted(const char *dir, struct arena *arena, struct strings *out,
			  struct error *err)
{
	return list_keys(dir, false, arena, out, err);
}

int journal_list_claimed(const char *dir, struct arena *arena, struct strings *out,
			 struct error *err)
{
	return list_folder(dir, "claims", arena, out, err);
}

static char *claim_path(const char *dir, const char *device)
{
	return xprintf("%s/claims/%s", dir, device);
}

int journal_claim(const char *dir, const char *device, const char *key, struct error *err)
{
	scoped(mem) char *path = claim_path(dir, device);

	if (make_folder(dir, "claims", err) < 0)
		return err->code;
	return symlink(key, path) < 0 ? error_errno(err, "cannot create %s", path) : 0;
}

int journal_leave_trace(const char *dir, const char *key, struct error *err)
{
	scoped(mem) char *trace = trace_claim(key);
	const int rc = journal_claim(dir, trace, key, err);

	return rc == -EEXIST ? 0 : rc;
}

int journal_read_owner(const char *dir, const char *device, struct arena *arena, const char **out,
		       struct error *err)
{
	scoped(mem) char *path = claim_path(dir, device);
	char key[NAME_MAX + 1] = "";

	*out = NULL;
	if (readlink(path, key, sizeof(key) - 1) < 0)
		return errno == ENOENT ? 0 : error_errno(err, "cannot read %s", path);
	*out = arena_strdup(arena, key);
	return 0;
}

const char *journal_owner(const char *dir, const char *device, struct arena *arena)
{
	const char *key = NULL;
	struct error ignored;

	journal_read_owner(dir, device, arena, &key, &ignored);
	return key;
}

int journal_owns(const char *dir, const char *device, const char *key, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const char *owner = NULL;

	return journal_read_owner(dir, device, &arena, &owner, err) < 0 ? err->code
									: str_eq(owner, key);
}

int journal_release(const char *dir, const char *device, struct error *err)
{
	scoped(mem) char *path = claim_path(dir, device);

	return file_remove(path, err);
}

struct strings journal_claims_of(const char *dir, const char *key, struct arena *arena)
{
	struct strings all, own = { 0 };
	struct error ignored;

	journal_list_claimed(dir, arena, &all, &ignored);
	for_each(device, all.items, all.count) {
		if (journal_owns(dir, *device, key, &ignored) > 0)
			strings_add(arena, &own, *device);
	}
	strings_sort(&own);
	return own;
}

/* Half a copy is never alone: the original is written before it and removed after it. */
bool journal_has_trace_of(const char *dir, const char *key)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(mem) char *trace = trace_claim(key);
	const char *half_written =
		arena_printf(&arena, "%s/%s/.%s.tmp", dir, folders[ORIGINAL], key);

	return journal_has(dir, key) || access(half_written, F_OK) == 0 || leases_exist(dir, key) ||
	       journal_owner(dir, trace, &arena);
}

const char *journal_boot_id(struct arena *arena)
{
	char id[64];

	if (file_read_value(AT_FDCWD, "/proc/sys/kernel/random/boot_id", id, sizeof(id)) < 0 ||
	    !*id)
		return NULL;
	return arena_strdup(arena, id);
}
