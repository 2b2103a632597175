/*
 * Many nodes in one process. Each has a client of its own, and claims its number with the daemon's
 * code. Prints "<name> <number>" for each, and ends when all have one.
 *
 * usage: claimants PORT FOLDER...   Each folder is named after a node, and has token and ca.crt.
 */
#include <signal.h>
#include <stdio.h>

#include "pkg/daemon/cluster/node_number.h"

static struct loop loop;
static int waiting;

static void on_change(void *context)
{
	const struct node_identity *identity = context;

	printf("%s %d\n", identity->name, identity->number);
	if (--waiting == 0)
		event_base_loopbreak(loop.base);
}

static int start_node(const struct api_server *server, struct error *err)
{
	scoped(text) struct text token = { 0 };

	if (api_server_token(server, &token, err) < 0)
		return err->code;

	scoped(mem) char *uid = api_token_node_uid(text_str(&token));
	struct node_identity *identity = xcalloc(1, sizeof(*identity));

	identity->number = identity->last_number = NODE_NUMBER_NONE;
	str_copy(identity->name, sizeof(identity->name), path_base(server->account_dir));
	node_number_set_node(
		node_number_start(&loop, api_open(&loop, server), identity, on_change, identity),
		uid);
	waiting++;
	return 0;
}

int main(int argc, char **argv)
{
	struct error err = { 0 };
	long long port = 0;

	if (argc < 3 || !str_to_long(argv[1], 10, 1, 65535, &port))
		return 2;
	signal(SIGPIPE, SIG_IGN);
	log_set_level(LEVEL_WARNING);
	loop_init(&loop, &err);
	for (int i = 2; i < argc && !err.code; i++)
		start_node(&(struct api_server){ "127.0.0.1", (int)port, argv[i] }, &err);
	if (err.code) {
		fprintf(stderr, "claimants: %s\n", err.text);
		return 1;
	}
	event_base_dispatch(loop.base);
	return 0;
}
