#include "pkg/daemon/late_binding.h"

#include <errno.h>

#include "pkg/base/log.h"
#include "pkg/daemon/container/container.h"
#include "pkg/daemon/gpu_slices.h"
#include "pkg/daemon/lookup.h"
#include "pkg/daemon/model/pools/place.h"
#include "pkg/daemon/persist.h"
#include "pkg/daemon/publish.h"
#include "pkg/daemon/release.h"

static void log_bindings(const struct allocation *row, size_t from)
{
	scoped(mem) char *holder = row->pod_name
					   ? xprintf("%s/%s", row->pod_namespace, row->pod_name)
					   : xstrdup("an init container");

	for (size_t i = from; i < row->function_count; i++) {
		const struct held_function *function = &row->functions[i];
		const char *slot = str_or(function->unit, row->ids.items[0]);

		if (function->inherited)
			continue;
		if (function->note)
			log_at(str_eq(function->note, NOTE_NO_GPU) ? LEVEL_INFO : LEVEL_WARNING,
			       "%s %s of %s is %s, not aligned: %s", row->resource, slot, holder,
			       function->id, function->note);
		else
			log_info("%s %s of %s is %s, beside GPU %s", row->resource, slot, holder,
				 function->id, function->gpu);
	}
}

static struct gpu_lookup lookup_of(const struct daemon *daemon, struct arena *arena)
{
	return (struct gpu_lookup){ daemon->view->inventory, &daemon->view->pools,
				    gpu_slices_names(daemon), arena };
}

static int place(struct daemon *daemon, struct allocation *row, struct gpu_set gpus, bool strict,
		 struct error *err)
{
	struct placement placement = {
		.rails = &daemon->view->rails,
		.allocations = &daemon->allocations,
		.gpus = gpus,
		.strict = strict,
	};

	if (daemon_find_pool(daemon, row->resource, &placement.pool, err) < 0)
		return err->code;
	if (!pool_takes_bindings(placement.pool) ||
	    pool_is_exclusive(placement.pool) != allocation_is_exclusive(row))
		return error_set(err, -ESTALE,
				 "%s has lost \"allocation\": \"gpu\" since the pod was admitted; "
				 "delete the pod so that it is admitted again",
				 row->resource);
	return pool_place(&placement, row, err);
}

static int place_as_reported(struct daemon *daemon, struct allocation *row,
			     const struct assignments *report, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const struct gpu_lookup lookup = lookup_of(daemon, &arena);

	if (report->list_error.code)
		return error_set(
			err, -EAGAIN,
			"%s has \"allocation\": \"gpu\", which needs the kubelet's PodResources "
			"socket mounted in the daemon's pod: %s",
			row->resource, report->list_error.text);
	return place(daemon, row, gpus_of_container(&lookup, report, row), false, err);
}

int late_bind_claim(struct daemon *daemon, struct allocation *row, const struct pod_devices *pod,
		    const char *request, bool strict, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const struct gpu_lookup lookup = lookup_of(daemon, &arena);
	const size_t before = row->function_count;

	if (!row->binds_late || allocation_is_bound(row))
		return 0;
	if (place(daemon, row, gpus_of_request(&lookup, pod, request), strict, err) < 0)
		return err->code;
	log_bindings(row, before);
	return 0;
}

/* With no report, the row only takes what the pod's other containers have for the same slots. */
static int bind_row(struct daemon *daemon, struct allocation *row, const struct assignments *report,
		    struct error *err)
{
	size_t before = row->function_count;

	if (allocation_is_bound(row))
		return 0;
	allocations_inherit(&daemon->allocations, row);
	if ((report && !allocation_is_bound(row) &&
	     place_as_reported(daemon, row, report, err) < 0) ||
	    persist_binding(daemon, err) < 0) {
		/* The save may have stored this row before it failed on another. */
		row->unsaved |= row->function_count != before;
		row->function_count = before;
		return err->code;
	}
	log_bindings(row, before);
	return 0;
}

/* The other containers of the pod that have some of the same slots. */
static bool is_sibling(const struct allocation *row, const struct allocation *other)
{
	return other != row && other->cdi_name && (other->listed || other->checkpointed) &&
	       allocations_overlap(row, other);
}

/* Siblings that PodResources lists go first, since it shows no plain init container's GPUs. */
static int bind_with_siblings(struct daemon *daemon, struct allocation *row,
			      const struct assignments *report, struct error *err)
{
	const struct allocations *table = &daemon->allocations;

	for (size_t i = 0; i < table->count; i++) {
		struct allocation *other = table->rows[i];

		if (other->listed && is_sibling(row, other) &&
		    bind_row(daemon, other, report, err) < 0)
			return err->code;
	}
	if (bind_row(daemon, row, report, err) < 0)
		return err->code;
	for (size_t i = 0; i < table->count; i++) {
		if (is_sibling(row, table->rows[i]) &&
		    bind_row(daemon, table->rows[i], NULL, err) < 0)
			return err->code;
	}
	return 0;
}

/* Runtimes read specs in the background, so each is written as early as it can be. */
static int write_specs(const struct daemon *daemon, const struct allocation *row, struct error *err)
{
	const struct container_context context = daemon_container_context(daemon);

	for (size_t i = 0; i < daemon->allocations.count; i++) {
		const struct allocation *other = daemon->allocations.rows[i];

		if ((other == row || is_sibling(row, other)) && other->cdi_name &&
		    allocation_is_bound(other) && container_write_spec(&context, other, err) < 0)
			return err->code;
	}
	return 0;
}

int late_bind(struct daemon *daemon, struct allocation *row, const struct assignments *report,
	      struct error *err)
{
	if (!row->binds_late || allocation_is_claim(row))
		return 0;
	if (!allocation_is_bound(row)) {
		int rc = row->cdi_name ? bind_with_siblings(daemon, row, report, err)
				       : container_refuse_unrecorded(row->resource, &row->ids, err);

		/* A sibling may have been bound even if this row was not. */
		publish_update(daemon);
		release_soon(daemon);
		if (rc < 0)
			return rc;
	}
	return write_specs(daemon, row, err);
}
