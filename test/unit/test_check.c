#include <arpa/inet.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "pkg/check/gpus.h"
#include "pkg/check/memlock.h"
#include "pkg/check/pairing.h"
#include "pkg/check/pattern.h"
#include "pkg/check/storage.h"
#include "pkg/check/verbs/gid.h"

static void assert_contains(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" is not in \"%s\"", part, text);
}

static struct in6_addr address_of(const char *text)
{
	struct in6_addr address;

	assert_int_equal(inet_pton(AF_INET6, text, &address), 1);
	return address;
}

/* One offer for each character. '-' has no rail name. Rail n is in 10.n.0.0/24. */
static struct hello hello_of(const char *rails)
{
	struct hello hello = { .limits = { 4096, 10, 100 } };

	for (; *rails; rails++) {
		struct offer *offer = &hello.offers[hello.offer_count];

		*offer = (struct offer){
			.roce = true, .prefix_len = 120, .mtu = 4096, .rate_mbps = 400000
		};
		offer->rail[0] = (char)(*rails == '-' ? 0 : *rails);
		offer->address = address_of("::ffff:10.0.0.1");
		offer->address.s6_addr[13] = (uint8_t)(*rails - '0');
		snprintf(offer->device, sizeof(offer->device), "dev%zu", hello.offer_count++);
	}
	hello.tries_across = true;
	return hello;
}

static void assert_pairs(const char *leaders, const char *followers, const char *expected)
{
	struct hello leader = hello_of(leaders), follower = hello_of(followers);
	scoped(text) struct text seen = { 0 };
	scoped(text) struct text mirrored = { 0 };
	struct pairing pairing;

	pairing_make(&leader, &follower, true, &pairing);
	for (size_t i = 0; i < pairing.count; i++)
		text_printf(&seen, "%zu%zu ", pairing.pairs[i].here, pairing.pairs[i].there);
	pairing_make(&follower, &leader, false, &pairing);
	for (size_t i = 0; i < pairing.count; i++)
		text_printf(&mirrored, "%zu%zu ", pairing.pairs[i].there, pairing.pairs[i].here);
	assert_string_equal(text_str(&seen), expected);
	assert_string_equal(text_str(&mirrored), expected);
}

static void both_pods_reach_the_same_pairs(void **state)
{
	(void)state;
	assert_pairs("123", "321", "02 11 20 ");
	assert_pairs("112", "121", "00 12 21 ");
	assert_pairs("12", "23", "10 01 ");
	assert_pairs("112", "3", "00 ");
	assert_pairs("21", "---", "00 11 ");
	assert_pairs("1", "", "");
}

static void an_earlier_release_is_not_asked_to_try_other_rails(void **state)
{
	struct hello here = hello_of("12"), there = hello_of("23");
	struct pairing pairing;

	(void)state;
	there.tries_across = false;
	pairing_make(&here, &there, true, &pairing);
	assert_int_equal(pairing.count, 1);
}

static void assert_verdict(const struct hello *here, const struct hello *there,
			   enum finding_status status, const char *message)
{
	scoped(findings) struct findings findings = { 0 };
	struct pairing pairing;

	pairing_make(here, there, true, &pairing);
	pairing_judge(&pairing, &findings);
	assert_int_equal(findings.count, 1);
	assert_int_equal(findings.items[0].status, status);
	assert_contains(findings.items[0].message, message);
}

static void unlike_rails_are_reported(void **state)
{
	struct hello here = hello_of("12"), there = here;

	(void)state;
	there.offers[1].mtu = 1024;
	assert_verdict(&here, &there, FINDING_WARN, "MTU is 4096 here and 1024");
	there = here;
	there.offers[0].rate_mbps = 2500;
	assert_verdict(&here, &there, FINDING_WARN, "400 Gb/s here and 2.5 Gb/s");
	there = here;
	there.offers[0].roce = false;
	assert_verdict(&here, &there, FINDING_FAIL, "RoCE here and InfiniBand");
}

