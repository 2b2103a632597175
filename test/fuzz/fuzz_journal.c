/* A record that opens is written back, and must then open as the same record. */
#include <netlink/msg.h>

#include "pkg/common/journal/record.h"
#include "pkg/kernel/netlink/route.h"
#include "test/fuzz/fuzz.h"

static void use_replays(const struct replays *replays, struct arena *arena)
{
	struct replays merged = { 0 };

	for_each(replay, replays->items, replays->count) {
		int *indexes = arena_new(arena, int, replay->links.count);

		for (size_t i = 0; i < replay->links.count; i++)
			indexes[i] = i != 1;
		replay_stage(replay);
		replay_describe(replay, arena);
		replays_merge(&merged, replay, arena);
		nlmsg_free(replay_message(replay, indexes, 1000));
		if (route_is_plain(replay->message))
			route_read_hops(replay->message, arena);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(text) struct text first = { 0 };
	scoped(text) struct text second = { 0 };
	struct record record;
	struct error err;

	if (record_decode((const char *)data, size, &arena, &record, &err) < 0)
		return 0;
	record_claims(&arena, &record);
	for_each(link, record.links, record.link_count)
		use_replays(&link->netdev.replays, &arena);
	record_encode(&record, &first);
	assert(record_decode(first.bytes, first.len, &arena, &record, &err) == 0);
	record_encode(&record, &second);
	assert(str_eq(text_str(&first), text_str(&second)));
	return 0;
}
