/* Answers that their clients do not read. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "pkg/base/mem.h"
#include "pkg/daemon/loop/responder.h"

enum { ANSWER_BYTES = 7 * 1024 * 1024, CLIENTS = 16, KEPT = 3 };

static void answer_at_length(void *answered, struct request *request, const char *bytes, size_t len)
{
	scoped(mem) char *answer = xcalloc(ANSWER_BYTES + 1, 1);

	(void)bytes;
	(void)len;
	memset(answer, 'x', ANSWER_BYTES);
	request_answer(request, "", answer);
	++*(int *)answered;
}

static void the_oldest_unread_answers_make_way_at_24_mib(void **state)
{
	static const struct protocol protocol = { "test", CLIENTS, .handle = answer_at_length };
	static struct responder responder;
	static struct loop loop;
	static int answered;
	struct pollfd clients[CLIENTS];
	struct error err;

	(void)state;
	assert_int_equal(loop_init(&loop, &err), 0);
	responder_init(&responder, &loop, &protocol, &answered);
	for (int i = 0; i < CLIENTS; i++) {
		int pair[2];

		assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
		clients[i] = (struct pollfd){ .fd = pair[0] };
		assert_int_equal(write(pair[0], "?", 1), 1);
		responder.service.accepted(responder.service.context, pair[1]);
		while (answered == i)
			event_base_loop(loop.base, EVLOOP_ONCE);
	}
	event_base_loop(loop.base, EVLOOP_NONBLOCK);
	poll(clients, CLIENTS, 0);
	for (int i = 0; i < CLIENTS; i++)
		assert_int_equal(!!(clients[i].revents & POLLHUP), i < CLIENTS - KEPT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_oldest_unread_answers_make_way_at_24_mib),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
