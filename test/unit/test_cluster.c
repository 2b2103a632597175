/* What the cluster is told: bounds, labels, problems, news, and the folding and pace of events. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <string.h>

#include "pkg/daemon/cluster/event_log.h"
#include "pkg/daemon/cluster/fields.h"
#include "pkg/daemon/cluster/node_patch.h"
#include "pkg/daemon/cluster/problems.h"
#include "pkg/daemon/cluster/status.h"
#include "pkg/daemon/cluster/verdicts.h"

/* JSON with single quotes. */
static json_t *load(const char *text)
{
	scoped(mem) char *copy = xstrdup(text);

	for (char *quote = copy; (quote = strchr(quote, '\''));)
		*quote = '"';
	return must(json_loads(copy, 0, NULL));
}

static size_t size_at(const json_t *object, const char *key)
{
	return json_array_size(json_object_get(object, key));
}

static void allocations_are_bounded_and_a_full_node_fits(void **state)
{
	scoped(json) json_t *status = load("{'allocations': []}");
	scoped(json) json_t *entry = load(
		"{'pod': 'research-language-models/llama-405b-pretrain-worker-1023', 'podUID': "
		"'6f1d0c0e-0000-4000-8000-000000000000', 'container': 'pytorch', 'resource': "
		"'nvidia.com/sriovlegacy', 'function': '0000:1a:0f.7', 'rail': '8', 'interface': "
		"'net1r8', 'addresses': ['10.208.117.254/16', 'fd00:8:0:75::fe/64']}");

	(void)state;
	while (size_at(status, "allocations") < 1016)
		json_array_append(json_object_get(status, "allocations"), entry);

	scoped(json) json_t *whole = status_bounded(status);

	assert_ptr_equal(whole, status);
	while (size_at(status, "allocations") < 5000)
		json_array_append(json_object_get(status, "allocations"), entry);

	scoped(json) json_t *cut = status_bounded(status);

	assert_in_range(json_dumpb(cut, NULL, 0, JSON_COMPACT), STATUS_MAX_ALLOCATION_BYTES - 400,
			STATUS_MAX_ALLOCATION_BYTES + 100);
	assert_int_equal(size_at(cut, "allocations") + json_int_at(cut, "allocationsOmitted", 0),
			 5000);
	assert_int_equal(size_at(status, "allocations"), 5000);
}

static void findings_are_bounded_and_the_worst_comes_first(void **state)
{
	scoped(findings) struct findings findings = { 0 };

	(void)state;
	findings_add(&findings, FINDING_OK, "modules", "node", "fine");
	for (int i = 0; i < 1016; i++)
		findings_add(&findings, FINDING_WARN, "uverbs", "a VF", "has none");
	findings_add(&findings, FINDING_FAIL, "port", "rail 1", "%9000s", "down");

	scoped(json) json_t *verdicts = verdicts_of(&findings);
	const json_t *first = json_array_get(json_object_get(verdicts, "findings"), 0);

	assert_string_equal(json_text_at(verdicts, "worstFinding"), "fail: port");
	assert_int_equal(strlen(json_text_at(first, "message")), BRIEF_MAX_BYTES);
	assert_int_equal(size_at(verdicts, "findings"), VERDICTS_MAX_FINDINGS);
	assert_int_equal(json_int_at(verdicts, "findingsOmitted", 0), 1017 - VERDICTS_MAX_FINDINGS);
	assert_null(json_object_get(verdicts, "gpudirect"));
}

static void gpudirect_is_true_only_if_each_of_its_checks_passes(void **state)
{
	static const char *const expected[] = { "true", "unknown", "unknown", "false" };

	(void)state;
	for (enum finding_status acs = FINDING_OK; acs <= FINDING_FAIL; acs++) {
		scoped(findings) struct findings findings = { 0 };

		findings_add(&findings, acs, "acs", "rail 1", "so");
		findings_add(&findings, FINDING_OK, "gpudirect-rdma", "GPU driver", "so");
		findings_add(&findings, FINDING_WARN, "gpudirect-storage", "GPU driver", "so");

		scoped(json) json_t *verdicts = verdicts_of(&findings);

		assert_string_equal(json_text_at(verdicts, "gpudirect"), expected[acs]);
	}
}

static const char *group_of(struct arena *arena, const char *text)
{
	scoped(json) json_t *rails = load(text);

	return leaves_group(rails, arena);
}

