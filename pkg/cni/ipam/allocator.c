#include "pkg/cni/ipam/allocator.h"

#include <errno.h>

#include "pkg/base/log.h"
#include "pkg/cni/ipam/cursor.h"
#include "pkg/common/journal/journal.h"

/* No attachment's key, as it has no colon. */
#define ADDRESS_LOCK "this node's addresses"

/* A search ends at the first address that was not freed lately, or with the best of this many. */
enum { MOST_CANDIDATES = 16 };

struct search {
	struct allocator *allocator;
	struct arena arena;
	struct ips freed;
	struct ips given;
};

static void drop_search(struct search *search)
{
	drop_arena(&search->arena);
}

static const struct ip *find_network(const struct ip *networks, size_t count, const struct ip *ip)
{
	for_each(network, networks, count) {
		if (ip_contains(network, ip))
			return network;
	}
	return NULL;
}

static const struct ip *reserved_network(const struct allocator *allocator, const struct ip *ip)
{
	return find_network(allocator->reserved.items, allocator->reserved.count, ip);
}

int allocator_wish(struct allocator *allocator, const struct ip *wish, struct error *err)
{
	const struct demand *in_subnet = NULL;

	for_each(demand, allocator->demands, allocator->demand_count) {
		if (ip_eq(&demand->wished, wish))
			return 0;
		if (demand->wished.family || !ip_contains(&demand->range->subnet, wish))
			continue;
		in_subnet = demand;
		if (!ip_contains(&demand->block.prefix, wish))
			continue;
		if (!ipam_block_may_give(&demand->block, wish) || reserved_network(allocator, wish))
			return error_set(err, -EINVAL,
					 "the pod asks for %s, which is reserved for a gateway, a "
					 "host or the subnet itself",
					 ip_text(wish).text);
		demand->wished = *wish;
		return 0;
	}
	if (in_subnet)
		return error_set(err, -EINVAL,
				 "the pod asks for %s, which is outside this node's block %s",
				 ip_text(wish).text, ip_cidr(&in_subnet->block.prefix).text);
	return error_set(
		err, -EINVAL,
		"the pod asks for %s, which is in no range that still has a link to address",
		ip_text(wish).text);
}

/* Returns 1 or 0. */
static int is_free(struct search *search, const struct ip *ip, struct error *err)
{
	const char *holder = NULL;

	for_each(given, search->given.items, search->given.count) {
		if (ip_eq(given, ip))
			return 0;
	}
	if (leases_holder(search->allocator->journal_dir, ip, &search->arena, &holder, err) < 0)
		return err->code;
	return !holder;
}

/* 0 if it was not freed lately, and the higher the later. */
static size_t recency(const struct search *search, const struct ip *ip)
{
	size_t position = search->freed.count;

	while (position && !ip_eq(&search->freed.items[position - 1], ip))
		position--;
	return position;
}

/* Goes once round the block, from behind the last address given. If full, *out stays absent. */
static int find_free(struct search *search, const struct ipam_block *block, const struct ip *after,
		     struct ip *out, struct error *err)
{
	const struct ip *prefix = &block->prefix;
	const ip_number last = ip_last_offset(prefix);
	ip_number offset = ip_contains(prefix, after) ? ip_offset(prefix, after) + 1 : 0;
	size_t best = SIZE_MAX, candidates = 0;

	for (ip_number left = last;;) {
		const struct ip ip = ip_at(prefix, offset);
		const struct ip *reserved = reserved_network(search->allocator, &ip);
		const ip_number skipped =
			reserved ? ip_last_offset(reserved) - ip_offset(reserved, &ip) : 0;
		const int rc = !reserved && ipam_block_may_give(block, &ip)
				       ? is_free(search, &ip, err)
				       : 0;

		if (rc < 0)
			return rc;
		if (rc && recency(search, &ip) < best) {
			best = recency(search, &ip);
			*out = ip;
		}
		candidates += (size_t)rc;
		if (!best || candidates == MOST_CANDIDATES || skipped >= left ||
		    (reserved && reserved->prefix <= prefix->prefix))
			return 0;
		left -= skipped + 1;
		offset += skipped + 1;
	}
}

static void give(struct search *search, struct demand *demand, const struct ip *ip)
{
	demand->given = *ip;
	demand->given.prefix = demand->block.link.prefix;
	*arena_push(&search->arena, search->given.items, search->given.count) = *ip;
}

static int grant_wish(struct search *search, struct demand *demand, struct error *err)
{
	const int rc = is_free(search, &demand->wished, err);

	if (rc > 0)
		give(search, demand, &demand->wished);
	if (rc)
		return rc < 0 ? rc : 0;
	search->allocator->contested = demand->wished;
	search->allocator->contested.prefix = ip_bits(&demand->wished);
	return error_set(err, -EBUSY, "the pod asks for %s, which another attachment has",
			 ip_text(&demand->wished).text);
}

