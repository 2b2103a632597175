/* LLDP: reading frames, and which sender is believed for how long. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "pkg/daemon/host/lldp/neighbor.h"

#define HEADER "\x01\x80\xc2\x00\x00\x0e\x0c\x42\xa1\x00\x00\x01\x88\xcc"
#define CHASSIS "\x02\x07\x04\x0c\x42\xa1\xff\x00\x01"
#define PORT "\x04\x05\x05swp1"
#define TTL "\x06\x02\x00\x78"

#define parse(literal, out) lldp_frame_parse((const uint8_t *)(literal), sizeof(literal) - 1, out)

static void a_frame_gives_its_switch_and_port(void **state)
{
	struct lldp_frame frame;

	(void)state;
	assert_true(parse(HEADER CHASSIS PORT TTL "\xfe\x04\x00\x80\xc2\x01\x0a\x05leaf\0"
						  "\x0e\x04\x00\x14\x00\x10\0\0\xff\xff",
			  &frame));
	assert_string_equal(frame.chassis, "0c:42:a1:ff:00:01");
	assert_string_equal(frame.port, "swp1");
	assert_string_equal(frame.name, "leaf");
	assert_int_equal(frame.ttl_s, 120);

	assert_true(parse(HEADER "\x02\x06\x05\x01\xc0\x00\x02\x01\x04\x07\x03MAC123" TTL, &frame));
	assert_string_equal(frame.chassis, "192.0.2.1");
	assert_string_equal(frame.port, "4d:41:43:31:32:33");
	assert_string_equal(frame.name, "");
}

static void what_is_not_text_cannot_pass_for_it(void **state)
{
	struct lldp_frame frame;

	(void)state;
	assert_true(
		parse(HEADER "\x02\x03\x07x\n\x04\x02\x07\0" TTL "\x0a\x05x\0\x1b\xffy", &frame));
	assert_string_equal(frame.chassis, "78:0a");
	assert_string_equal(frame.port, "00");
	assert_string_equal(frame.name, "x???y");
}

static void malformed_and_foreign_frames_are_refused(void **state)
{
	static const char whole[] = HEADER CHASSIS PORT TTL;
	struct lldp_frame frame;

	(void)state;
	for (size_t len = 0; len < sizeof(whole) - 1; len++)
		assert_false(lldp_frame_parse((const uint8_t *)whole, len, &frame));
	assert_false(parse(HEADER PORT CHASSIS TTL, &frame));
	assert_false(parse(HEADER "\x02\x01\x07" PORT TTL, &frame));
	assert_false(parse(HEADER CHASSIS PORT TTL CHASSIS, &frame));
	assert_false(parse(HEADER CHASSIS PORT TTL "\x0a\x09leaf", &frame));
	assert_false(parse(HEADER CHASSIS PORT TTL "\x0e\x04\x00\x94\x00\x80", &frame));
	assert_false(
		parse("\x01\x80\xc2\x00\x00\x00\x0c\x42\xa1\x00\x00\x01\x88\xcc" CHASSIS PORT TTL,
		      &frame));
}

static const struct lldp_frame leaf = { { 0x0c, 1 }, "a", "swp1", "leaf", 600 };
static const struct lldp_frame other_leaf = { { 0x0c, 2 }, "b", "swp1", "other", 600 };
static const struct lldp_frame pod = { { 0x02, 3 }, "c", "eth0", "pod", UINT16_MAX };

static void time_runs_only_while_there_is_a_link(void **state)
{
	struct neighbor neighbor = { 0 };

	(void)state;
	assert_true(neighbor_hear(&neighbor, &leaf, 0));
	assert_false(neighbor_hear(&neighbor, &leaf, 30000));
	assert_false(neighbor_age(&neighbor, true, 629999));
	assert_false(neighbor_age(&neighbor, false, 9000000));
	assert_false(neighbor_age(&neighbor, true, 9599999));
	assert_true(neighbor_age(&neighbor, true, 9600000));
	assert_false(neighbor.known);
}

static void a_farewell_is_final_unless_the_link_goes_down(void **state)
{
	struct lldp_frame farewell = leaf;
	struct neighbor stays_up = { 0 }, goes_down = { 0 };

	(void)state;
	farewell.ttl_s = 0;
	assert_false(neighbor_hear(&stays_up, &farewell, 0));
	neighbor_hear(&stays_up, &leaf, 0);
	neighbor_hear(&stays_up, &farewell, 1000);
	goes_down = stays_up;
	assert_true(neighbor_age(&stays_up, true, 6000));
	neighbor_age(&goes_down, false, 2000);
	assert_false(neighbor_age(&goes_down, true, 6000));
}

static void a_second_sender_takes_over_only_for_a_reason(void **state)
{
	struct neighbor neighbor = { 0 };

	(void)state;
	assert_true(neighbor_hear(&neighbor, &pod, 0));
	assert_true(neighbor_hear(&neighbor, &leaf, 1000));
	assert_false(neighbor_hear(&neighbor, &pod, 2000));
	assert_false(neighbor_hear(&neighbor, &other_leaf, 121000));
	assert_true(neighbor_hear(&neighbor, &other_leaf, 121001));

	neighbor_age(&neighbor, false, 122000);
	assert_true(neighbor_hear(&neighbor, &leaf, 123000));
	neighbor_recall(&neighbor, &other_leaf, 124000);
	assert_string_equal(neighbor.frame.name, "leaf");
}

static void a_recalled_switch_lasts_its_time_and_yields_to_any(void **state)
{
	struct neighbor neighbor = { 0 };

	(void)state;
	neighbor_recall(&neighbor, &leaf, 1000);
	assert_true(neighbor_accepts(&neighbor, &other_leaf, 1000));
	assert_false(neighbor_age(&neighbor, true, 600999));
	assert_true(neighbor_age(&neighbor, true, 601000));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_frame_gives_its_switch_and_port),
		cmocka_unit_test(what_is_not_text_cannot_pass_for_it),
		cmocka_unit_test(malformed_and_foreign_frames_are_refused),
		cmocka_unit_test(time_runs_only_while_there_is_a_link),
		cmocka_unit_test(a_farewell_is_final_unless_the_link_goes_down),
		cmocka_unit_test(a_second_sender_takes_over_only_for_a_reason),
		cmocka_unit_test(a_recalled_switch_lasts_its_time_and_yields_to_any),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