static void flat_and_routed_fabrics_are_not_crossed(void **state)
{
	struct hello here = hello_of("12"), there = here;

	(void)state;
	there.offers[0].address = address_of("::ffff:10.1.1.1");
	there.offers[1].address = address_of("::ffff:10.2.1.1");
	assert_verdict(&here, &there, FINDING_OK, "2 matching rails");
	for (int i = 0; i < 2; i++)
		here.offers[i].prefix_len = there.offers[i].prefix_len = 96 + 14;
	assert_verdict(&here, &there, FINDING_OK, "2 matching rails");
}

static void opposite_pci_order_is_a_warning(void **state)
{
	struct hello here = hello_of("12"), there = here;

	(void)state;
	str_copy(here.offers[0].pci_address, PCI_ADDRESS_SIZE, "0000:1a:00.2");
	str_copy(here.offers[1].pci_address, PCI_ADDRESS_SIZE, "0000:3c:00.2");
	str_copy(there.offers[0].pci_address, PCI_ADDRESS_SIZE, "0000:5e:00.2");
	assert_verdict(&here, &there, FINDING_OK, "matching");
	str_copy(there.offers[1].pci_address, PCI_ADDRESS_SIZE, "0000:4d:00.2");
	assert_verdict(&here, &there, FINDING_WARN, "opposite PCI order");
}

static void the_largest_hello_fits_the_limit(void **state)
{
	struct hello hello = hello_of("1"), read;
	scoped(text) struct text line = { 0 };
	struct offer *offer = &hello.offers[0];
	struct error err;

	(void)state;
	memset(offer->problem, 1, sizeof(offer->problem) - 1); /* six bytes each in JSON */
	for (hello.offer_count = 1; hello.offer_count < PROTOCOL_MAX_RAILS; hello.offer_count++)
		hello.offers[hello.offer_count] = *offer;
	protocol_write_hello(&hello, &line);
	assert_int_equal(protocol_read_hello(line.bytes, line.len, &read, &err), 0);
	assert_int_equal(read.offer_count, PROTOCOL_MAX_RAILS);
	assert_int_equal(strspn(read.offers[63].problem, "?"), PROTOCOL_MAX_PROBLEM - 1);
}

static void hellos_past_a_limit_are_refused(void **state)
{
	static const struct {
		const char *key;
		json_int_t value;
	} cases[] = { { "size", 1023 },    { "size", (64 << 20) + 1 }, { "measureMs", 0 },
		      { "timeoutMs", 99 }, { "timeoutMs", 1LL << 32 }, { "rails", 1 } };
	struct hello hello = hello_of("1");
	scoped(text) struct text good = { 0 };
	struct error err;

	(void)state;
	protocol_write_hello(&hello, &good);
	for (size_t i = 0; i <= ARRAY_SIZE(cases); i++) {
		scoped(json) json_t *message = json_loads(good.bytes, 0, NULL);
		scoped(text) struct text line = { 0 };
		json_t *rails = json_object_get(message, "rails");

		if (i < ARRAY_SIZE(cases))
			json_put_int(message, cases[i].key, cases[i].value);
		while (i == ARRAY_SIZE(cases) && json_array_size(rails) <= PROTOCOL_MAX_RAILS)
			json_array_append(rails, json_array_get(rails, 0));
		json_render(message, 0, &line);
		assert_int_equal(protocol_read_hello(line.bytes, line.len, &hello, &err), -EPROTO);
		assert_contains(err.text, i < ARRAY_SIZE(cases) ? cases[i].key : "rails");
	}
}