static int choose(struct search *search, struct demand *demand, struct error *err)
{
	const struct cursor cursor = cursor_of(demand->range, &demand->block);
	const struct ip last = cursor_read(search->allocator->journal_dir, &cursor);
	struct ip found = { 0 };

	if (find_free(search, &demand->block, &last, &found, err) < 0)
		return err->code;
	if (!found.family) {
		search->allocator->contested = demand->block.prefix;
		return error_set(
			err, -EBUSY,
			"this node's block %s has no free address; end a pod that has one, "
			"or give the node a larger block",
			ip_cidr(&demand->block.prefix).text);
	}
	give(search, demand, &found);
	return cursor_write(search->allocator->journal_dir, &cursor, &found, err);
}

/* A range that is divided in another way gives way once it has no address left on this node. */
static int settle_conflict(struct search *search, const struct cursor *own,
			   const struct cursor *other, struct error *err)
{
	const char *dir = search->allocator->journal_dir;
	struct held_addresses held;

	if (leases_list(dir, &other->span, &search->arena, &held, err) < 0)
		return err->code;
	if (!held.count)
		return cursor_remove(dir, other, err);
	search->allocator->contested = other->span;
	return error_set(err, -EBUSY,
			 "%s overlaps %s, which another network or an earlier config divides among "
			 "the nodes in another way, and of which a pod here has %s; make the two "
			 "ranges equal or separate, or end those pods",
			 ip_cidr(&own->span).text, ip_cidr(&other->span).text,
			 ip_text(&held.items[0].ip).text);
}

static int register_range(struct search *search, const struct cursors *known,
			  const struct demand *demand, struct error *err)
{
	const char *dir = search->allocator->journal_dir;
	const struct cursor own = cursor_of(demand->range, &demand->block);

	for_each(other, known->items, known->count) {
		if (cursors_conflict(&own, other) && settle_conflict(search, &own, other, err) < 0)
			return err->code;
	}

	/* A wish moves no cursor, but its range needs one. */
	if (demand->wished.family && !cursor_read(dir, &own).family)
		return cursor_write(dir, &own, &demand->wished, err);
	return 0;
}

static int choose_all(struct search *search, struct error *err)
{
	const struct allocator *allocator = search->allocator;
	struct cursors known;

	if (cursor_list(allocator->journal_dir, &search->arena, &known, err) < 0)
		return err->code;
	search->freed = leases_recently_freed(allocator->journal_dir, &search->arena);
	for_each(demand, allocator->demands, allocator->demand_count) {
		if (register_range(search, &known, demand, err) < 0 ||
		    (demand->wished.family && grant_wish(search, demand, err) < 0))
			return error_wrap(err, "%s", demand->ifname);
	}
	for_each(demand, allocator->demands, allocator->demand_count) {
		if (!demand->wished.family && choose(search, demand, err) < 0)
			return error_wrap(err, "%s", demand->ifname);
	}
	return 0;
}

int allocator_take(struct allocator *allocator, const char *key, const char *netns,
		   struct error *err)
{
	const char *dir = allocator->journal_dir;
	scoped(search) struct search search = { .allocator = allocator };
	scoped(fd) int lock = journal_lock(dir, ADDRESS_LOCK, JOURNAL_LOCK_WAIT_MS, err);
	struct error ignored; /* what is left goes with the record */

	/* An earlier attachment of this name may have lost its record. */
	if (lock < 0 || leases_release(dir, key, err) < 0 || choose_all(&search, err) < 0)
		return err->code;

	const struct leases leases = { journal_boot_id(&search.arena), netns, search.given };

	if (leases_take(dir, key, &leases, err) == 0)
		return 0;
	leases_release(dir, key, &ignored);
	return err->code;
}

static bool is_stray(const char *dir, const char *key)
{
	return !leases_exist(dir, key) && !journal_has(dir, key);
}

int allocator_free_strays(const char *journal_dir, const struct ip *network, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct held_addresses all;
	int count = 0;

	if (leases_list(journal_dir, network, &arena, &all, err) < 0)
		return err->code;
	for_each(held, all.items, all.count) {
		scoped(fd) int lock = is_stray(journal_dir, held->key)
					      ? journal_lock(journal_dir, held->key, 0, err)
					      : -1;

		if (lock < 0 || !is_stray(journal_dir, held->key))
			continue;
		if (leases_release_one(journal_dir, held->key, &held->ip, err) < 0)
			return err->code;
		log_debug("%s is free: nothing is left of %s", ip_text(&held->ip).text, held->key);
		count++;
	}
	return count;
}
