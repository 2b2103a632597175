#include "pkg/tools/inspect/offline_view.h"

#include <errno.h>

#include "pkg/daemon/container/recover.h"
#include "pkg/daemon/model/allocations/reconcile.h"
#include "pkg/daemon/model/ledger/allocation_files.h"
#include "pkg/daemon/model/ledger/ledger.h"

void drop_offline_view(struct offline_view *offline)
{
	drop_view(&offline->view);
	drop_health(&offline->health);
	drop_allocations(&offline->allocations);
	drop_arena(&offline->arena);
}

static struct view *read_state(const struct options *options, struct offline_view *out)
{
	scoped(mem) char *path = ledger_path(options->state_dir);
	scoped(mem) char *rows = allocation_files_dir(options->state_dir);
	struct view *view = NULL;
	struct error err;
	int version = ledger_load(path, &view, &out->allocations, &err);

	if (version < 0)
		out->ledger_trouble = err;
	if (version != 1 &&
	    allocation_files_load(rows, 0, &out->allocations, &out->ledger_trouble, &err) < 0)
		out->ledger_trouble = err;
	return view ? view : view_new(NULL);
}

/* As the daemon would, but from the checkpoint alone, and in memory. */
static void update_allocations(const struct options *options, struct recovery recovery,
			       const struct attachment_summaries *journal,
			       struct allocations *table)
{
	scoped(assignments) struct assignments report = { .asked_ms = 1,
							  .list_error.code = -ENOENT };
	struct arena *arena = &report.arena;
	const struct rundirs rundirs = { .root = arena_printf(arena, "%s/" RUNDIRS_NAME,
							      options->state_dir) };

	recovery.rundirs = &rundirs;
	assignments_add_checkpoint(&report, KUBELET_CHECKPOINT);
	recover_allocations(&recovery, table, &report);
	allocations_reconcile(table, &report);
	if (journal->error.code)
		return;

	const struct strings attached = attached_functions(journal, arena);
	const struct strings away = functions_away(recovery.inventory, arena);

	allocations_detach(table, &attached, &away);
}

static int read_host(const struct options *options, const struct config *config,
		     struct inventory **out, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	struct scan_extras extras = { .vf_pkeys = true, .vf_links = true };

	switching_add_extras(config, &extras, &arena);
	if (inventory_scan(options->host_root, extras, out, err) < 0)
		return err->code;
	if (switching_needs_bridges(config))
		(*out)->bridges = bridges_read(options->ovs_socket, &(*out)->arena);
	return 0;
}

int offline_view_compute(const struct options *options, struct offline_view *out, struct error *err)
{
	scoped(shared) struct shared *config = NULL;
	struct inventory *inventory = NULL;
	struct config *parsed = NULL;

	if (config_load(options->config_file, options->resource_prefix, &parsed, err) < 0 ||
	    share_config(parsed, &config, err) < 0 ||
	    read_host(options, parsed, &inventory, err) < 0)
		return err->code;

	scoped(shared) struct shared *snapshot = share_inventory(inventory);
	scoped(view) struct view *previous = read_state(options, out);

	inventory_recall(inventory, previous->inventory);
	health_observe_all(&out->health, inventory, 0, 0);
	journal_summarize(options->cni_state_dir, &out->arena, &out->journal);
	update_allocations(options,
			   (struct recovery){ .inventory = inventory,
					      .config = parsed,
					      .pools = &previous->pools },
			   &out->journal, &out->allocations);

	const struct view_inputs inputs = {
		.inventory = snapshot,
		.config = config,
		.previous = previous,
		.health = &out->health,
		.allocations = &out->allocations,
		.explain = true,
	};

	if (view_compute(&inputs, &out->view, err) < 0)
		return error_wrap(err, "%s", str_or(options->config_file, "the default config"));
	return 0;
}

struct binding *offline_view_bindings(const struct offline_view *offline, struct arena *arena,
				      size_t *count)
{
	struct binding *list = NULL;

	*count = 0;
	for (size_t r = 0; r < offline->allocations.count; r++) {
		const struct allocation *row = offline->allocations.rows[r];

		for_each(function, row->functions, row->function_count) {
			if (!row->binds_late || function->inherited)
				continue;

			const char *note = view_misalignment(offline->view, function);

			if (allocation_is_exclusive(row))
				*arena_push(arena, list, *count) =
					(struct binding){ row, function, function->unit, note };
			for (size_t i = 0; !allocation_is_exclusive(row) && i < row->ids.count; i++)
				*arena_push(arena, list, *count) =
					(struct binding){ row, function, row->ids.items[i], note };
		}
	}
	return list;
}

struct holdings offline_view_holdings(const struct offline_view *offline, struct arena *arena)
{
	const struct holding_inputs inputs = {
		.table = &offline->allocations,
		.journal = &offline->journal,
		.inventory = offline->view->inventory,
		.rails = &offline->view->rails,
	};

	return holdings_join(&inputs, arena);
}

const char *holding_pod(const struct holding *holding, struct arena *arena)
{
	if (!holding->pod_name)
		return NULL;
	return arena_printf(arena, "%s/%s", str_or(holding->pod_namespace, ""), holding->pod_name);
}

struct strings holding_addresses(const struct holding *holding, struct arena *arena)
{
	struct strings texts = { 0 };

	for_each(address, holding->addresses, holding->address_count)
		strings_add(arena, &texts, arena_strdup(arena, ip_cidr(address).text));
	return texts;
}

void inspect_notices(const struct offline_view *offline, struct notices *out)
{
	if (offline->ledger_trouble.code)
		notices_add(out, LEVEL_WARNING, "the ledger is left out: %s",
			    offline->ledger_trouble.text);
	if (offline->journal.error.code)
		notices_add(out, LEVEL_WARNING, "some interfaces and addresses are left out: %s",
			    offline->journal.error.text);
	notices_of_view(offline->view, out);
}
