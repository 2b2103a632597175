#include "pkg/tools/install/clean_nodes.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "pkg/daemon/cluster/api/list.h"
#include "pkg/daemon/cluster/node_patch.h"

enum { PAGE_SIZE = 16, MAX_OUTAGES = 8, EXIT_USAGE = 2 };

#define NODES "/api/v1/nodes"

static const char usage[] =
	"Usage: rdma-device-plugin clean-nodes\n"
	"Removes the labels under " API_DOMAIN "/ and the condition " NODE_CONDITION
	" from every Node.\n"
	"It runs in a pod, whose service account may list nodes and patch nodes/status.\n";

struct cleaning {
	struct loop loop;
	struct api *api;
	json_t *patches; /* what is left to do, by the Node's name */
	size_t cleaned;
	int outages; /* in a row */
	struct error err;
};

static void note_node(void *context, json_t *node)
{
	struct cleaning *cleaning = context;
	scoped(json) json_t *labels = must(json_object());
	const char *key = NULL, *name = api_metadata(node, "name");
	json_t *value = NULL;
	bool has_condition = false;
	size_t i = 0;

	json_object_foreach(json_object_get(json_object_get(node, "metadata"), "labels"), key,
			    value) {
		if (str_after(key, API_DOMAIN "/"))
			json_object_set_new(labels, key, json_null());
	}
	json_array_foreach(json_object_get(json_object_get(node, "status"), "conditions"), i, value)
		has_condition |= str_eq(json_text_at(value, "type"), NODE_CONDITION);
	if (!name || (!has_condition && !json_object_size(labels)))
		return;

	json_t *patch = must(json_pack("{s:{s:O}}", "metadata", "labels", labels));

	if (has_condition)
		json_object_set_new(patch, "status",
				    json_pack("{s:[{s:s, s:s}]}", "conditions", "type",
					      NODE_CONDITION, "$patch", "delete"));
	json_object_set_new(cleaning->patches, name, patch);
}

/* True if the request is to be sent again. Any other failure ends the loop. */
static bool should_repeat(struct cleaning *cleaning, const struct error *err)
{
	if ((err->code == -EAGAIN || err->code == -ESTALE) && ++cleaning->outages < MAX_OUTAGES)
		return true;
	cleaning->err = *err;
	event_base_loopbreak(cleaning->loop.base);
	return false;
}

static api_done on_patched;

static void patch_next(struct cleaning *cleaning)
{
	void *first = json_object_iter(cleaning->patches);

	if (!first) {
		event_base_loopbreak(cleaning->loop.base);
		return;
	}

	/* The labels can go with the status, in one request. */
	scoped(mem) char *path = xprintf(NODES "/%s/status", json_object_iter_key(first));
	const struct api_request request = { API_STRATEGIC_PATCH, path,
					     json_object_iter_value(first), .metadata_only = true };

	api_send(cleaning->api, &request, on_patched, cleaning);
}

static void on_patched(void *context, const struct api_reply *reply)
{
	struct cleaning *cleaning = context;
	const char *name = json_object_iter_key(json_object_iter(cleaning->patches));

	if (reply->err.code == -EAGAIN) {
		if (should_repeat(cleaning, &reply->err))
			patch_next(cleaning);
		return;
	}
	/* A Node that is refused fails the run, but only after the others are clean. */
	if (!reply->err.code || reply->err.code == -ENOENT)
		cleaning->cleaned++;
	else if (!cleaning->err.code)
		error_set(&cleaning->err, reply->err.code, "the Node %s: %s", name,
			  reply->err.text);
	json_object_del(cleaning->patches, name);
	cleaning->outages = 0;
	patch_next(cleaning);
}

static api_done on_listed;

static void list_nodes(struct cleaning *cleaning)
{
	api_list(cleaning->api,
		 &(struct api_list){ NODES, PAGE_SIZE, false, note_node, on_listed, cleaning });
}

static void on_listed(void *context, const struct api_reply *reply)
{
	if (!reply->err.code)
		patch_next(context);
	else if (should_repeat(context, &reply->err))
		list_nodes(context);
}

static int clean(struct cleaning *cleaning)
{
	struct api_server server;

	if (api_server_find(&server, &cleaning->err) < 0 ||
	    loop_init(&cleaning->loop, &cleaning->err) < 0)
		return cleaning->err.code;
	signal(SIGPIPE, SIG_IGN);
	cleaning->api = api_open(&cleaning->loop, &server);
	cleaning->patches = must(json_object());
	list_nodes(cleaning);
	event_base_dispatch(cleaning->loop.base);
	return cleaning->err.code;
}

int clean_nodes_main(int argc, char **argv)
{
	/* Static, as the client lasts as long as the process. */
	static struct cleaning cleaning;

	if (argc > 1) {
		bool is_help = str_eq(argv[1], "--help") || str_eq(argv[1], "-h");

		fputs(usage, is_help ? stdout : stderr);
		return is_help ? EXIT_SUCCESS : EXIT_USAGE;
	}
	if (clean(&cleaning) < 0) {
		fprintf(stderr, "rdma-device-plugin: cannot clean the Nodes: %s\n",
			cleaning.err.text);
		return EXIT_FAILURE;
	}
	printf("Nodes cleaned: %zu\n", cleaning.cleaned);
	return EXIT_SUCCESS;
}
