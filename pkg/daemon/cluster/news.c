#include "pkg/daemon/cluster/news.h"

#include <string.h>

#include "pkg/daemon/cluster/fields.h"
#include "pkg/daemon/cluster/problems.h"
#include "pkg/daemon/cluster/status.h"

/*
 * A status is a set of facts that hold, each about the Node or a pod. News is a fact that was not
 * in the last set. Good facts are news only where they replace a bad one, which they name.
 */
struct fact {
	struct news news;
	const char *subject;
	const char *replaces; /* the reason of that bad fact; NULL for a bad one */
};

struct facts {
	struct arena *arena;
	struct fact *items;
	size_t count;
	json_t *keys;
};

static void drop_facts(struct facts *facts)
{
	json_decref(facts->keys);
}

static const char *key_of(struct arena *arena, const char *pod_uid, const char *reason,
			  const char *subject)
{
	return arena_printf(arena, "%s %s %s", reason, str_or(pod_uid, ""), subject);
}

/* about is an entry of the status that names a pod, or NULL for the Node. */
static void add(struct facts *facts, const json_t *about, struct fact fact)
{
	fact.news.pod = json_text_at(about, "pod");
	fact.news.pod_uid = json_text_at(about, "podUID");
	fact.news.warning = !fact.replaces;
	if (!fact.news.reason || !fact.news.message || !fact.subject ||
	    (about && !(fact.news.pod && fact.news.pod_uid)))
		return;

	const char *key = key_of(facts->arena, fact.news.pod_uid, fact.news.reason, fact.subject);

	if (json_object_get(facts->keys, key))
		return;
	json_put_flag(facts->keys, key, true);
	*arena_push(facts->arena, facts->items, facts->count) = fact;
}

/* A fact that is no news itself, but that a good one can replace. */
static void add_silent(struct facts *facts, const json_t *about, const char *reason,
		       const char *subject)
{
	json_put_flag(facts->keys,
		      key_of(facts->arena, json_text_at(about, "podUID"), reason, subject), true);
}

static struct fact bad(const char *reason, const char *subject, const char *message)
{
	return (struct fact){ { .reason = reason, .message = message }, subject, NULL };
}

static struct fact good(const char *reason, const char *replaces, const char *subject,
			const char *message)
{
	return (struct fact){ { .reason = reason, .message = message }, subject, replaces };
}

/* The subject follows the lost planes, so that the loss of another is news. */
static const char *degradation_of(const json_t *rail, struct arena *arena)
{
	const char *subject = json_text_at(rail, "name");
	const json_t *plane = NULL;

	for (size_t i = 0; (plane = status_plane(rail, i)); i++) {
		if (!json_flag_at(plane, "healthy"))
			subject = arena_printf(arena, "%s %zu", subject, i);
	}
	return subject;
}

static void add_health(struct facts *facts, const json_t *about, const json_t *rail)
{
	const char *name = json_text_at(rail, "name"), *message = json_text_at(rail, "message");
	const bool degraded = json_flag_at(rail, "degraded");

	if (!name)
		return;
	if (json_flag_at(rail, "healthy") && !degraded)
		return add(facts, about,
			   good("RailUp", "RailUnwell", name,
				arena_printf(facts->arena, "rail %s is healthy again", name)));
	add(facts, about,
	    degraded ? bad("RailDegraded", degradation_of(rail, facts->arena), message)
		     : bad("RailDown", name, message));
	add_silent(facts, about, "RailUnwell", name);
}

static void add_vf_count(struct facts *facts, const char *title, const json_t *plane)
{
	const char *why = json_text_at(plane, "vfsReason");
	const long long wanted = json_int_at(plane, "vfsWanted", 0);

	if (!wanted)
		return;

	const char *subject = arena_printf(facts->arena, "%s %lld", title, wanted);

	if (why)
		add(facts, NULL,
		    bad("NumVfsPending", subject,
			arena_printf(facts->arena, "%s is to have %lld VFs: %s", title, wanted,
				     why)));
	else if (wanted == json_int_at(plane, "vfs", 0))
		add(facts, NULL,
		    good("NumVfsApplied", "NumVfsUnmet", subject,
			 arena_printf(facts->arena, "%s has %lld VFs", title, wanted)));

	/* While its VFs are being made, a PF has none, and nothing is in the way. */
	if (wanted != json_int_at(plane, "vfs", wanted))
		add_silent(facts, NULL, "NumVfsUnmet", subject);
}