#define LEAF(id) "{'leaf': {'chassisID': '" id "'}}"
#define BOND(a, b) "{'leaf': {'chassisID': '" a "'}, 'bondLeaves': [{'chassisID': '" b "'}]}"

static void the_leaf_group_follows_each_rails_switches_alone(void **state)
{
	scoped(arena) struct arena arena = { 0 };
	const char *group = group_of(&arena, "[" LEAF("a /") "," LEAF("b") "]");

	(void)state;
	assert_int_equal(strspn(group, "g0123456789abcdef"), 17);
	assert_int_equal(strlen(group), 17);
	assert_string_equal(group,
			    group_of(&arena, "[" LEAF("a /") ", {'name': 'x', 'leaf': "
							     "{'chassisID': 'b', 'port': '9'}}]"));
	assert_string_not_equal(group, group_of(&arena, "[" LEAF("b") "," LEAF("a /") "]"));
	assert_string_not_equal(group, group_of(&arena, "[" BOND("a /", "b") "]"));
	assert_string_equal(group_of(&arena, "[" BOND("a", "b") "]"),
			    group_of(&arena, "[" BOND("b", "a") "]"));
	assert_null(group_of(&arena, "[" LEAF("a") ", {}]"));
	assert_null(group_of(&arena, "[{'leaf': {'chassisID': 'a'}, 'bondLeaves': [{}]}]"));
	assert_null(group_of(&arena, "[]"));
}

static void the_condition_keeps_its_transition_time_while_only_its_message_changes(void **state)
{
	scoped(json) json_t *node =
		load("{'metadata': {'labels': {'rdma.internal/rails': '1', "
		     "'rdma.internal/rails-healthy': "
		     "'0', 'rdma.internal/ready': 'false', 'zone': 'a'}}, 'status': {'conditions': "
		     "[{'type': 'RdmaReady', 'status': 'False', 'reason': 'RailDown', 'message': "
		     "'a'}]}}");
	scoped(json) json_t *status = load("{'rails': [{}], 'reason': 'RailDown', 'message': 'a'}");

	(void)state;
	assert_null(node_patch(node, status));
	json_put_text(status, "message", "b");
	for (int ready = 0; ready < 2; ready++) {
		json_put_flag(status, "ready", ready);

		scoped(json) json_t *patch = node_patch(node, status);
		const json_t *conditions =
			json_object_get(json_object_get(patch, "status"), "conditions");

		assert_string_equal(json_text_at(json_array_get(conditions, 0), "message"), "b");
		assert_int_equal(
			!!json_text_at(json_array_get(conditions, 0), "lastTransitionTime"), ready);
	}
}

static const char *news_of(struct arena *arena, const json_t *before, const json_t *now)
{
	const struct news_list list = news_between(before, now, arena);
	const char *told = "";

	for_each(news, list.items, list.count)
		told = arena_printf(arena, "%s%s %s: %s\n", told, str_or(news->pod_uid, "node"),
				    news->reason, news->message);
	return told;
}

static void assert_news(const char *before_text, const char *now_text, const char *expected)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(json) json_t *before = load(before_text);
	scoped(json) json_t *now = load(now_text);

	assert_string_equal(news_of(&arena, before, now), expected);
	assert_string_equal(news_of(&arena, now, now), "");
}

#define UP(name) "{'name': '" name "', 'healthy': true}"
#define DOWN(name, why) "{'name': '" name "', 'message': '" name " " why "'}"
#define USE(uid, rail) "{'pod': 'n/p', 'podUID': '" uid "', 'function': 'f', 'rail': '" rail "'}"
#define STATUS(rails, uses) "{'rails': [" rails "], 'allocations': [" uses "]}"

static void news_of_rails_goes_to_the_pods_on_them(void **state)
{
	(void)state;
	assert_news("{}", STATUS(UP("1"), USE("a", "1")), "");
	assert_news(STATUS(UP("1") "," UP("2") "," UP("3"), ""),
		    STATUS(DOWN("1", "down") "," DOWN("2", "down") "," UP("3"),
			   USE("a", "1") "," USE("a", "1") "," USE("a", "2") "," USE("b", "3")),
		    "node RailDown: 1 down; 2 down\na RailDown: 1 down; 2 down\n");
	assert_news(STATUS(DOWN("1", "down"), USE("a", "1")),
		    STATUS(DOWN("1", "recovering"), USE("a", "1") "," USE("b", "1")),
		    "b RailDown: 1 recovering\n");
	assert_news(STATUS(DOWN("1", "down"), USE("a", "1") "," USE("gone", "1")),
		    STATUS(UP("1"), USE("a", "1") "," USE("new", "1")),
		    "node RailUp: rail 1 is healthy again\na RailUp: rail 1 is healthy again\n");
	assert_news(STATUS(DOWN("1", "down"), ""), STATUS(, ), "");
}

