/*
 * Which number to ask for is only a guess, but a good guess keeps numbers dense and requests few.
 * A node asks for the one that it had. A new node makes its RdmaNode and asks for its rank: how
 * many RdmaNodes there were just before, which differs even between nodes that start together.
 * Only if that fails does it list the claims, and draw one of the gaps below the count of nodes.
 */
#include "pkg/daemon/cluster/node_number.h"

#include <errno.h>

#include "pkg/daemon/cluster/api/list.h"
#include "pkg/daemon/cluster/api/watch.h"

#define CLAIMS "/apis/" API_GROUP_VERSION "/rdmanodenumbers"
#define MEMBERS "/apis/" API_GROUP_VERSION "/rdmanodes"

/* A wrong guess costs the server far less than a list, so one list serves several. */
enum { PAGE_SIZE = 250, DRAWS = 4 };

struct node_number {
	struct api *api;
	struct node_identity *identity;
	void (*changed)(void *context);
	void *context;

	char *uid;  /* of the Node; NULL while there is none */
	int wanted; /* kept through failures, since a request without a reply may have worked */
	int lost;
	bool may_be_new;        /* the RdmaNode is yet to be tried */
	bool may_have_enrolled; /* a request to make it has had no reply */
	char *rank_version;     /* of the RdmaNode as we made it, until it has given a rank */

	int members; /* from the last survey: how many RdmaNodes, and which numbers are held */
	json_t *taken;
	int draws_left;

	bool is_busy;
	struct timer retry;
	int64_t backoff;
	struct trouble refused;
	struct api_watch *watch; /* on the claim that is held */
};

static void step(struct node_number *claimant);

static void resume(void *context)
{
	struct node_number *claimant = context;

	claimant->is_busy = false;
	step(claimant);
}

static void resume_later(struct node_number *claimant)
{
	timer_reset(&claimant->retry, api_backoff(&claimant->backoff));
}

static void fail(struct node_number *claimant, const struct error *err)
{
	if (err->code == -EAGAIN) {
		resume(claimant);
		return;
	}
	trouble_report(&claimant->refused, LEVEL_WARNING,
		       "cannot claim a node number, and will keep trying: %s", err->text);
	resume_later(claimant);
}

static json_t *new_owners(const struct node_number *claimant)
{
	return must(json_pack("[{s:s, s:s, s:s, s:s}]", "apiVersion", "v1", "kind", "Node", "name",
			      claimant->identity->name, "uid", claimant->uid));
}

static json_t *new_object(const struct node_number *claimant, const char *kind, const char *name)
{
	return must(json_pack("{s:s, s:s, s:{s:s, s:o}}", "apiVersion", API_GROUP_VERSION, "kind",
			      kind, "metadata", "name", name, "ownerReferences",
			      new_owners(claimant)));
}

static const char *holder_of(const json_t *claim)
{
	return json_text_at(json_object_get(claim, "spec"), "nodeName");
}

static const char *owner_uid_of(const json_t *claim)
{
	const json_t *owners =
		json_object_get(json_object_get(claim, "metadata"), "ownerReferences");

	return json_text_at(json_array_get(owners, 0), "uid");
}

static void hold(struct node_number *claimant)
{
	struct node_identity *identity = claimant->identity;

	identity->number = claimant->wanted;
	identity->last_number = NODE_NUMBER_NONE;
	str_copy(identity->uid, sizeof(identity->uid), claimant->uid);
	json_object_clear(claimant->taken);
	claimant->draws_left = 0;
	claimant->backoff = 0;
	claimant->refused = (struct trouble){ 0 };
	log_info("this node has the number %d", identity->number);
	claimant->changed(claimant->context);
}

static void give_way(struct node_number *claimant, const char *holder)
{
	struct node_identity *identity = claimant->identity;

	if (claimant->wanted == identity->last_number) {
		log_error("the node %s now has this node's number %d; restart any pods here that "
			  "have addresses from that block",
			  str_or(holder, "?"), claimant->wanted);
		claimant->lost = claimant->wanted;
		identity->last_number = NODE_NUMBER_NONE;
		claimant->changed(claimant->context);
	}
	claimant->wanted = NODE_NUMBER_NONE;
}

static api_done on_claim;

static void ask_about_wanted(struct node_number *claimant, enum api_verb verb, const json_t *body)
{
	scoped(mem) char *path = xprintf(CLAIMS "/%d", claimant->wanted);

	api_send(claimant->api, &(struct api_request){ .verb = verb, .path = path, .body = body },
		 on_claim, claimant);
}

