#include "pkg/common/journal/summary.h"

#include <errno.h>
#include <string.h>

#include "pkg/common/journal/journal.h"

struct cached_record {
	struct arena arena;
	const char *key;
	uint64_t stamp; /* 0 if it must be read again */
	struct attachment_summary summary;
	struct strings claims; /* those of a finished record, which gives none up */
};

struct pod_filter {
	const char *uid;
	const char *name;
};

/* A record can outlive its hold on a device, while it waits to release an address. */
static bool is_given_back(const char *dir, const struct record *record,
			  const struct record_link *link, struct arena *scratch)
{
	const char *claim = link->role == ROLE_RDMA ? record_rdma_claim(scratch, link)
						    : record_netdev_claim(scratch, link);
	struct error ignored; /* an unreadable claim may be held */

	return record->state >= RECORD_DELETING &&
	       (!claim || journal_owns(dir, claim, record->key, &ignored) == 0);
}

/* It borrows from the record. */
static struct attachment_summary summarize(const char *dir, const struct record *record,
					   struct arena *arena)
{
	struct attachment_summary summary = {
		.finished = record->state == RECORD_ATTACHED,
		.container_id = record->container_id,
		.netns = record->netns,
		.pod_namespace = record->pod_namespace,
		.pod_name = record->pod_name,
		.pod_uid = record->pod_uid,
		.resource_names = record->resource_names,
	};

	for_each(link, record->links, record->link_count) {
		if (is_given_back(dir, record, link, arena))
			continue;
		*arena_push(arena, summary.links, summary.link_count) = (struct attached_link){
			.ifname = link->ifname,
			.function_id = link->function_id,
			.master = link->master,
			.rail = link->rail,
			.hardware_address =
				link->address_in_pod.len
					? arena_strdup(arena,
						       hwaddr_text(&link->address_in_pod).text)
					: NULL,
			.traffic_class = link->traffic_class,
			.addresses = link->addresses,
			.address_count = link->address_count,
			.unrouted = link->unrouted,
		};
	}
	return summary;
}

static struct attached_link copy_link(struct attached_link link, struct arena *arena)
{
	const char **texts[] = { &link.ifname, &link.function_id, &link.master, &link.rail,
				 &link.hardware_address };
	const struct ip *addresses = link.addresses;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = arena_strdup(arena, *texts[i]);
	link.addresses = arena_new(arena, struct ip, link.address_count);
	for (size_t i = 0; i < link.address_count; i++)
		link.addresses[i] = addresses[i];
	return link;
}

static struct attachment_summary copy_summary(struct attachment_summary summary,
					      struct arena *arena)
{
	const char **texts[] = { &summary.container_id, &summary.netns, &summary.pod_namespace,
				 &summary.pod_name, &summary.pod_uid };
	const struct attached_link *links = summary.links;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = arena_strdup(arena, *texts[i]);
	summary.resource_names = strings_copy(arena, &summary.resource_names);
	summary.links = arena_new(arena, struct attached_link, summary.link_count);
	for (size_t i = 0; i < summary.link_count; i++)
		summary.links[i] = copy_link(links[i], arena);
	return summary;
}

static void note_error(struct attachment_summaries *out, const struct error *err)
{
	if (!out->error.code)
		out->error = *err;
}

static void drop_cached_record(struct cached_record **cached)
{
	if (*cached)
		drop_arena(&(*cached)->arena);
	free(take(*cached));
}

void drop_journal_cache(struct journal_cache *cache)
{
	for_each(cached, cache->records, cache->positions.count)
		drop_cached_record(cached);
	drop_arena(&cache->arena);
	*cache = (struct journal_cache){ 0 };
}

/* NULL if it has no usable file. The stamp is from before, so that it hides no later change. */
static struct cached_record *read_record(const char *dir, const char *key, uint64_t stamp,
					 struct attachment_summaries *out)
{
	scoped(arena) struct arena scratch = { 0 };
	struct record record;
	struct error err;
	const int rc = journal_read(dir, key, &scratch, &record, &err);

	if (rc < 0 && rc != -ENOENT && rc != -EINVAL && rc != -EPROTO)
		note_error(out, &err);
	if (rc < 0)
		return NULL;

	struct cached_record *cached = xcalloc(1, sizeof(*cached));

	cached->key = arena_strdup(&cached->arena, key);
	cached->summary = copy_summary(summarize(dir, &record, &scratch), &cached->arena);
	if (cached->summary.finished) {
		const struct strings claims = record_claims(&scratch, &record);

		cached->stamp = stamp;
		cached->claims = strings_copy(&cached->arena, &claims);
	}
	return cached;
}

static bool passes(const struct pod_filter *filter, const struct attachment_summary *summary)
{
	return !filter || (filter->uid && str_eq(filter->uid, summary->pod_uid)) ||
	       (filter->name && str_eq(filter->name, summary->pod_name));
}