#define VFS(keys) STATUS("{'name': '1', 'healthy': true, 'vfsWanted': 6, " keys "}", "")

static void news_of_a_resize_is_its_wait_and_its_end(void **state)
{
	(void)state;
	assert_news(STATUS(UP("1"), ""), VFS("'vfs': 4, 'vfsReason': 'held'"),
		    "node NumVfsPending: rail 1 is to have 6 VFs: held\n");
	assert_news(VFS("'vfs': 4, 'vfsReason': 'held'"), VFS("'vfs': 0"), "");
	assert_news(VFS("'vfs': 0"), VFS("'vfs': 6"), "node NumVfsApplied: rail 1 has 6 VFs\n");
	assert_news("{}", VFS("'vfs': 6"), "");
}

static json_t *problems_at(struct problem_inputs inputs, int64_t now_ms)
{
	json_t *status = must(json_object());

	inputs.now_ms = now_ms;
	problems_describe(&inputs, status);
	return status;
}

static void an_undo_is_stuck_once_it_has_lasted_and_stays_so_over_a_restart(void **state)
{
	scoped(arena) struct arena arena = { 0 };
	struct attachment_summary attachments[] = {
		{ .container_id = "c1", .pod_namespace = "n", .pod_name = "p", .pod_uid = "a" },
		{ .container_id = "c2", .finished = true },
	};
	const struct attachment_summaries journal = { .items = attachments, .count = 2 };
	struct unfinished unfinished = { 0 };
	struct problem_inputs inputs = { .skipped_pools = &(struct strings){ 0 },
					 .sweep = SWEEP_FAILS,
					 .journal = &journal,
					 .unfinished = &unfinished,
					 .lost_number = -1 };

	(void)state;
	unfinished_update(&unfinished, &journal, 0);
	unfinished_update(&unfinished, &journal, STUCK_AFTER_MS - 1);
	assert_true(unfinished_is_changing(&unfinished, STUCK_AFTER_MS));
	assert_false(unfinished_is_changing(&unfinished, INT64_C(2) * STUCK_AFTER_MS));

	scoped(json) json_t *early = problems_at(inputs, STUCK_AFTER_MS - 1);
	scoped(json) json_t *late = problems_at(inputs, STUCK_AFTER_MS);

	assert_int_equal(size_at(early, "problems"), 1);
	assert_int_equal(size_at(late, "problems"), 2);
	assert_non_null(strstr(news_of(&arena, early, late),
			       "\na UndoStuck: the devices or addresses of sandbox c1 of n/p"));
	inputs.previous = late;
	inputs.sweep = SWEEP_NOT_RUN;

	scoped(json) json_t *restarted = problems_at(inputs, 0);

	assert_true(json_equal(restarted, late));
	inputs.lost_number = 0;

	scoped(json) json_t *renumbered = problems_at(inputs, 0);

	assert_non_null(str_after(news_of(&arena, late, renumbered), "node NodeNumberLost: "));
	json_decref(unfinished.since_ms);
}

static const struct news down = { "n/p", "a", "RailDown", "rail 1 is down", true };

static void expect_request(struct event_log *log, int64_t now_ms, enum api_verb verb, int count,
			   int code)
{
	struct api_request request;

	assert_true(event_log_next(log, now_ms, &request));
	assert_int_equal(request.verb, verb);
	assert_int_equal(json_int_at(request.body, "count", 0), count);
	assert_false(event_log_next(log, now_ms, &request));
	assert_int_equal(event_log_finish(log, code, now_ms), code != -EACCES);
}

static void repeats_are_folded_and_sent_ever_more_seldom(void **state)
{
	scoped(event_log) struct event_log log = { .node = "node1" };
	struct api_request request;

	(void)state;
	event_log_add(&log, &down, 0);
	expect_request(&log, 0, API_CREATE, 1, 0);
	event_log_add(&log, &down, 1000);
	event_log_add(&log, &down, 2000);
	assert_false(event_log_next(&log, 4999, &request));
	expect_request(&log, 5000, API_MERGE_PATCH, 3, 0);
	event_log_add(&log, &down, 6000);
	assert_false(event_log_next(&log, 14999, &request));
	expect_request(&log, 15000, API_MERGE_PATCH, 4, 0);
	assert_false(event_log_next(&log, 9000000, &request));
}

