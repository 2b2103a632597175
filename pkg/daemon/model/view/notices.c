#include "pkg/daemon/model/view/notices.h"

#include <stdarg.h>
#include <stdio.h>

void drop_notices(struct notices *notices)
{
	drop_arena(&notices->arena);
	*notices = (struct notices){ 0 };
}

void notices_add(struct notices *notices, enum log_level level, const char *fmt, ...)
{
	char text[1536];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	*arena_push(&notices->arena, notices->items, notices->count) =
		(struct notice){ level, arena_strdup(&notices->arena, text) };
}

static bool has_rdma(const struct inventory *inventory)
{
	for (size_t i = 0; i < inventory->function_count; i++) {
		if (inventory->functions[i].rdma_count)
			return true;
	}
	return false;
}

static void notice_host(const struct inventory *inventory, struct notices *out)
{
	if (!has_rdma(inventory))
		notices_add(
			out, LEVEL_WARNING,
			"this node has no RDMA device (%zu network functions); one is offered as "
			"soon as its driver is loaded",
			inventory->function_count);
	else if (!inventory->has_rdma_cm)
		notices_add(out, LEVEL_WARNING,
			    "/dev/infiniband/rdma_cm is missing, so containers get none; load the "
			    "rdma_ucm module");
}

static void notice_plane(const struct inventory *inventory, const struct plane *plane,
			 struct notices *out)
{
	const char *tie = plane->number ? NULL : plane->rail->tie;

	if (!plane->pf) {
		notices_add(out, LEVEL_WARNING, "%s: %s", plane->title,
			    str_or(plane->problem, "its PF is missing"));
		return;
	}
	notices_add(out, LEVEL_INFO, "%s is port %d of %s%s%s", plane->title, plane->port,
		    plane->pf->id, tie ? "; " : "", str_or(tie, ""));

	const char *obstacle = plane_vfs_obstacle(inventory, plane, &out->arena);

	if (obstacle)
		notices_add(out, LEVEL_WARNING, "%s: \"numVfs\" is %d, but %s", plane->title,
			    plane->setup->num_vfs, obstacle);
}

static const char *pool_that_has(const struct view *view, const struct function *function)
{
	for_each(pool, view->pools.items, view->pools.count) {
		for_each(member, pool->members, pool->member_count) {
			if (member->function == function)
				return pool->config->resource_name;
		}
	}
	return NULL;
}

static void notice_switching(const struct view *view, const struct plane *plane,
			     struct notices *out)
{
	const struct switching *switching = &plane->switching;
	const char *pool =
		plane->pf && switching_will_renew(plane) ? pool_that_has(view, plane->pf) : NULL;

	if (switching->stage)
		notices_add(out, switching_needs_help(plane) ? LEVEL_WARNING : LEVEL_INFO,
			    "%s is not set up: %s%s%s", plane->title, switching->cause,
			    switching->fix ? "; " : "", str_or(switching->fix, ""));
	if (pool)
		notices_add(out, LEVEL_INFO,
			    "the set-up of %s replaces the RDMA device of %s, so it waits for any "
			    "pods that have it from %s",
			    plane->title, plane->pf->id, pool);
}

static void notice_empty_pool(const struct view *view, const struct pool *pool, struct notices *out)
{
	const char *name = pool->config->resource_name;

	/* notice_host has said that there is no RDMA device. Naming NICs here would mislead. */
	if (pool->vacancy.optional && !has_rdma(view->inventory))
		return;
	if (pool->vacancy.awaits_vfs)
		notices_add(out, LEVEL_INFO, "%s has no devices until the rail policy has made VFs",
			    name);
	else
		notices_add(out,
			    pool_lacks_devices(pool) || pool->problem ? LEVEL_WARNING : LEVEL_INFO,
			    "%s has no devices: %s; see \"rdma-device-plugin inspect\"", name,
			    pool->vacancy.cause);
}

static void notice_pool(const struct pool *pool, struct notices *out)
{
	scoped(arena) struct arena arena = { 0 };
	size_t healthy = pool_count_faults(pool, FAULT_NONE), pinned = 0;
	struct strings reasons = { 0 };

	for (size_t i = 0; i < pool->unit_count; i++) {
		const char *reason =
			reasons.count < 8 ? unit_reason(&pool->units[i], &arena) : NULL;

		pinned += pool->units[i].pinned;
		if (reason && !strings_have(&reasons, reason))
			strings_add(&arena, &reasons, reason);
	}
	if (!pool->foreign)
		notices_add(out, reasons.count ? LEVEL_WARNING : LEVEL_INFO,
			    "%s offers %zu devices, %zu healthy%s%s", pool->config->resource_name,
			    pool->unit_count, healthy, reasons.count ? ": " : "",
			    strings_join(&arena, &reasons, "; "));
	if (pinned)
		notices_add(out, LEVEL_INFO, "%s keeps %zu devices until their pods release them",
			    pool->config->resource_name, pinned);
}

void notices_of_view(const struct view *view, struct notices *out)
{
	for (size_t i = 0; i < view->config->errors.count; i++)
		notices_add(out, LEVEL_ERROR, "%s", view->config->errors.items[i]);
	for (size_t i = 0; i < view->config->warnings.count; i++)
		notices_add(out, LEVEL_WARNING, "%s", view->config->warnings.items[i]);
	notice_host(view->inventory, out);
	for_each(plane, view->rails.planes, view->rails.plane_count)
		notice_plane(view->inventory, plane, out);
	for_each(line, view->degradations.items, view->degradations.count)
		notices_add(out, LEVEL_WARNING, "%s", *line);
	for_each(plane, view->rails.planes, view->rails.plane_count)
		notice_switching(view, plane, out);
	for (size_t i = 0; i < view->pools.count; i++) {
		if (view->pools.items[i].unit_count)
			notice_pool(&view->pools.items[i], out);
		else
			notice_empty_pool(view, &view->pools.items[i], out);
	}
}

void notices_log_new(const struct notices *now, const struct notices *before)
{
	for (size_t i = 0; i < now->count; i++) {
		size_t seen = 0;

		while (seen < before->count &&
		       !str_eq(before->items[seen].text, now->items[i].text))
			seen++;
		if (seen == before->count)
			log_at(now->items[i].level, "%s", now->items[i].text);
	}
}