/* A key has a container's ID in it, so it never passes to another pod. */
static struct cached_record *refresh_record(struct journal_cache *cache, const char *dir,
					    const char *key, const struct pod_filter *filter,
					    struct attachment_summaries *out)
{
	const size_t *position = map_find(&cache->positions, key);
	scoped(cached_record) struct cached_record *known =
		position && cache->records ? take(cache->records[*position]) : NULL;

	if (known && !passes(filter, &known->summary))
		return take(known);

	const uint64_t stamp = journal_stamp(dir, key);

	return known && stamp && stamp == known->stamp ? take(known)
						       : read_record(dir, key, stamp, out);
}

static int compare_keys(const void *a, const void *b)
{
	return str_compare_natural((*(const struct cached_record *const *)a)->key,
				   (*(const struct cached_record *const *)b)->key);
}

static void add_records(struct journal_cache *cache, const char *dir,
			const struct pod_filter *filter, struct arena *arena,
			struct attachment_summaries *out)
{
	scoped(arena) struct arena scratch = { 0 };
	struct journal_cache fresh = { 0 };
	struct cached_record **wanted = NULL;
	size_t wanted_count = 0;
	struct strings keys;
	struct error err;

	*out = (struct attachment_summaries){ 0 };
	if (journal_list_unsorted(dir, &scratch, &keys, &err) < 0)
		note_error(out, &err);
	fresh.records = arena_new(&fresh.arena, struct cached_record *, keys.count);
	for_each(key, keys.items, keys.count) {
		struct cached_record *cached = refresh_record(cache, dir, *key, filter, out);

		if (!cached)
			continue;
		fresh.records[fresh.positions.count] = cached;
		map_add(&fresh.arena, &fresh.positions, arena_strdup(&fresh.arena, *key),
			fresh.positions.count);
		if (passes(filter, &cached->summary))
			*arena_push(&scratch, wanted, wanted_count) = cached;
	}
	drop_journal_cache(cache);
	*cache = fresh;
	if (wanted_count)
		qsort(wanted, wanted_count, sizeof(*wanted), compare_keys);
	for_each(cached, wanted, wanted_count)
		*arena_push(arena, out->items, out->count) =
			copy_summary((*cached)->summary, arena);
}

static void add_bare_claim(const char *key, const char *function_id, struct arena *arena,
			   struct attachment_summaries *out)
{
	struct attachment_summary *summary = arena_push(arena, out->items, out->count);

	summary->container_id = arena_printf(arena, "%.*s", (int)strcspn(key, ":"), key);
	*arena_push(arena, summary->links, summary->link_count) = (struct attached_link){
		.function_id = arena_strdup(arena, function_id),
		.traffic_class = -1,
	};
}

/* ADD claims before it writes its record, so reading the claims last misses no attachment. */
static void add_bare_claims(const struct journal_cache *cache, const char *dir, struct arena *arena,
			    struct attachment_summaries *out)
{
	scoped(arena) struct arena scratch = { 0 };
	struct strings claimed, unexplained = { 0 };
	struct map explained = { 0 };
	struct error err;

	for_each(cached, cache->records, cache->positions.count) {
		for_each(claim, (*cached)->claims.items, (*cached)->claims.count)
			map_add(&scratch, &explained, *claim, 0);
	}
	if (journal_list_claimed(dir, &scratch, &claimed, &err) < 0)
		note_error(out, &err);
	for_each(claim, claimed.items, claimed.count) {
		if (record_claimed_function(*claim) && !map_find(&explained, *claim))
			strings_add(&scratch, &unexplained, *claim);
	}
	strings_sort(&unexplained);
	for_each(claim, unexplained.items, unexplained.count) {
		const char *key = NULL;

		if (journal_read_owner(dir, *claim, &scratch, &key, &err) < 0)
			note_error(out, &err);
		else if (key && !map_find(&cache->positions, key))
			add_bare_claim(key, record_claimed_function(*claim), arena, out);
	}
}

int journal_summarize_cached(struct journal_cache *cache, const char *dir, struct arena *arena,
			     struct attachment_summaries *out)
{
	add_records(cache, dir, NULL, arena, out);
	add_bare_claims(cache, dir, arena, out);
	return out->error.code;
}

int journal_summarize(const char *dir, struct arena *arena, struct attachment_summaries *out)
{
	scoped(journal_cache) struct journal_cache cache = { 0 };

	return journal_summarize_cached(&cache, dir, arena, out);
}

int journal_summarize_pod(struct journal_cache *cache, const char *dir, const char *pod_uid,
			  const char *pod_name, struct arena *arena,
			  struct attachment_summaries *out)
{
	add_records(cache, dir, &(const struct pod_filter){ pod_uid, pod_name }, arena, out);
	return out->error.code;
}