/* The Node was made again, or restored from a backup, and its old claim is still there. */
static void adopt(struct node_number *claimant, const json_t *claim)
{
	scoped(json) json_t *patch = must(json_pack(
		"{s:{s:s?, s:o}}", "metadata", "resourceVersion",
		api_metadata(claim, "resourceVersion"), "ownerReferences", new_owners(claimant)));

	ask_about_wanted(claimant, API_MERGE_PATCH, patch);
}

static void on_claim(void *context, const struct api_reply *reply)
{
	struct node_number *claimant = context;
	const json_t *claim = reply->body;
	int code = reply->err.code;

	if (code == -ENOENT || code == -EEXIST || api_metadata(claim, "deletionTimestamp")) {
		resume_later(claimant);
	} else if (code) {
		fail(claimant, &reply->err);
	} else if (!str_eq(holder_of(claim), claimant->identity->name)) {
		json_object_set_new(claimant->taken, api_metadata(claim, "name"), json_true());
		give_way(claimant, holder_of(claim));
		resume_later(claimant);
	} else if (claimant->uid && !str_eq(owner_uid_of(claim), claimant->uid)) {
		adopt(claimant, claim);
	} else {
		if (claimant->uid)
			hold(claimant);
		resume(claimant);
	}
}

static void on_created(void *context, const struct api_reply *reply)
{
	if (reply->err.code == -EEXIST)
		ask_about_wanted(context, API_GET, NULL);
	else if (reply->err.code)
		fail(context, &reply->err);
	else
		on_claim(context, reply);
}

static void claim_wanted(struct node_number *claimant)
{
	scoped(mem) char *name = xprintf("%d", claimant->wanted);
	scoped(json) json_t *claim = new_object(claimant, "RdmaNodeNumber", name);

	json_object_set_new(claim, "spec",
			    json_pack("{s:s}", "nodeName", claimant->identity->name));
	api_send(claimant->api,
		 &(struct api_request){ .verb = API_CREATE, .path = CLAIMS, .body = claim },
		 on_created, claimant);
}

static void on_member(void *context, const struct api_reply *reply)
{
	struct node_number *claimant = context;

	if (reply->err.code) {
		fail(claimant, &reply->err);
		return;
	}
	claimant->may_be_new = false;
	if (!json_object_get(reply->body, "status"))
		claimant->rank_version = xstrdup(api_metadata(reply->body, "resourceVersion"));
	resume(claimant);
}

static void on_enrolled(void *context, const struct api_reply *reply)
{
	struct node_number *claimant = context;
	scoped(mem) char *path = xprintf(MEMBERS "/%s", claimant->identity->name);

	claimant->may_have_enrolled |= reply->err.code == -EAGAIN;
	if (reply->err.code != -EEXIST) {
		on_member(claimant, reply);
	} else if (claimant->may_have_enrolled) {
		api_send(claimant->api, &(struct api_request){ .path = path }, on_member, claimant);
	} else {
		claimant->may_be_new = false;
		resume(claimant);
	}
}

static void enrol(struct node_number *claimant)
{
	scoped(json) json_t *member = new_object(claimant, "RdmaNode", claimant->identity->name);

	api_send(claimant->api,
		 &(struct api_request){ .verb = API_CREATE, .path = MEMBERS, .body = member },
		 on_enrolled, claimant);
}

/* A page of one item tells how many more there are. */
static void count_members(struct node_number *claimant, const char *path, api_done *done)
{
	scoped(mem) char *page = api_path_with(path, "limit", "1");

	api_send(claimant->api,
		 &(struct api_request){ .path = page, .metadata_only = true, .is_list = true },
		 done, claimant);
}

static int count_of(const json_t *page)
{
	long long more = json_int_at(json_object_get(page, "metadata"), "remainingItemCount", 0);

	if (more < 0 || more >= NODE_NUMBER_MAX || !json_array_size(json_object_get(page, "items")))
		return 0;
	return (int)more + 1;
}

static void on_ranked(void *context, const struct api_reply *reply)
{
	struct node_number *claimant = context;

	if (reply->err.code != -EAGAIN)
		free(take(claimant->rank_version));
	if (count_of(reply->body))
		claimant->wanted = count_of(reply->body) - 1;
	resume(claimant);
}

static void find_rank(struct node_number *claimant)
{
	scoped(mem) char *path = api_path_with(MEMBERS "?resourceVersionMatch=Exact",
					       "resourceVersion", claimant->rank_version);

	count_members(claimant, path, on_ranked);
}

/* At random, because all who have lost the same race draw again. */
static int draw_free_number(const json_t *taken, int members)
{
	int held = (int)json_object_size(taken), chosen = NODE_NUMBER_NONE, gaps = 0;

	for (int number = 0; number < members || number <= held; number++) {
		scoped(mem) char *name = xprintf("%d", number);

		if (!json_object_get(taken, name) && api_random(++gaps) == 0)
			chosen = number;
	}
	return chosen;
}

