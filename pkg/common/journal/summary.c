#include "pkg/common/journal/summary.h"

#include <errno.h>
#include <string.h>

#include "pkg/common/journal/journal.h"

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

static struct ip *copy_addresses(const struct record_link *link, struct arena *arena)
{
	struct ip *copy = arena_new(arena, struct ip, link->address_count);

	for (size_t i = 0; i < link->address_count; i++)
		copy[i] = link->addresses[i];
	return copy;
}

static void summarize(const char *dir, const struct record *record, struct arena *arena,
		      struct arena *scratch, struct attachment_summary *out)
{
	struct strings *resources = &out->resource_names;

	out->finished = record->state == RECORD_ATTACHED;
	out->container_id = arena_strdup(arena, record->container_id);
	out->netns = arena_strdup(arena, record->netns);
	out->pod_namespace = arena_strdup(arena, record->pod_namespace);
	out->pod_name = arena_strdup(arena, record->pod_name);
	out->pod_uid = arena_strdup(arena, record->pod_uid);
	for (size_t i = 0; i < record->resource_names.count; i++)
		*arena_push(arena, resources->items, resources->count) =
			arena_strdup(arena, record->resource_names.items[i]);
	for (size_t i = 0; i < record->link_count; i++) {
		const struct record_link *link = &record->links[i];

		if (is_given_back(dir, record, link, scratch))
			continue;
		*arena_push(arena, out->links, out->link_count) = (struct attached_link){
			.ifname = arena_strdup(arena, link->ifname),
			.function_id = arena_strdup(arena, link->function_id),
			.master = arena_strdup(arena, link->master),
			.rail = arena_strdup(arena, link->rail),
			.hardware_address =
				link->address_in_pod.len
					? arena_strdup(arena,
						       hwaddr_text(&link->address_in_pod).text)
					: NULL,
			.traffic_class = link->traffic_class,
			.addresses = copy_addresses(link, arena),
			.address_count = link->address_count,
			.unrouted = link->unrouted,
		};
	}
}

static void summarize_claim(const struct journal_claim *claim, struct arena *arena,
			    struct attachment_summaries *out)
{
	const char *function_id = record_claimed_function(claim->device);

	if (!function_id)
		return;

	struct attachment_summary *summary = arena_push(arena, out->items, out->count);

	summary->container_id =
		arena_printf(arena, "%.*s", (int)strcspn(claim->key, ":"), claim->key);
	*arena_push(arena, summary->links, summary->link_count) = (struct attached_link){
		.function_id = arena_strdup(arena, function_id),
		.traffic_class = -1,
	};
}

static int compare_keys(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* ADD claims before it writes its record, so reading the claims last misses no attachment. */
static int add_bare_claims(const char *dir, struct strings *summarized, struct arena *arena,
			   struct attachment_summaries *out, struct error *err)
{
	scoped(arena) struct arena scratch = { 0 };
	struct journal_claims claims;
	int rc = journal_list_claims(dir, &scratch, &claims, err);

	if (summarized->count)
		qsort(summarized->items, summarized->count, sizeof(char *), compare_keys);
	for_each(claim, claims.items, claims.count) {
		if (!summarized->count || !bsearch(&claim->key, summarized->items,
						   summarized->count, sizeof(char *), compare_keys))
			summarize_claim(claim, arena, out);
	}
	return rc;
}

int journal_summarize(const char *dir, struct arena *arena, struct attachment_summaries *out)
{
	scoped(arena) struct arena names = { 0 };
	struct strings keys, summarized = { 0 };
	struct error err;

	*out = (struct attachment_summaries){ 0 };
	if (journal_list(dir, false, &names, &keys, &err) < 0)
		out->error = err;
	for (size_t i = 0; i < keys.count; i++) {
		scoped(arena) struct arena scratch = { 0 };
		struct record record;
		int rc = journal_read(dir, keys.items[i], &scratch, &record, &err);

		if (rc == 0) {
			summarize(dir, &record, arena, &scratch,
				  arena_push(arena, out->items, out->count));
			strings_add(&names, &summarized, keys.items[i]);
		} else if (rc != -ENOENT && rc != -EINVAL && rc != -EPROTO && !out->error.code) {
			out->error = err;
		}
	}
	if (add_bare_claims(dir, &summarized, arena, out, &err) < 0 && !out->error.code)
		out->error = err;
	return out->error.code;
}
