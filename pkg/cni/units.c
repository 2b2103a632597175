#include "pkg/cni/units.h"

#include <errno.h>

#include "pkg/cni/client/multus.h"
#include "pkg/common/journal/journal.h"

enum sibling_use { UNUSED, USED_AS_SPARE, USED };

/* By another attachment of the sandbox. What a killed call has left does not count. */
static enum sibling_use sibling_use(const struct request *request, const struct resolved_unit *unit)
{
	scoped(arena) struct arena arena = { 0 };
	const char *owner =
		unit->device_count ? journal_owner(JOURNAL_DIR, unit->devices[0].id, &arena) : NULL;
	struct record record;
	struct error ignored;

	if (!owner || journal_read(JOURNAL_DIR, owner, &arena, &record, &ignored) < 0 ||
	    record.state != RECORD_ATTACHED ||
	    !str_eq(record.container_id, request->container_id) ||
	    str_eq(record.ifname, request->ifname))
		return UNUSED;
	for_each(link, record.links, record.link_count) {
		if (link->spare && str_eq(link->function_id, unit->devices[0].id))
			return USED_AS_SPARE;
	}
	return USED;
}

static int refuse_excess(const struct request *request, const struct answer *answer,
			 struct error *err)
{
	const char *resource = answer->units[0].resource_name;

	if (answer->has_claims)
		return error_set(err, -EINVAL,
				 "pod %s/%s names networks of %s more often than the %zu that it "
				 "claims; remove one from its k8s.v1.cni.cncf.io/networks "
				 "annotation, or raise the claim's \"count\"",
				 str_or(request->pod.namespace, ""), str_or(request->pod.name, ""),
				 resource, answer->unit_count);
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
	const struct resolved_unit *first_spare = NULL;

	for_each(unit, answer->units, answer->unit_count) {
		if ((has_own && str_eq(unit->device_id, device_id)) ||
		    strings_have(&passed, unit->device_id))
			continue;

		const enum sibling_use use = sibling_use(request, unit);

		if (use == UNUSED) {
			chosen[count] = *unit;
			chosen[count].spare = count > 0;
			count++;
		} else if (use == USED_AS_SPARE && !first_spare) {
			first_spare = unit;
		}
	}
	/* Multus passes no ID for a DRA claim's units, so each further network takes a spare. */
	if (!count && first_spare)
		chosen[count++] = *first_spare;
	if (!count)
		return refuse_excess(request, answer, err);
	answer->units = chosen;
	answer->unit_count = count;
	return 0;
}
