#include "pkg/tools/install/clean_nodes.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "pkg/daemon/cluster/api/list.h"
#include "pkg/daemon/cluster/node_patch.h"
#include "pkg/daemon/cluster/slice_plan.h"
#include "pkg/daemon/model/pools/dra_names.h"

enum { PAGE_SIZE = 16, SLICE_PAGE_SIZE = 250, MAX_OUTAGES = 8, EXIT_USAGE = 2 };

#define NODES "/api/v1/nodes"
#define OUR_SLICES RESOURCE_SLICES "?fieldSelector=spec.driver%3D" DRA_DRIVER

static const char usage[] =
	"Usage: rdma-device-plugin clean-nodes\n"
	"Removes the labels under " API_DOMAIN "/ and the condition " NODE_CONDITION
	" from every Node,\n"
	"and the ResourceSlices of " DRA_DRIVER ".\n"
	"It runs in a pod, whose service account may list nodes, patch nodes/status, and list and\n"
	"delete resourceslices.\n";

struct cleaning {
	struct loop loop;
	struct api *api;
	json_t *patches; /* what is left to do, by the Node's name */
	json_t *slices;  /* likewise, the ResourceSlices to delete */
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

static api_done on_deleted;

static void delete_next(struct cleaning *cleaning)
{
	const char *name = json_object_iter_key(json_object_iter(cleaning->slices));

	if (!name) {
		event_base_loopbreak(cleaning->loop.base);
		return;
	}

	scoped(mem) char *path = xprintf(RESOURCE_SLICES "/%s", name);

	api_send(cleaning->api, &(struct api_request){ API_DELETE, path, .metadata_only = true },
		 on_deleted, cleaning);
}

/* Takes the answer about the first of those left. A refusal fails the run, but only at its end. */
static bool settle(struct cleaning *cleaning, json_t *left, const char *kind,
		   const struct error *err)
{
	const char *name = json_object_iter_key(json_object_iter(left));

	if (err->code == -EAGAIN)
		return should_repeat(cleaning, err);
	if (err->code && err->code != -ENOENT && !cleaning->err.code)
		error_set(&cleaning->err, err->code, "the %s %s: %s", kind, name, err->text);
	json_object_del(left, name);
	cleaning->outages = 0;
	return true;
}

static void on_deleted(void *context, const struct api_reply *reply)
{
	struct cleaning *cleaning = context;

	if (settle(cleaning, cleaning->slices, "ResourceSlice", &reply->err))
		delete_next(cleaning);
}

static void note_slice(void *context, json_t *slice)
{
	struct cleaning *cleaning = context;

	json_object_set_new(cleaning->slices, api_metadata(slice, "name"), json_null());
}

static api_done on_slices_listed;

static void list_slices(struct cleaning *cleaning)
{
	api_list(cleaning->api, &(struct api_list){ OUR_SLICES, SLICE_PAGE_SIZE, true, note_slice,
						    on_slices_listed, cleaning });
}

/* A cluster without DRA has none. A refusal is no failure, since kubelets delete them too. */
static void on_slices_listed(void *context, const struct api_reply *reply)
{
	if (reply->err.code == -EACCES)
		fprintf(stderr,
			"rdma-device-plugin: any ResourceSlices are left to the kubelets: %s\n",
			reply->err.text);
	if (!reply->err.code || reply->err.code == -ENOENT || reply->err.code == -EACCES)
		delete_next(context);
	else if (should_repeat(context, &reply->err))
		list_slices(context);
}

static api_done on_patched;

static void patch_next(struct cleaning *cleaning)
{
	void *first = json_object_iter(cleaning->patches);

	if (!first) {
		list_slices(cleaning);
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

	cleaning->cleaned += !reply->err.code || reply->err.code == -ENOENT;
	if (settle(cleaning, cleaning->patches, "Node", &reply->err))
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
	cleaning->slices = must(json_object());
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
