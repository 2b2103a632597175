/* The limits on a config's size and on its warnings. */
#include "test/unit/config_text.h"

/* head, then count copies of "<before><n><after>" between commas, then tail. */
static char *repeat(const char *const parts[4], int count)
{
	struct text text = { 0 };

	text_printf(&text, "%s", parts[0]);
	for (int n = 0; n < count; n++)
		text_printf(&text, "%s%s%d%s", n ? "," : "", parts[1], n, parts[2]);
	text_printf(&text, "%s", parts[3]);
	return text.bytes;
}

static void limits_are_exact(void **state)
{
	static const struct {
		int limit;
		const char *parts[4];
	} cases[] = {
		{ CONFIG_MAX_POOLS,
		  { "{'pools':[", "{'mode':'sriov','resourceName':'r", "'}", "]}" } },
		{ CONFIG_MAX_POOLS,
		  { "{'resourceList':[", "{'selectors':{},'resourceName':'r", "'}", "]}" } },
		{ CONFIG_MAX_RAILS,
		  { "{'rails':[", "{'selectors':{'drivers':'d'},'name':", "}", "]}" } },
		{ CONFIG_MAX_PLANES,
		  { "{'rails':[{'name':1,'planes':[", "{'selectors':{'vendors':", "}}", "]}]}" } },
		{ CONFIG_MAX_DEVLINK_PARAMS,
		  { "{'rails':[{'name':1,'selectors':{'drivers':'d'},'devlinkParams':{", "'p",
		    "':1", "}}]}" } },
		{ CONFIG_MAX_RAIL_GPUS,
		  { "{'rails':[{'name':1,'selectors':{'drivers':'d'},'gpus':[", "'", ":00.0'",
		    "]}]}" } },
		{ CONFIG_MAX_SELECTORS,
		  { "{'rails':[{'name':1,'selectors':[", "{'vendors':", "}", "]}]}" } },
		{ CONFIG_MAX_LIST,
		  { "{'rails':[{'name':1,'selectors':{'vendors':[", "", "", "]}}]}" } },
		{ SELECTOR_MAX_RANGES,
		  { "{'resourceList':[{'resourceName':'r','selectors':{'pfNames':'p#", "", "",
		    "'}}]}" } },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(mem) char *most = repeat(cases[i].parts, cases[i].limit);
		scoped(mem) char *over = repeat(cases[i].parts, cases[i].limit + 1);
		scoped(mem) char *message = xprintf("the limit of %d", cases[i].limit);

		config_free(parse(most, NULL));
		assert_refused(over, message);
	}
}

static void warnings_are_bounded(void **state)
{
	static const char *const parts[] = {
		"{", "'k", "':1", ",'resourceList':[{'resourceName':'r','selectors':{}}]}"
	};
	scoped(mem) char *text = repeat(parts, 2 * CONFIG_MAX_WARNINGS);
	scoped(config) struct config *config = parse(text, NULL);

	(void)state;
	assert_int_equal(config->warnings.count, CONFIG_MAX_WARNINGS + 1);
	assert_says(config->warnings.items[CONFIG_MAX_WARNINGS], "further warnings are left out");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(limits_are_exact),
		cmocka_unit_test(warnings_are_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