static void an_event_outlasts_an_outage_a_lost_answer_and_its_expiry(void **state)
{
	scoped(event_log) struct event_log log = { .node = "node1" };
	struct api_request request;

	(void)state;
	event_log_add(&log, &down, 0);
	expect_request(&log, 0, API_CREATE, 1, -EAGAIN);
	event_log_add(&log, &down, 0);
	expect_request(&log, 0, API_CREATE, 2, -EEXIST);
	expect_request(&log, 0, API_MERGE_PATCH, 2, -ENOENT);
	expect_request(&log, 0, API_CREATE, 2, -EACCES);
	assert_false(event_log_next(&log, 9000000, &request));
}

static void an_event_that_keeps_failing_lets_the_others_pass(void **state)
{
	scoped(event_log) struct event_log log = { .node = "node1" };
	const struct news other = { "m/p", "b", "RailDown", "rail 1 is down", true };

	(void)state;
	event_log_add(&log, &down, 0);
	event_log_add(&log, &other, 0);
	event_log_add(&log, &other, 0);
	expect_request(&log, 0, API_CREATE, 1, -EAGAIN);
	expect_request(&log, 0, API_CREATE, 2, 0);
	expect_request(&log, 0, API_CREATE, 1, 0);
}

static void events_are_bounded_in_number_and_pace(void **state)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(event_log) struct event_log log = { .node = "node1" };
	struct api_request request;
	struct news news = down;
	int sent = 0;

	(void)state;
	for (int i = 0; i < 2 * EVENT_LOG_MAX; i++) {
		news.pod_uid = arena_printf(&arena, "%d", i);
		event_log_add(&log, &news, 0);
	}
	assert_int_equal(log.count, EVENT_LOG_MAX);
	for (; event_log_next(&log, 0, &request); sent++)
		event_log_finish(&log, 0, 0);
	assert_int_equal(sent, EVENT_BURST);
	for (sent = 0; event_log_next(&log, 10000, &request); sent++)
		event_log_finish(&log, 0, 10000);
	assert_int_equal(sent, 10000 / EVENT_INTERVAL_MS);
}

static void no_name_changes_the_path_or_makes_the_events_too_long(void **state)
{
	scoped(event_log) struct event_log log = { .node = "node1" };
	static const char *const odd[] = { "../p", "n/p/x", "n?x=/p", "n", "/p" };
	char longest[2 + 253 + 1] = "n/";
	struct api_request request;
	struct news news = down;

	(void)state;
	for_each(pod, odd, ARRAY_SIZE(odd)) {
		news.pod = *pod;
		event_log_add(&log, &news, 0);
	}
	assert_int_equal(log.count, 0);
	memset(longest + 2, 'p', 253);
	longest[2 + 199] = '-';
	news.pod = longest;
	event_log_add(&log, &news, 0);
	assert_true(event_log_next(&log, 0, &request));

	const char *name = json_text_at(json_object_get(request.body, "metadata"), "name");

	assert_true(strlen(name) <= 253 && !strchr(name, '-'));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(allocations_are_bounded_and_a_full_node_fits),
		cmocka_unit_test(findings_are_bounded_and_the_worst_comes_first),
		cmocka_unit_test(gpudirect_is_true_only_if_each_of_its_checks_passes),
		cmocka_unit_test(the_leaf_group_follows_each_rails_switches_alone),
		cmocka_unit_test(
			the_condition_keeps_its_transition_time_while_only_its_message_changes),
		cmocka_unit_test(news_of_rails_goes_to_the_pods_on_them),
		cmocka_unit_test(news_of_a_resize_is_its_wait_and_its_end),
		cmocka_unit_test(an_undo_is_stuck_once_it_has_lasted_and_stays_so_over_a_restart),
		cmocka_unit_test(repeats_are_folded_and_sent_ever_more_seldom),
		cmocka_unit_test(an_event_outlasts_an_outage_a_lost_answer_and_its_expiry),
		cmocka_unit_test(an_event_that_keeps_failing_lets_the_others_pass),
		cmocka_unit_test(events_are_bounded_in_number_and_pace),
		cmocka_unit_test(no_name_changes_the_path_or_makes_the_events_too_long),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
