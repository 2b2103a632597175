#include "pkg/daemon/cluster/leaves.h"

#include <inttypes.h>
#include <sys/param.h>

#include "pkg/base/hash.h"
#include "pkg/daemon/cluster/fields.h"

enum { MAX_CABLES = 8 };

/* Fills in at most MAX_CABLES, the PF's own first. */
static size_t cables_of(const struct view *view, const struct plane *plane, struct cable *out)
{
	const struct function *pf = plane->pf;
	const struct netdev *own = pf ? function_netdev(pf, plane->port) : NULL;
	size_t count = 1;

	*out = (struct cable){ .plane = plane->title };
	if (!own || own->link_type != LINK_ETHER || pf->netdev_recalled)
		return count;
	out->netdev = own->name;
	out->num_vfs = pf->num_vfs;
	for_each(other, view->inventory->functions, view->inventory->function_count) {
		if (count < MAX_CABLES && !other->pf && other->netdev_count &&
		    function_merged_into(other, pf)) {
			out[count] = (struct cable){ plane->title, count, other->netdevs[0].name,
						     other->num_vfs };
			count++;
		}
	}
	return count;
}

void leaves_follow(struct lldp *lldp, const struct view *view)
{
	scoped(mem) struct cable *cables =
		xcalloc(view->rails.plane_count * MAX_CABLES, sizeof(*cables));
	size_t count = 0;

	for_each(plane, view->rails.planes, view->rails.plane_count)
		count += cables_of(view, plane, cables + count);
	lldp_follow(lldp, cables, count);
}

static const json_t *leaf_at(const json_t *plane, size_t number)
{
	return number ? json_array_get(json_object_get(plane, "bondLeaves"), number - 1)
		      : json_object_get(plane, "leaf");
}

static bool copy_text(const json_t *leaf, const char *key, char *out)
{
	return str_copy(out, LLDP_TEXT_SIZE, str_or(json_text_at(leaf, key), ""));
}

static void recall_plane(struct lldp *lldp, const char *title, const json_t *plane)
{
	for (size_t number = 0; number < MAX_CABLES; number++) {
		const json_t *leaf = leaf_at(plane, number);
		const long long ttl_s = json_int_at(leaf, "ttlSeconds", 0);
		struct lldp_frame frame = { .ttl_s = (int)MIN(ttl_s, UINT16_MAX) };

		if (ttl_s > 0 && copy_text(leaf, "chassisID", frame.chassis) &&
		    copy_text(leaf, "port", frame.port) && copy_text(leaf, "name", frame.name))
			lldp_recall(lldp, title, number, &frame);
	}
}

void leaves_recall(struct lldp *lldp, const json_t *status)
{
	scoped(arena) struct arena arena = { 0 };
	const json_t *rail = NULL, *plane = NULL;
	size_t i = 0;

	json_array_foreach(json_object_get(status, "rails"), i, rail) {
		const char *name = json_text_at(rail, "name");

		for (size_t p = 0; name && (plane = status_plane(rail, p)); p++)
			recall_plane(lldp, status_plane_title(rail, p, &arena), plane);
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

void leaves_describe(const struct lldp *lldp, const struct view *view, const struct plane *plane,
		     json_t *entry)
{
	struct cable cables[MAX_CABLES];
	size_t count = cables_of(view, plane, cables);
	const struct lldp_frame *own = lldp_switch(lldp, plane->title, 0);

	if (own) {
		json_object_set_new(entry, "leaf", must(json_object()));
		describe_switch(own, json_object_get(entry, "leaf"));
	}
	for (size_t number = count; number < MAX_CABLES; number++) {
		if (lldp_switch(lldp, plane->title, number))
			count = number + 1;
	}
	for (size_t number = 1; number < count; number++)
		describe_switch(lldp_switch(lldp, plane->title, number),
				json_append_object(entry, "bondLeaves"));
}

/* The plane's switches in a fixed order, or NULL if one is not known. */
static const char *switches_of(const json_t *plane, struct arena *arena)
{
	const size_t cables = 1 + json_array_size(json_object_get(plane, "bondLeaves"));
	struct strings switches = { 0 };

	for (size_t number = 0; number < cables; number++) {
		const char *chassis = json_text_at(leaf_at(plane, number), "chassisID");

		if (!chassis)
			return NULL;
		if (!strings_have(&switches, chassis))
			strings_add(arena, &switches, chassis);
	}
	strings_sort(&switches);
	return strings_join(arena, &switches, "\n");
}

/* The order of the rails and planes matters, and that of a bond's ports does not. */
const char *leaves_group(const json_t *rails, struct arena *arena)
{
	uint64_t hash = HASH_START;
	const json_t *rail = NULL, *plane = NULL;
	size_t i = 0;

	json_array_foreach(rails, i, rail) {
		for (size_t p = 0; (plane = status_plane(rail, p)); p++) {
			const char *switches = switches_of(plane, arena);

			if (!switches)
				return NULL;
			hash = hash_text(hash, switches);
		}
	}
	return json_array_size(rails) ? arena_printf(arena, "g%016" PRIx64, hash) : NULL;
}
