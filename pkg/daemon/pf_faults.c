#include "pkg/daemon/pf_faults.h"

#include "pkg/base/json.h"
#include "pkg/common/faults_file.h"
#include "pkg/daemon/container/rundir.h"
#include "pkg/daemon/persist.h"

static void add_fault(json_t *root, const struct member *member)
{
	/* A port that is recovering carries traffic, though it gets no new pods yet. */
	if (!fault_is_of_port(member->fault) || member->fault == FAULT_RECOVERING)
		return;

	const struct function *pf = member->function->pf ? member->function->pf : member->function;
	int port = member->plane ? member->plane->port : 0;
	json_t *entry = NULL;
	size_t i = 0;

	json_array_foreach(json_object_get(root, "faults"), i, entry) {
		if (str_eq(json_text_at(entry, "pf"), pf->pci_address) &&
		    json_int_at(entry, "port", 0) == port)
			return;
	}
	entry = json_append_object(root, "faults");
	json_put_text(entry, "pf", pf->pci_address);
	if (port)
		json_put_int(entry, "port", port);
	json_put_text(entry, "reason", fault_name(member->fault));
	json_put_text(entry, "message", fault_text(member->fault));
}

/* Appends nothing if every PF behind the pools works. */
static void render(const struct pools *pools, struct text *out)
{
	scoped(json) json_t *root = must(json_pack("{s:i}", "version", FAULTS_FILE_VERSION));

	for_each(pool, pools->items, pools->count) {
		for_each(member, pool->members, pool->member_count)
			add_fault(root, member);
		for_each(unit, pool->units, pool->unit_count) {
			for (size_t i = 0; unit->pinned && i < unit->member_count; i++)
				add_fault(root, &unit->members[i]);
		}
	}
	if (json_object_get(root, "faults"))
		json_render(root, JSON_INDENT(2), out);
}

void pf_faults_publish(struct daemon *daemon)
{
	scoped(text) struct text content = { 0 };

	/* Without a state directory, the files may be those of another daemon. */
	if (!persist_is_enabled(daemon))
		return;
	render(&daemon->view->pools, &content);
	rundirs_set_faults(daemon->rundirs, text_str(&content));
}
