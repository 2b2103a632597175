/* The static programs' address lookups, against glibc's for numbers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <netinet/in.h>

#include "pkg/base/static_libc.h"

static void assert_as_glibc(const char *host, const char *port, int family, int flags)
{
	struct addrinfo hints = { .ai_family = family,
				  .ai_socktype = SOCK_STREAM,
				  .ai_protocol = IPPROTO_TCP,
				  .ai_flags = flags | AI_NUMERICHOST };
	struct addrinfo *ours = NULL, *theirs = NULL;
	char our_text[2][INET6_ADDRSTRLEN], their_text[2][INET6_ADDRSTRLEN];

	assert_int_equal(getaddrinfo(host, port, &hints, &theirs), 0);
	assert_int_equal(static_getaddrinfo(host, port, &hints, &ours), 0);
	assert_int_equal(ours->ai_family, theirs->ai_family);
	assert_int_equal(ours->ai_socktype, theirs->ai_socktype);
	assert_int_equal(ours->ai_protocol, theirs->ai_protocol);
	assert_int_equal(ours->ai_addrlen, theirs->ai_addrlen);
	assert_memory_equal(ours->ai_addr, theirs->ai_addr, theirs->ai_addrlen);
	assert_null(ours->ai_next);

	assert_int_equal(getnameinfo(theirs->ai_addr, theirs->ai_addrlen, their_text[0],
				     INET6_ADDRSTRLEN, their_text[1], INET6_ADDRSTRLEN,
				     NI_NUMERICHOST | NI_NUMERICSERV),
			 0);
	assert_int_equal(static_getnameinfo(ours->ai_addr, ours->ai_addrlen, our_text[0],
					    INET6_ADDRSTRLEN, our_text[1], INET6_ADDRSTRLEN, 0),
			 0);
	assert_string_equal(our_text[0], their_text[0]);
	assert_string_equal(our_text[1], their_text[1]);
	static_freeaddrinfo(ours);
	freeaddrinfo(theirs);
}

static void numbers_give_what_glibc_gives(void **state)
{
	(void)state;
	assert_as_glibc("192.0.2.1", "443", AF_UNSPEC, 0);
	assert_as_glibc("192.0.2.1", NULL, AF_INET, 0);
	assert_as_glibc("2001:db8::1", "65535", AF_UNSPEC, 0);
	assert_as_glibc("::ffff:192.0.2.1", "1", AF_INET6, 0);
	assert_as_glibc(NULL, "80", AF_INET, 0);
	assert_as_glibc(NULL, "80", AF_INET6, 0);
	assert_as_glibc(NULL, "80", AF_INET, AI_PASSIVE);
	assert_as_glibc(NULL, "80", AF_INET6, AI_PASSIVE);
}

static int look_up(const char *host, const char *port, int family)
{
	struct addrinfo *found = NULL;

	return static_getaddrinfo(host, port, &(struct addrinfo){ .ai_family = family }, &found);
}

static void names_and_other_families_are_not_found(void **state)
{
	(void)state;
	assert_int_equal(look_up("localhost", "443", AF_UNSPEC), EAI_NONAME);
	assert_int_equal(look_up("192.0.2.1", "https", AF_UNSPEC), EAI_NONAME);
	assert_int_equal(look_up("192.0.2.1", "65536", AF_UNSPEC), EAI_NONAME);
	assert_int_equal(look_up("192.0.2.1", "443", AF_INET6), EAI_NONAME);
	assert_int_equal(look_up("::1", "443", AF_INET), EAI_NONAME);
	assert_int_equal(look_up(NULL, NULL, AF_UNSPEC), EAI_NONAME);
	assert_int_equal(look_up("192.0.2.1", "443", AF_UNIX), EAI_FAMILY);
}

static void an_address_is_not_cut_to_fit_or_given_a_name(void **state)
{
	struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons(443) };
	const struct sockaddr *address = (const void *)&v4;
	char text[8];

	(void)state;
	assert_int_equal(static_getnameinfo(address, sizeof(v4), text, 8, NULL, 0, 0), 0);
	assert_int_equal(static_getnameinfo(address, sizeof(v4), text, 7, NULL, 0, 0),
			 EAI_OVERFLOW);
	assert_int_equal(static_getnameinfo(address, sizeof(v4), NULL, 0, text, 3, 0),
			 EAI_OVERFLOW);
	assert_int_equal(static_getnameinfo(address, 4, text, 8, NULL, 0, 0), EAI_FAMILY);
	assert_int_equal(static_getnameinfo(address, sizeof(v4), text, 8, NULL, 0, NI_NAMEREQD),
			 EAI_NONAME);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_give_what_glibc_gives),
		cmocka_unit_test(names_and_other_families_are_not_found),
		cmocka_unit_test(an_address_is_not_cut_to_fit_or_given_a_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