static void add_planes(struct facts *facts, const json_t *rail)
{
	const char *name = json_text_at(rail, "name");
	const json_t *plane = NULL;

	for (size_t i = 0; name && (plane = status_plane(rail, i)); i++)
		add_vf_count(facts, status_plane_title(rail, i, facts->arena), plane);
}

static void add_allocation(struct facts *facts, const json_t *status, const json_t *entry)
{
	const char *pod = json_text_at(entry, "pod"), *why = json_text_at(entry, "notAligned");
	const char *function = json_text_at(entry, "function");
	const char *uid = json_text_at(entry, "podUID");

	if (!pod || !uid || !function || json_flag_at(entry, "released"))
		return;
	add_health(facts, entry, status_rail(status, json_text_at(entry, "rail")));
	if (!why)
		return;

	const struct fact fact =
		bad("NotAligned", arena_printf(facts->arena, "%s %s", uid, function),
		    arena_printf(facts->arena, "%s of %s is not aligned with its GPU: %s", function,
				 pod, why));

	add(facts, NULL, fact);
	add(facts, entry, fact);
}

static void add_problems(struct facts *facts, const json_t *status)
{
	const json_t *problem = NULL;
	bool refused = false;
	size_t i = 0;

	json_array_foreach(json_object_get(status, "problems"), i, problem) {
		const struct fact fact =
			bad(json_text_at(problem, "reason"), json_text_at(problem, "subject"),
			    json_text_at(problem, "message"));

		refused |= str_eq(fact.news.reason, REASON_CONFIG_REFUSED);
		add(facts, NULL, fact);
		add(facts, problem, fact);
	}
	if (refused)
		add_silent(facts, NULL, REASON_CONFIG_REFUSED, "any");
	else
		add(facts, NULL,
		    good("ConfigAccepted", REASON_CONFIG_REFUSED, "any", "the config is in force"));
}

static struct facts facts_of(const json_t *status, struct arena *arena)
{
	struct facts facts = { .arena = arena, .keys = must(json_object()) };
	const json_t *entry = NULL;
	size_t i = 0;

	json_array_foreach(json_object_get(status, "rails"), i, entry) {
		add_health(&facts, NULL, entry);
		add_planes(&facts, entry);
	}
	add_problems(&facts, status);
	json_array_foreach(json_object_get(status, "allocations"), i, entry)
		add_allocation(&facts, status, entry);
	return facts;
}

static bool is_news(const struct facts *before, const struct fact *fact)
{
	const char *reason = str_or(fact->replaces, fact->news.reason);
	const bool held = json_object_get(
		before->keys, key_of(before->arena, fact->news.pod_uid, reason, fact->subject));

	return fact->replaces ? held : !held;
}

/* Rails that fail together, as under one leaf switch, make one event for each object. */
static void tell(struct news_list *list, const struct news *news, struct arena *arena)
{
	for_each(told, list->items, list->count) {
		if (str_eq(told->pod_uid, news->pod_uid) && str_eq(told->reason, news->reason)) {
			if (strlen(told->message) <= BRIEF_MAX_BYTES)
				told->message =
					arena_printf(arena, "%s; %s", told->message, news->message);
			return;
		}
	}
	*arena_push(arena, list->items, list->count) = (struct news){
		.pod = arena_strdup(arena, news->pod),
		.pod_uid = arena_strdup(arena, news->pod_uid),
		.reason = arena_strdup(arena, news->reason),
		.message = arena_strdup(arena, news->message),
		.warning = news->warning,
	};
}

struct news_list news_between(const json_t *before, const json_t *now, struct arena *arena)
{
	scoped(facts) struct facts old = facts_of(before, arena);
	scoped(facts) struct facts current = facts_of(now, arena);
	struct news_list list = { 0 };

	for (int of_pods = 0; of_pods < 2; of_pods++) {
		for_each(fact, current.items, current.count) {
			if (!!fact->news.pod == of_pods && is_news(&old, fact))
				tell(&list, &fact->news, arena);
		}
	}
	return list;
}
