#include "pkg/cni/units.h"

#include <errno.h>

#include "pkg/cni/client/multus.h"
#include "pkg/common/journal/journal.h"

/* What a killed call has left does not count: the next claim undoes it. */
static bool is_attached_by_sibling(const struct request *request, const struct resolved_unit *unit)
{
	scoped(arena) struct arena arena = { 0 };
	const char *owner =
		unit->device_count ? journal_owner(JOURNAL_DIR, unit->devices[0].id, &arena) : NULL;
	struct record record;
	struct error ignored;

	return owner && journal_read(JOURNAL_DIR, owner, &arena, &record, &ignored) == 0 &&
	       record.state == RECORD_ATTACHED &&
	       str_eq(record.container_id, request->container_id) &&
	       !str_eq(record.ifname, request->ifname);
}

static int refuse_excess(const struct request *request, const struct answer *answer,
			 struct error *err)
{
	const char *resource = answer->units[0].resource_name;

	return error_set(err, -EINVAL,
			 "pod %s/%s names networks of %s more often than the %zu that it requests; "
			 "remove one from its k8s.v1.cni.cncf.io/networks annotation, or request "
			 "\"%s: %zu\" in its resources.limits",
			 str_or(request->pod.namespace, ""), str_or(request->pod.name, ""),
			 resource, answer->unit_count, resource, answer->unit_count + 1);
}

int units_choose(const struct request *request, const struct network *network,
		 const char *device_id, struct arena *arena, struct answer *answer,
		 struct error *err)
{
	/* Slots of a shared pool are only a count, and each attachment has children of its own. */
	if (!answer->unit_count || answer->units[0].shared || (device_id && !network->all_units))
		return 0;

	const struct strings passed =
		network->all_units ? multus_passed_ids(request->container_id,
						       answer->units[0].resource_name, arena)
				   : (struct strings){ 0 };
	struct resolved_unit *chosen = arena_new(arena, struct resolved_unit, answer->unit_count);
	size_t count = 0;

	for_each(unit, answer->units, answer->unit_count) {
		if (device_id && str_eq(unit->device_id, device_id))
			chosen[count++] = *unit;
	}

	const bool has_own = count;

	for_each(unit, answer->units, answer->unit_count) {
		if ((has_own && str_eq(unit->device_id, device_id)) ||
		    strings_have(&passed, unit->device_id) || is_attached_by_sibling(request, unit))
			continue;
		chosen[count] = *unit;
		chosen[count++].spare = has_own;
	}
	if (!count)
		return refuse_excess(request, answer, err);
	if (network->all_units) {
		answer->units = chosen;
		answer->unit_count = count;
	}
	return 0;
}
