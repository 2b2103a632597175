#include "pkg/daemon/cluster/leaves.h"

#include <inttypes.h>
#include <sys/param.h>

#include "pkg/base/hash.h"

enum { MAX_CABLES = 8 };

/* Fills in at most MAX_CABLES, the PF's own first. */
static size_t cables_of(const struct view *view, const struct rail *rail, struct cable *out)
{
	const struct function *pf = rail->pf;
	const struct netdev *own = pf ? function_netdev(pf, rail->port) : NULL;
	size_t count = 1;

	*out = (struct cable){ .rail = rail->name };
	if (!own || own->link_type != LINK_ETHER || pf->netdev_recalled)
		return count;
	out->netdev = own->name;
	out->num_vfs = pf->num_vfs;
	for_each(other, view->inventory->functions, view->inventory->function_count) {
		if (count < MAX_CABLES && !other->pf && other->netdev_count &&
		    function_merged_into(other, pf)) {
			out[count] = (struct cable){ rail->name, count, other->netdevs[0].name,
						     other->num_vfs };
			count++;
		}
	}
	return count;
}

void leaves_follow(struct lldp *lldp, const struct view *view)
{
	scoped(mem) struct cable *cables = xcalloc(view->rails.count * MAX_CABLES, sizeof(*cables));
	size_t count = 0;

	for_each(rail, view->rails.items, view->rails.count)
		count += cables_of(view, rail, cables + count);
	lldp_follow(lldp, cables, count);
}

static const json_t *leaf_at(const json_t *rail, size_t number)
{
	return number ? json_array_get(json_object_get(rail, "bondLeaves"), number - 1)
		      : json_object_get(rail, "leaf");
}

static bool copy_text(const json_t *leaf, const char *key, char *out)
{
	return str_copy(out, LLDP_TEXT_SIZE, str_or(json_text_at(leaf, key), ""));
}

void leaves_recall(struct lldp *lldp, const json_t *status)
{
	const json_t *rail = NULL;
	size_t i = 0;

	json_array_foreach(json_object_get(status, "rails"), i, rail) {
		for (size_t number = 0; json_text_at(rail, "name") && number < MAX_CABLES;
		     number++) {
			const json_t *leaf = leaf_at(rail, number);
			const long long ttl_s = json_int_at(leaf, "ttlSeconds", 0);
			struct lldp_frame frame = { .ttl_s = (int)MIN(ttl_s, UINT16_MAX) };

			if (ttl_s > 0 && copy_text(leaf, "chassisID", frame.chassis) &&
			    copy_text(leaf, "port", frame.port) &&
			    copy_text(leaf, "name", frame.name))
				lldp_recall(lldp, json_text_at(rail, "name"), number, &frame);
		}
	}
}

static void describe_switch(const struct lldp_frame *frame, json_t *leaf)
{
	if (!frame)
		return;
	json_put_text(leaf, "name", frame->name);
	json_put_text(leaf, "chassisID", frame->chassis);
	json_put_text(leaf, "port", frame->port);
	json_put_int(leaf, "ttlSeconds", frame->ttl_s);
}

void leaves_describe(const struct lldp *lldp, const struct view *view, const struct rail *rail,
		     json_t *entry)
{
	struct cable cables[MAX_CABLES];
	size_t count = cables_of(view, rail, cables);
	const struct lldp_frame *own = lldp_switch(lldp, rail->name, 0);

	if (own) {
		json_object_set_new(entry, "leaf", must(json_object()));
		describe_switch(own, json_object_get(entry, "leaf"));
	}
	for (size_t number = count; number < MAX_CABLES; number++) {
		if (lldp_switch(lldp, rail->name, number))
			count = number + 1;
	}
	for (size_t number = 1; number < count; number++)
		describe_switch(lldp_switch(lldp, rail->name, number),
				json_append_object(entry, "bondLeaves"));
}

const char *leaves_group(const json_t *rails, struct arena *arena)
{
	uint64_t hash = HASH_START;
	const json_t *rail = NULL;
	size_t i = 0;

	json_array_foreach(rails, i, rail) {
		const size_t cables = 1 + json_array_size(json_object_get(rail, "bondLeaves"));
		struct strings switches = { 0 };

		for (size_t number = 0; number < cables; number++) {
			const char *chassis = json_text_at(leaf_at(rail, number), "chassisID");

			if (!chassis)
				return NULL;
			if (!strings_have(&switches, chassis))
				strings_add(arena, &switches, chassis);
		}
		/* The order of the rails matters, and that of a bond's ports does not. */
		strings_sort(&switches);
		hash = hash_text(hash, strings_join(arena, &switches, "\n"));
	}
	return json_array_size(rails) ? arena_printf(arena, "g%016" PRIx64, hash) : NULL;
}
