#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "pkg/common/journal/journal.h"

#define KEY "container:net1"
#define VF "0000:3b:00.2"

static const char *const folders[] = { "attachments", "copies", "claims" };

struct fixture {
	struct arena arena;
	char *dir;
	struct record_link link;
	struct record record;
	struct journal_cache cache;
	struct attachment_summaries summaries;
};

static const char *path_of(struct fixture *fixture, const char *name)
{
	return arena_printf(&fixture->arena, "%s/%s", fixture->dir, name);
}

static int summarize(struct fixture *fixture)
{
	return journal_summarize_cached(&fixture->cache, fixture->dir, &fixture->arena,
					&fixture->summaries);
}

static void set_state(struct fixture *fixture, enum record_state state)
{
	struct error err;

	assert_int_equal(journal_set_state(fixture->dir, &fixture->record, state, &err), 0);
}

/* A journal with one ADD under way. */
static int set_up(void **state)
{
	struct fixture *fixture = *state = xcalloc(1, sizeof(*fixture));
	struct error err;

	fixture->dir = must(mkdtemp(arena_strdup(&fixture->arena, "/tmp/journal-XXXXXX")));
	fixture->link = (struct record_link){ .ifname = "net1", .function_id = VF };
	fixture->record = (struct record){ .key = KEY,
					   .container_id = "container",
					   .ifname = "net1",
					   .pod_uid = "uid",
					   .links = &fixture->link,
					   .link_count = 1 };
	return journal_claim(fixture->dir, VF, KEY, &err) < 0 ||
	       journal_write(fixture->dir, &fixture->record, &err) < 0;
}

static int tear_down(void **state)
{
	scoped(mem) struct fixture *fixture = *state;
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		dir_remove(path_of(fixture, folders[i]), &err);

	int rc = dir_remove(fixture->dir, &err);

	drop_journal_cache(&fixture->cache);
	drop_arena(&fixture->arena);
	return rc;
}

static void only_a_whole_add_is_finished(void **state)
{
	struct fixture *fixture = *state;

	for (int next = RECORD_ADDING; next <= RECORD_RELEASING; next++) {
		set_state(fixture, next);
		assert_int_equal(summarize(fixture), 0);
		assert_int_equal(fixture->summaries.count, 1);
		assert_int_equal(fixture->summaries.items[0].finished, next == RECORD_ATTACHED);
	}
}

/* The node's status goes by that time, and the DEL of a child link causes no scan. */
static void a_change_of_state_shows_in_the_folders_time(void **state)
{
	struct fixture *fixture = *state;
	const char *folder = path_of(fixture, "attachments");
	const struct timespec long_ago[2] = { { .tv_sec = 1 }, { .tv_sec = 1 } };
	struct stat status;

	assert_int_equal(utimensat(AT_FDCWD, folder, long_ago, 0), 0);
	set_state(fixture, RECORD_DELETING);
	assert_int_equal(stat(folder, &status), 0);
	assert_true(status.st_mtime > 1);
}

static void a_claimed_function_is_attached_whatever_became_of_its_record(void **state)
{
	struct fixture *fixture = *state;

	set_state(fixture, RECORD_ATTACHED);
	assert_int_equal(truncate(path_of(fixture, "attachments/" KEY), 40), 0);
	assert_int_equal(summarize(fixture), 0);
	assert_true(fixture->summaries.items[0].finished);
	assert_string_equal(fixture->summaries.items[0].pod_uid, "uid");

	assert_int_equal(unlink(path_of(fixture, "copies/" KEY)), 0);
	assert_int_equal(summarize(fixture), 0);
	assert_int_equal(fixture->summaries.count, 1);
	assert_false(fixture->summaries.items[0].finished);
	assert_string_equal(fixture->summaries.items[0].container_id, "container");
	assert_string_equal(fixture->summaries.items[0].links[0].function_id, VF);
}

static void a_missing_journal_is_empty_and_a_file_in_its_place_is_an_error(void **state)
{
	struct fixture *fixture = *state;
	struct attachment_summaries *out = &fixture->summaries;

	assert_int_equal(journal_summarize(path_of(fixture, "none"), &fixture->arena, out), 0);
	assert_int_equal(out->count, 0);
	assert_int_equal(journal_summarize(path_of(fixture, "copies/" KEY), &fixture->arena, out),
			 -ENOTDIR);
}

static void a_record_that_cannot_be_read_is_an_error(void **state)
{
	struct fixture *fixture = *state;
	const char *path = path_of(fixture, "attachments/" KEY);

	assert_true(unlink(path) == 0 && symlink(KEY, path) == 0);
	assert_int_equal(summarize(fixture), -ELOOP);
	assert_string_equal(fixture->summaries.items[0].links[0].function_id, VF);
}

static void a_lack_of_descriptors_is_an_error(void **state)
{
	struct rlimit usual;

	assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max }), 0);

	int rc = summarize(*state);

	assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
	assert_int_equal(rc, -EMFILE);
}

static size_t count_of_pod(struct fixture *fixture, const char *uid)
{
	assert_int_equal(journal_summarize_pod(&fixture->cache, fixture->dir, uid, NULL,
					       &fixture->arena, &fixture->summaries),
			 0);
	return fixture->summaries.count;
}

static void a_pods_records_are_current_after_another_pod_was_asked_for(void **state)
{
	struct fixture *fixture = *state;
	struct error err;

	assert_int_equal(count_of_pod(fixture, "other"), 0);
	set_state(fixture, RECORD_ATTACHED);
	assert_int_equal(count_of_pod(fixture, NULL), 0);
	assert_int_equal(count_of_pod(fixture, "uid"), 1);
	assert_true(fixture->summaries.items[0].finished);
	assert_int_equal(journal_remove(fixture->dir, KEY, &err), 0);
	assert_int_equal(count_of_pod(fixture, "uid"), 0);
}

static void a_text_that_only_the_copy_has_is_mentioned(void **state)
{
	struct fixture *fixture = *state;

	assert_int_equal(truncate(path_of(fixture, "attachments/" KEY), 1), 0);
	assert_true(journal_may_mention(fixture->dir, KEY, "net1"));
	assert_false(journal_may_mention(fixture->dir, KEY, "net"));
}

#define JOURNAL_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		JOURNAL_TEST(only_a_whole_add_is_finished),
		JOURNAL_TEST(a_change_of_state_shows_in_the_folders_time),
		JOURNAL_TEST(a_claimed_function_is_attached_whatever_became_of_its_record),
		JOURNAL_TEST(a_missing_journal_is_empty_and_a_file_in_its_place_is_an_error),
		JOURNAL_TEST(a_record_that_cannot_be_read_is_an_error),
		JOURNAL_TEST(a_pods_records_are_current_after_another_pod_was_asked_for),
		JOURNAL_TEST(a_text_that_only_the_copy_has_is_mentioned),
		JOURNAL_TEST(a_lack_of_descriptors_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