static void note_claim(void *context, json_t *claim)
{
	struct node_number *claimant = context;
	const char *name = str_or(api_metadata(claim, "name"), "");
	long long number = 0;

	if (!str_to_long(name, 10, 0, NODE_NUMBER_MAX, &number))
		return;
	if (str_eq(holder_of(claim), claimant->identity->name))
		claimant->wanted = (int)number;
	json_object_set_new(claimant->taken, name, json_true());
}

static void on_surveyed(void *context, const struct api_reply *reply)
{
	struct node_number *claimant = context;

	if (reply->err.code) {
		fail(claimant, &reply->err);
		return;
	}
	claimant->draws_left = DRAWS;
	resume(claimant);
}

static void survey(void *context, const struct api_reply *count)
{
	struct node_number *claimant = context;

	if (count->err.code) {
		fail(claimant, &count->err);
		return;
	}
	claimant->members = count_of(count->body);
	json_object_clear(claimant->taken);
	api_list(claimant->api,
		 &(struct api_list){ CLAIMS, PAGE_SIZE, false, note_claim, on_surveyed, claimant });
}

static void check_claim(void *context, const json_t *claims)
{
	struct node_number *claimant = context;
	const struct node_identity *identity = claimant->identity;
	scoped(mem) char *name = xprintf("%d", identity->number);
	const json_t *claim = json_object_get(claims, name);

	if (!claim || api_metadata(claim, "deletionTimestamp"))
		node_number_doubt(claimant, "its RdmaNodeNumber was deleted");
	else if (!str_eq(holder_of(claim), identity->name) ||
		 !str_eq(owner_uid_of(claim), identity->uid))
		node_number_doubt(claimant, "its RdmaNodeNumber is not this Node's");
}

static void step(struct node_number *claimant)
{
	int held = claimant->identity->number;

	if (claimant->is_busy || !claimant->uid || claimant->watch)
		return;
	if (held != NODE_NUMBER_NONE) {
		scoped(mem) char *path = xprintf(CLAIMS "?fieldSelector=metadata.name%%3D%d", held);

		claimant->watch =
			api_watch_start(claimant->api, path, false, check_claim, claimant);
		return;
	}
	claimant->is_busy = true;
	if (claimant->wanted == NODE_NUMBER_NONE && claimant->draws_left > 0) {
		claimant->draws_left--;
		claimant->wanted = draw_free_number(claimant->taken, claimant->members);
	}
	if (claimant->wanted != NODE_NUMBER_NONE)
		claim_wanted(claimant);
	else if (claimant->may_be_new)
		enrol(claimant);
	else if (claimant->rank_version)
		find_rank(claimant);
	else
		count_members(claimant, MEMBERS, survey);
}

void node_number_doubt(struct node_number *claimant, const char *why)
{
	struct node_identity *identity = claimant->identity;

	if (identity->number == NODE_NUMBER_NONE)
		return;
	log_warning("giving out no addresses of the node number %d until it is claimed again: %s",
		    identity->number, why);
	claimant->wanted = identity->last_number = identity->number;
	identity->number = NODE_NUMBER_NONE;
	api_watch_stop(take(claimant->watch));
	claimant->changed(claimant->context);
	step(claimant);
}

void node_number_set_node(struct node_number *claimant, const char *uid)
{
	free(claimant->uid);
	claimant->uid = xstrdup(uid);
	if (!str_eq(uid, claimant->identity->uid))
		node_number_doubt(claimant,
				  uid ? "the Node was made again" : "the Node was deleted");
	step(claimant);
}

bool node_number_is_enrolling(const struct node_number *claimant)
{
	return claimant->may_be_new && !claimant->refused.active &&
	       claimant->identity->number == NODE_NUMBER_NONE &&
	       claimant->wanted == NODE_NUMBER_NONE;
}

int node_number_lost(const struct node_number *claimant)
{
	return claimant->lost;
}

struct node_number *node_number_start(struct loop *loop, struct api *api,
				      struct node_identity *identity,
				      void (*changed)(void *context), void *context)
{
	struct node_number *claimant = xcalloc(1, sizeof(*claimant));

	*claimant = (struct node_number){ api,
					  identity,
					  changed,
					  context,
					  .wanted = identity->last_number,
					  .lost = NODE_NUMBER_NONE,
					  .may_be_new = true,
					  .taken = must(json_object()) };
	timer_init(&claimant->retry, loop, resume, claimant);
	return claimant;
}
