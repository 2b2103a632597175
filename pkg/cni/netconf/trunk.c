#include "pkg/cni/netconf/trunk.h"

#include <errno.h>

#include "pkg/base/document.h"

enum { ABSENT = -1, TRUNK_MAX_ENTRIES = 256 };

/* An entry that adds nothing is refused, because a port with no trunks carries every VLAN. */
static int read_entry(const json_t *entry, struct ovs_trunks *out, struct error *err)
{
	int id = ABSENT, min = ABSENT, max = ABSENT;
	const char *key = NULL;
	const json_t *value = NULL;

	if (!json_is_object(entry))
		return document_refuse("trunk", entry, "objects such as {\"id\": 5}", err);
	json_object_foreach((json_t *)entry, key, value) {
		if (!str_eq_nocase(key, "id") && !str_eq_nocase(key, "minID") &&
		    !str_eq_nocase(key, "maxID"))
			return error_set(err, -EINVAL, "unknown key \"%.64s\"", key);
	}
	if (document_int(entry, "id", 0, OVS_MAX_VLAN, &id, err) < 0 ||
	    document_int(entry, "minID", 0, OVS_MAX_VLAN, &min, err) < 0 ||
	    document_int(entry, "maxID", 0, OVS_MAX_VLAN, &max, err) < 0)
		return err->code;
	if ((min == ABSENT) != (max == ABSENT) || (id == ABSENT && min == ABSENT))
		return error_set(err, -EINVAL, "give \"id\", or both \"minID\" and \"maxID\"");
	if (min > max)
		return error_set(err, -EINVAL, "\"minID\": %d is above \"maxID\": %d", min, max);
	if (id != ABSENT)
		ovs_trunks_add(out, id);
	for (int vlan = min; min != ABSENT && vlan <= max; vlan++)
		ovs_trunks_add(out, vlan);
	return 0;
}

int trunk_read(const json_t *value, struct ovs_trunks *out, struct error *err)
{
	const json_t *entry = NULL;
	size_t i = 0;

	*out = (struct ovs_trunks){ 0 };
	if (value && !json_is_array(value))
		return document_refuse("trunk", value, "a list such as [{\"id\": 5}]", err);
	if (json_array_size(value) > TRUNK_MAX_ENTRIES)
		return error_set(err, -EINVAL, "key \"trunk\" has %zu entries; the limit is %d",
				 json_array_size(value), TRUNK_MAX_ENTRIES);
	json_array_foreach(value, i, entry) {
		if (read_entry(entry, out, err) < 0)
			return error_wrap(err, "trunk[%zu]", i);
	}
	return 0;
}