static void a_step_keeps_its_endpoint_and_its_cause(void **state)
{
	struct step sent = {
		.has_endpoint = true,
		.endpoint = { address_of("2001:db8::1"), 65535, IBV_MTU_1024, QUEUE_MAX_NUMBER, 7, UINT32_MAX, 0x7fffffffffff0000 },
		.problem = "short packets pass",
		.code = -EMSGSIZE,
	}, read;
	scoped(text) struct text line = { 0 };
	struct error err;

	(void)state;
	protocol_write_step(&sent, &line);
	assert_int_equal(protocol_read_step(line.bytes, line.len, &read, &err), 0);
	assert_int_equal(read.code, -EMSGSIZE);
	assert_int_equal(read.endpoint.key, UINT32_MAX);
	assert_int_equal(read.endpoint.address, sent.endpoint.address);
	assert_true(IN6_ARE_ADDR_EQUAL(&read.endpoint.gid, &sent.endpoint.gid));

	drop_text(&line);
	sent.endpoint.number++;
	protocol_write_step(&sent, &line);
	assert_int_equal(protocol_read_step(line.bytes, line.len, &read, &err), -EPROTO);
}

static void a_gid_is_ours_by_address_type_and_interface(void **state)
{
	struct own_address items[] = { { "net1", address_of("::ffff:10.1.0.1"), 120, true },
				       { "net1", address_of("fe80::1"), 64, true } };
	const struct own_addresses own = { items, ARRAY_SIZE(items) };
	const struct gid_entry ours[] = { { items[0].address, "RoCE v2", "net1" },
					  { items[0].address, "RoCE v2", "" } };
	const struct gid_entry others[] = {
		{ items[0].address, "IB/RoCE v1", "net1" },
		{ items[0].address, "RoCE v2", "net2" },
		{ items[1].address, "RoCE v2", "net1" },
		{ address_of("::ffff:10.1.0.2"), "RoCE v2", "net1" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(ours); i++)
		assert_ptr_equal(gid_owner(&ours[i], &own), &items[0]);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		assert_null(gid_owner(&others[i], &own));
}

static void the_lock_limit_gets_the_fix_that_fits(void **state)
{
	const struct rlimit low = { 65536, 65536 };
	const struct {
		struct memlock memlock;
		const char *fix; /* its start, or NULL where the check passes */
		bool offers_capability;
	} cases[] = {
		{ { .limit = { RLIM_INFINITY, RLIM_INFINITY } }, .fix = NULL },
		{ { .limit = { 1 << 30, 1 << 30 } }, .fix = NULL },
		{ { .limit = low, .capable = true, .granted = true }, .fix = NULL },
		{ { .limit = { (1 << 30) - 1, RLIM_INFINITY } }, .fix = "run `ulimit" },
		{ { .limit = low, .root = true },
		  .fix = "give the pool",
		  .offers_capability = true },
		{ { .limit = low }, .fix = "give the pool" },
		{ { .limit = low, .root = true, .granted = true }, .fix = "give the pool" },
		{ { .limit = low, .root = true, .user_namespace = true }, .fix = "give the pool" },
		{ { .limit = low, .capable = true, .user_namespace = true },
		  .fix = "give the pool" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(findings) struct findings findings = { 0 };

		memlock_judge(&cases[i].memlock, 1024, &findings);
		assert_int_equal(findings.items[0].status,
				 cases[i].fix ? FINDING_FAIL : FINDING_OK);
		assert_true(!cases[i].fix || str_after(findings.items[0].fix, cases[i].fix));
		assert_int_equal(!!strstr(str_or(findings.items[0].fix, ""), "IPC_LOCK"),
				 cases[i].offers_capability);
	}
}

static void storage_is_direct_only_on_evidence(void **state)
{
	const struct {
		struct storage_evidence evidence;
		enum storage_path path;
	} cases[] = {
		{ { 100, { .counted_bytes = 200, .nvidia_fs_reads = 2 }, -1 }, STORAGE_DIRECT },
		{ { 100, { .counted_bytes = 200, .nvidia_fs_reads = 9, .posix_reads = 1 }, 0 },
		  STORAGE_BOUNCED },
		{ { 100, { .counted_bytes = 7, .nvidia_fs_reads = 2 }, -1 }, STORAGE_UNKNOWN },
		{ { 100, { .counted_bytes = 200 }, -1 }, STORAGE_UNKNOWN },
		{ { 100, { .has_nvidia_fs = true }, 100 }, STORAGE_BOUNCED },
		{ { 100, { .has_nvidia_fs = true }, 1 }, STORAGE_DIRECT },
		{ { 100, { .has_nvidia_fs = true }, -1 }, STORAGE_UNKNOWN },
		{ { 100, { .may_use_p2pdma = true }, 100 }, STORAGE_UNKNOWN },
		{ { 100, { 0 }, 0 }, STORAGE_UNKNOWN },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(text) struct text why = { 0 };

		assert_int_equal(storage_judge(&cases[i].evidence, &why), cases[i].path);
	}
}

static void devices_json_is_refused_by_key(void **state)
{
	static const char *const cases[][2] = {
		{ "7", "expected a list under \"devices\"" },
		{ "[{\"port\":1}]", "devices[0]: expected \"rdmaDevice\" or \"pciAddress\"" },
		{ "[{\"rdmaDevice\":\"a\",\"uverbs\":\"b\",\"port\":256}]", "\"port\" 256" },
		{ "[{\"rdmaDevice\":\"a\",\"uverbs\":\"b\",\"port\":1,\"trafficClass\":-1}]",
		  "\"trafficClass\" -1" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		scoped(mem) char *text = xprintf("{\"version\":1,\"devices\":%s}", cases[i][0]);
		scoped(json) json_t *document = json_loads(text, 0, NULL);
		scoped(arena) struct arena arena = { 0 };
		struct granted granted;
		struct error err;

		assert_int_equal(granted_parse(document, &arena, &granted, &err), -EINVAL);
		assert_contains(err.text, cases[i][1]);
	}
}

static void nearness_counts_whole_folders(void **state)
{
	(void)state;
	assert_int_equal(gpus_shared_depth("/a/b/17:00.0/x", "/a/b/17:01.0/y"), 3);
	assert_int_equal(gpus_shared_depth("/a/b/x", "/a/bc/y"), 2);
	assert_int_equal(gpus_shared_depth(NULL, "/a"), 0);
}

static void patterns_differ_and_fill_odd_lengths(void **state)
{
	char first[21], second[21];

	(void)state;
	pattern_fill(first, sizeof(first));
	pattern_fill(second, sizeof(second));
	assert_memory_not_equal(first, second, sizeof(first));
	memcpy(second, first, sizeof(first));
	assert_int_equal(pattern_mismatch(first, second, sizeof(first)), 21);
	second[20] ^= 1;
	assert_int_equal(pattern_mismatch(first, second, sizeof(first)), 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_pods_reach_the_same_pairs),
		cmocka_unit_test(an_earlier_release_is_not_asked_to_try_other_rails),
		cmocka_unit_test(unlike_rails_are_reported),
		cmocka_unit_test(flat_and_routed_fabrics_are_not_crossed),
		cmocka_unit_test(opposite_pci_order_is_a_warning),
		cmocka_unit_test(the_largest_hello_fits_the_limit),
		cmocka_unit_test(hellos_past_a_limit_are_refused),
		cmocka_unit_test(a_step_keeps_its_endpoint_and_its_cause),
		cmocka_unit_test(a_gid_is_ours_by_address_type_and_interface),
		cmocka_unit_test(the_lock_limit_gets_the_fix_that_fits),
		cmocka_unit_test(storage_is_direct_only_on_evidence),
		cmocka_unit_test(devices_json_is_refused_by_key),
		cmocka_unit_test(nearness_counts_whole_folders),
		cmocka_unit_test(patterns_differ_and_fill_odd_lengths),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
