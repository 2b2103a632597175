#include "pkg/daemon/cluster_link.h"

#include <errno.h>
#include <unistd.h>

#include "pkg/daemon/cluster/api/watch.h"
#include "pkg/daemon/cluster/node_number.h"
#include "pkg/daemon/persist.h"

struct cluster_link {
	struct daemon *daemon;
	struct api *api; /* or NULL */
	struct api *reader;
	json_t *node; /* or NULL */
	struct trouble no_node;
	struct node_number *claimant; /* NULL without the API server or a state directory */

	struct node_identity identity;
	char *path; /* of node.json; NULL without a state directory */
	bool is_dirty;
	struct trouble unwritable;

	/* While is_writing, these are the worker's. */
	bool is_writing;
	struct node_identity written;
	struct error write_error;
};

static void write_identity(void *context)
{
	struct cluster_link *link = context;

	link->write_error = (struct error){ 0 };
	/* The old file may have a number that this node no longer holds. */
	if (node_identity_write(link->daemon->options->state_dir, &link->written,
				&link->write_error) < 0)
		unlink(link->path);
}

static void store(void *context);

static void on_written(void *context)
{
	struct cluster_link *link = context;

	link->is_writing = false;
	if (link->write_error.code) {
		trouble_report(&link->unwritable, LEVEL_ERROR,
			       "cannot store the node's name and number: %s",
			       link->write_error.text);
		link->is_dirty = true;
		return;
	}
	trouble_end(&link->unwritable, "%s is written again", link->path);
	if (link->is_dirty)
		store(link);
}

static void store(void *context)
{
	struct cluster_link *link = context;

	link->is_dirty = link->is_writing;
	if (link->is_writing)
		return;
	link->is_writing = true;
	link->written = link->identity;
	loop_spawn(&link->daemon->loop, write_identity, on_written, link);
}

static void load(struct cluster_link *link)
{
	const struct options *options = link->daemon->options;
	struct node_identity stored;
	struct error err;

	link->path = xprintf("%s/" NODE_IDENTITY_FILE, options->state_dir);
	if (node_identity_read(options->state_dir, &stored, &err) < 0) {
		if (err.code != -ENOENT)
			log_warning("replacing a file that cannot be used: %s", err.text);
	} else if (str_eq(stored.name, options->node_name)) {
		link->identity = stored;
	} else {
		log_warning("%s was written for the node %s, so it is replaced", link->path,
			    stored.name);
	}
}

static void on_node(void *context, const json_t *nodes)
{
	struct cluster_link *link = context;
	const char *name = link->identity.name;

	json_decref(link->node);
	link->node = json_incref(json_object_get(nodes, name));
	if (link->node)
		trouble_end(&link->no_node, "the cluster has the Node %s", name);
	else
		trouble_report(&link->no_node, LEVEL_WARNING, "the cluster has no Node %s", name);
	if (link->claimant)
		node_number_set_node(link->claimant, api_metadata(link->node, "uid"));
}

/* The token shows that the Node was deleted meanwhile, even if the API server is out of reach. */
static void check_token(struct cluster_link *link, const struct api_server *server)
{
	scoped(text) struct text token = { 0 };
	struct error ignored;

	if (api_server_token(server, &token, &ignored) < 0)
		return;

	scoped(mem) char *uid = api_token_node_uid(text_str(&token));

	if (uid && !str_eq(uid, link->identity.uid))
		node_number_doubt(link->claimant, "the Node was made again");
}

static void connect_to_cluster(struct cluster_link *link)
{
	struct loop *loop = &link->daemon->loop;
	struct api_server server;
	struct error err;

	if (api_server_find(&server, &err) < 0) {
		log_at(err.code == -ENOENT ? LEVEL_INFO : LEVEL_WARNING,
		       "not using the API server: %s", err.text);
		return;
	}
	link->api = api_open(loop, &server);
	link->reader = api_open_beside(link->api);
	api_set_eager(link->reader, true);
	if (link->path) {
		link->claimant = node_number_start(loop, link->api, &link->identity, store, link);
		check_token(link, &server);
	}

	scoped(mem) char *path =
		xprintf("/api/v1/nodes?fieldSelector=metadata.name%%3D%s", link->identity.name);

	api_watch_start(link->api, path, false, on_node, link);
}

void cluster_link_start(struct daemon *daemon)
{
	struct cluster_link *link = daemon->cluster_link = xcalloc(1, sizeof(*link));
	const char *name = daemon->options->node_name;

	link->daemon = daemon;
	link->identity.number = link->identity.last_number = NODE_NUMBER_NONE;
	if (!name)
		return;
	str_copy(link->identity.name, sizeof(link->identity.name), name);
	if (persist_is_enabled(daemon))
		load(link);
	connect_to_cluster(link);
	if (link->path)
		store(link);
}

void cluster_link_poll(struct daemon *daemon)
{
	struct cluster_link *link = daemon->cluster_link;

	if (link->path && !link->is_writing &&
	    (link->is_dirty || !file_exists(AT_FDCWD, link->path)))
		store(link);
}

struct api *cluster_link_api(const struct daemon *daemon)
{
	return daemon->cluster_link->api;
}

struct api *cluster_link_reader(const struct daemon *daemon)
{
	return daemon->cluster_link->reader;
}

const json_t *cluster_link_node(const struct daemon *daemon)
{
	const struct cluster_link *link = daemon->cluster_link;

	return link->claimant && node_number_is_enrolling(link->claimant) ? NULL : link->node;
}

int cluster_link_number(const struct daemon *daemon)
{
	return daemon->cluster_link->identity.number;
}

int cluster_link_lost_number(const struct daemon *daemon)
{
	const struct node_number *claimant = daemon->cluster_link->claimant;

	return claimant ? node_number_lost(claimant) : NODE_NUMBER_NONE;
}
