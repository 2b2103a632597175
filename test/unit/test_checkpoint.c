/* Reading the kubelet's checkpoint as a stream. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "pkg/base/file.h"
#include "pkg/base/json_stream.h"
#include "pkg/common/assignments.h"

/* The second entry has its keys in another order, and a quote in a string that is skipped. */
static const char sample[] =
	"{\"Data\":{\"PodDeviceEntries\":["
	"{\"PodUID\":\"a\",\"ContainerName\":\"c\",\"ResourceName\":\"x/r\","
	"\"DeviceIDs\":{\"0\":[\"1\",\"q\\\"\\\\\"],\"1\":[\"1\",\"\\u003c\"]},\"AllocResp\":null},"
	"{\"AllocResp\":\"\\\\\\\"}\\\\\",\"DeviceIDs\":{\"-1\":[\"2\"]},\"ResourceName\":\"x/r\","
	"\"PodUID\":\"b\"}],"
	"\"RegisteredDevices\":{\"x/r\":[\"1\",\"2\",\"3\"],\"y/"
	"s\":null}},\"Checksum\":4294967295}";

/* Blanks come first, which move the text across the edge of a chunk. */
static const char *store(int fd, size_t blanks, const char *bytes, size_t len, struct arena *arena)
{
	assert_int_equal(fd_write_all(fd, arena_printf(arena, "%*s", (int)blanks, ""), blanks), 0);
	assert_int_equal(fd_write_all(fd, bytes, len), 0);
	return arena_printf(arena, "/proc/self/fd/%d", fd);
}

static void expect_held(size_t blanks, const char *bytes, size_t len, const char *pod_uid, int code,
			const char *ids)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(fd) int fd = memfd_create("checkpoint", 0);
	scoped(text) struct text found = { 0 };
	struct checkpoint_entries held;
	struct error err;

	assert_int_equal(checkpoint_read_held(store(fd, blanks, bytes, len, &arena), pod_uid,
					      &arena, &held, &err),
			 code);
	for_each(entry, held.items, held.count)
		text_join(&found, ";", strings_join(&arena, &entry->ids, ","));
	assert_string_equal(text_str(&found), ids);
}

static void a_chunk_may_end_at_any_byte(void **state)
{
	(void)state;
	for (size_t at = 0; at < sizeof(sample); at++) {
		const size_t blanks = JSON_STREAM_CHUNK_BYTES - at;

		expect_held(blanks, sample, strlen(sample), NULL, 0, "1,q\"\\,1,<;2");
		expect_held(blanks, sample, strlen(sample), "b", 0, "2");
	}
}

static void a_file_that_is_cut_or_zeroed_anywhere_gives_nothing(void **state)
{
	(void)state;
	for (size_t at = 0; at < strlen(sample); at++) {
		scoped(mem) char *holed = xstrdup(sample);

		holed[at] = '\0';
		expect_held(0, sample, at, NULL, -EINVAL, "");
		expect_held(0, holed, strlen(sample), "nobody", -EINVAL, "");
	}
}

static void other_content_is_refused(void **state)
{
	static const char *const texts[] = {
		"[]",
		"{\"Data\":5}",
		"{\"Data\":{}}",
		"{\"Data\":{\"PodDeviceEntries\":{}}}",
		"{\"Data\":{\"PodDeviceEntries\":nul}}",
		"{\"Data\":{\"PodDeviceEntries\":[1,]}}",
		"{\"Data\":{\"PodDeviceEntries\":[{} {}]}}",
		"{\"Data\":{\"PodDeviceEntries\":[[}]}}",
		"{\"Data\":{\"PodDeviceEntries\":[],}}",
		"{\"Data\":{\"PodDeviceEntries\":[]}}}",
	};
	const char *empty = "{\"Data\":{\"PodDeviceEntries\":null}}";
	char nested[1000];

	(void)state;
	for_each(text, texts, ARRAY_SIZE(texts))
		expect_held(0, *text, strlen(*text), NULL, -EINVAL, "");
	expect_held(0, memset(nested, '[', sizeof(nested)), sizeof(nested), NULL, -EINVAL, "");
	expect_held(0, empty, strlen(empty), NULL, 0, "");
	expect_held(CHECKPOINT_MAX_BYTES, empty, strlen(empty), NULL, -EFBIG, "");
}

static void offers_are_found_by_id(void **state)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(fd) int fd = memfd_create("checkpoint", 0);
	const struct strings ids = { (const char *[]){ "3", "4" }, 2 };
	struct checkpoint_entries offers;
	struct error err;

	(void)state;
	assert_int_equal(checkpoint_read_offers(store(fd, 0, sample, strlen(sample), &arena), &ids,
						&arena, &offers, &err),
			 0);
	assert_int_equal(offers.count, 1);
	assert_string_equal(offers.items->resource, "x/r");
	assert_string_equal(strings_join(&arena, &offers.items->ids, ","), "3");
}

static void a_holders_ids_merge_and_do_not_repeat(void **state)
{
	scoped(assignments) struct assignments report = { 0 };
	struct arena *arena = &report.arena;

	(void)state;
	for (int i = 0; i < 20000; i++)
		assignments_add(&report,
				&(const struct assignment){
					.pod_name = arena_printf(arena, "pod%d", i % 100),
					.resource = "x/r" },
				arena_printf(arena, "%d", i % 5000));
	assert_int_equal(report.count, 100);
	for_each(entry, report.items, report.count)
		assert_int_equal(entry->ids.count, 50);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_chunk_may_end_at_any_byte),
		cmocka_unit_test(a_file_that_is_cut_or_zeroed_anywhere_gives_nothing),
		cmocka_unit_test(other_content_is_refused),
		cmocka_unit_test(offers_are_found_by_id),
		cmocka_unit_test(a_holders_ids_merge_and_do_not_repeat),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
