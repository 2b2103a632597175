#include "pkg/daemon/container/prepare.h"

#include <errno.h>
#include <sys/stat.h>

#include "pkg/base/file.h"
#include "pkg/base/log.h"
#include "pkg/daemon/container/cdi.h"
#include "pkg/daemon/container/node_folder.h"
#include "pkg/daemon/host/runtime.h"
#include "pkg/kernel/sysfs/sysfs.h"

/* The runtime quotes this name when it fails to mount the directory over a file. */
#define GUARD_NAME "enable-CDI-in-the-container-runtime"

static struct node_source source_of(const struct container_context *context, struct arena *arena)
{
	return (struct node_source){ context->host_root, context->view->inventory, arena };
}

static const char *rundir_of(const struct container_context *context,
			     const struct container_part *part, struct arena *arena)
{
	return rundir_path(context->rundirs, part->pool->config->resource_name, part->ids, arena);
}

static struct strings function_ids(const struct container_devices *devices, struct arena *arena)
{
	struct strings ids = { 0 };

	for (size_t i = 0; i < devices->count; i++)
		strings_add(arena, &ids, devices->items[i].member.id);
	return ids;
}

static int write_rundirs(const struct container_context *context, const struct strings *paths,
			 const struct container_devices *devices, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const struct node_source source = source_of(context, &arena);
	scoped(rundir_files) struct rundir_files files = { 0 };

	rundir_files_render(&source, devices, &files);
	for (size_t i = 0; i < paths->count; i++) {
		if (rundir_write(context->rundirs, paths->items[i], &files, err) < 0)
			return err->code;
	}
	return 0;
}

int prepare_rundirs(const struct container_context *context, const struct strings *paths,
		    const struct container_devices *devices, struct error *err)
{
	scoped(container_devices) struct container_devices live = { 0 };

	container_devices_live(devices, context->host_root, &live);
	return write_rundirs(context, paths, &live, err);
}

static int mount_rundir(const struct container_context *context, const struct container_part *part,
			const struct container_devices *devices, struct container_edits *out,
			struct error *err)
{
	const char *path = rundir_of(context, part, out->arena);

	edits_add_mount(out, RUN_RDMA, path);
	edits_add_variable(out, "NCCL_CONF_FILE", RUN_RDMA "/" NCCL_CONF);
	return write_rundirs(context, &(const struct strings){ &path, 1 }, devices, err);
}

/* Multus does without the file, so a failure is no reason to refuse the pod. */
static void publish_device_info(const struct container_part *part)
{
	struct error err;

	for (size_t i = 0; pool_is_exclusive(part->pool) && i < part->ids->count; i++) {
		const struct unit *unit = pool_unit(part->pool, part->ids->items[i]);

		if (unit && pciinfo_publish(part->pool, unit->id, unit->members, &err) < 0)
			log_warning("%s", err.text);
	}
}

static struct strings nodes_of(const struct node_source *source, const struct pool *pool,
			       const struct container_devices *devices)
{
	struct strings nodes = { 0 };

	for_each(device, devices->items, devices->count)
		nodes_add(source, pool->config, &device->member, &nodes);
	return nodes;
}

static struct strings select_nodes(const struct strings *nodes, bool renumbered,
				   struct arena *arena)
{
	struct strings selected = { 0 };

	for_each(node, nodes->items, nodes->count) {
		if (node_is_renumbered(*node) == renumbered)
			strings_add(arena, &selected, *node);
	}
	return selected;
}

static bool cdi_dir_is_the_hosts(const struct container_context *context)
{
	scoped(mem) char *path = xprintf("%s/" HOST_FILES "/run/cdi", context->host_root);
	struct stat ours, hosts;

	return stat(CDI_DIR, &ours) == 0 && stat(path, &hosts) == 0 &&
	       ours.st_dev == hosts.st_dev && ours.st_ino == hosts.st_ino;
}

enum delivery { BY_PATH, BY_FOLDER, BY_CDI };

/*
 * Nothing tells whether containerd has CDI on, but it reads a folder from 1.5 on. CRI-O always has
 * CDI on, and refuses a privileged container a folder whose container path the host has too.
 */
static enum delivery delivery_of(const struct container_context *context, const struct pool *pool)
{
	if (context->use_cdi)
		return BY_CDI;
	if (!pool_is_exclusive(pool) || !pool->config->traits->run_rdma)
		return BY_PATH;
	if (runtime_is_crio(context->host_root))
		return cdi_dir_is_the_hosts(context) ? BY_CDI : BY_PATH;
	return BY_FOLDER;
}

static const char *folder_of(const struct container_context *context,
			     const struct container_part *part, struct arena *arena)
{
	return rundir_nodes_path(context->rundirs, rundir_of(context, part, arena), arena);
}

static int fill_folder(const struct container_context *context, const struct container_part *part,
		       const struct strings *nodes, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const struct strings renumbered = select_nodes(nodes, true, &arena);

	return node_folder_fill(folder_of(context, part, &arena), context->host_root, &renumbered,
				err);
}

/* Returns false if the folder cannot be made, as without the right to create nodes. */
static bool add_folder(const struct container_context *context, const struct container_part *part,
		       const struct strings *nodes, struct container_edits *out)
{
	const char *folder = folder_of(context, part, out->arena);
	const struct strings others = select_nodes(nodes, false, out->arena);
	size_t position = (size_t)(part->pool - context->view->pools.items);
	struct error err;

	if (fill_folder(context, part, nodes, &err) < 0) {
		log_warning("%s: %s; the pod gets fixed paths, and will not start if its nodes are "
			    "renumbered",
			    part->pool->config->resource_name, err.text);
		dir_remove(folder, &err);
		return false;
	}
	edits_add_node_folder(out, node_folder_target(position, out->arena), folder);
	edits_add_nodes(out, &others, "rw");
	return true;
}

static int add_cdi_names(const struct container_context *context, const struct pool *pool,
			 const struct container_devices *devices, struct container_edits *out,
			 struct error *err)
{
	const struct node_source source = source_of(context, out->arena);
	const struct pools *pools = &context->view->pools;

	for_each(device, devices->items, devices->count) {
		struct strings nodes = { 0 };

		nodes_add(&source, pool->config, &device->member, &nodes);
		if (nodes.count)
			strings_add(out->arena, &out->cdi_names,
				    cdi_member_name(pool, &device->member, out->arena));
	}
	out->cdi_annotation_only = pool->config->traits->cdi_by_annotation;
	/* Where nobody asked for CDI, the kubelet may be one before 1.29 that drops the field. */
	if (out->cdi_names.count && (out->cdi_annotation_only || !context->use_cdi))
		out->cdi_annotation = cdi_annotation_key(pools, pool, out->arena);
	if (cdi_pool_defined(pool->config->resource_name))
		return 0;
	return cdi_write_pool(&source, pools, pool, err);
}

int prepare_edits(const struct container_context *context, const struct container_part *part,
		  const struct container_devices *devices, struct container_edits *out,
		  struct error *err)
{
	const struct node_source source = source_of(context, out->arena);
	const struct pool *pool = part->pool;
	const struct pool_traits *traits = pool->config->traits;
	enum delivery delivery = delivery_of(context, pool);
	scoped(container_devices) struct container_devices live = { 0 };

	container_devices_live(devices, context->host_root, &live);

	const struct strings nodes = nodes_of(&source, pool, &live);

	if (delivery == BY_CDI && add_cdi_names(context, pool, &live, out, err) < 0)
		return err->code;
	if (delivery == BY_FOLDER && !add_folder(context, part, &nodes, out))
		delivery = BY_PATH;
	if (delivery == BY_PATH)
		edits_add_nodes(out, &nodes, traits->may_mknod ? "rwm" : "rw");
	if (pool_is_exclusive(pool)) {
		const struct strings listed =
			traits->ids_as_requested ? *part->ids : function_ids(&live, out->arena);

		pciinfo_add_variables(&source, pool, &listed, &live, out);
		publish_device_info(part);
	}
	if (!traits->run_rdma)
		return 0;
	if (mount_rundir(context, part, &live, out, err) < 0)
		return err->code;
	return rundir_note_nodes(rundir_of(context, part, out->arena), &source, &live,
				 delivery == BY_PATH, err);
}

/*
 * A runtime with CDI off ignores CDI names, and would start the container with no device. So the
 * edits have a mount that cannot succeed, and the CDI spec replaces it. CRI-O always has CDI on,
 * and may apply the kubelet's mounts after the spec's.
 */
static int add_guard(const struct container_context *context, struct container_edits *out,
		     struct error *err)
{
	const char *guard = arena_printf(out->arena, "%s/" GUARD_NAME, context->state_dir);

	if (runtime_is_crio(context->host_root))
		return 0;
	edits_add_mount(out, RUN_RDMA "/" NCCL_CONF, guard);
	return dir_make(guard, 0755, err);
}

int prepare_unbound_edits(const struct container_context *context,
			  const struct container_part *part, struct container_edits *out,
			  struct error *err)
{
	strings_add(out->arena, &out->cdi_names, cdi_slots_name(part->cdi_name, out->arena));
	publish_device_info(part);
	if (mount_rundir(context, part, &(const struct container_devices){ 0 }, out, err) < 0)
		return err->code;
	return add_guard(context, out, err);
}

static int require_verbs(const struct container_devices *live, struct error *err)
{
	for_each(device, live->items, live->count) {
		if (device->lacks_verbs)
			return error_set(err, -ENODEV, "%s has no verbs node now",
					 device->member.id);
	}
	return 0;
}

/* Runtimes read specs in the background, so this one may still have the spec that was replaced. */
static int start_later(struct error *err)
{
	return error_set(err, -EAGAIN,
			 "the container's device nodes have changed; the next attempt to start it "
			 "will have the new ones");
}

int prepare_bound_spec(const struct container_context *context, const struct container_part *part,
		       const struct container_devices *devices, struct error *err)
{
	scoped(container_devices) struct container_devices live = { 0 };
	struct arena *arena = &live.arena;
	const struct node_source source = source_of(context, arena);
	struct container_edits edits = { .arena = arena };
	bool replaced = false;

	container_devices_live(devices, context->host_root, &live);
	if (require_verbs(&live, err) < 0)
		return err->code;

	const struct strings nodes = nodes_of(&source, part->pool, &live);
	const struct strings ids = function_ids(&live, arena);

	if (!nodes.count)
		return error_set(err, -ENODEV, "the devices bound to this container have left %s",
				 part->pool->config->resource_name);
	edits_add_nodes(&edits, &nodes, "rw");
	edits_add_mount(&edits, RUN_RDMA "/" NCCL_CONF,
			arena_printf(arena, "%s/" NCCL_CONF, rundir_of(context, part, arena)));
	if (pool_is_exclusive(part->pool))
		pciinfo_add_variables(&source, part->pool, &ids, &live, &edits);
	publish_device_info(part);
	if (cdi_write_slots(part->cdi_name, &edits, &replaced, err) < 0)
		return err->code;
	return replaced ? start_later(err) : 0;
}

static void add_pool_variables(const struct node_source *source, const struct pool *pool,
			       const struct container_devices *all, struct container_edits *out)
{
	scoped(container_devices) struct container_devices devices = { 0 };

	for_each(device, all->items, all->count) {
		if (device->pool == pool)
			*arena_push(&devices.arena, devices.items, devices.count) = *device;
	}

	const struct strings ids = function_ids(&devices, &devices.arena);

	pciinfo_add_variables(source, pool, &ids, &devices, out);
}

int prepare_claim_spec(const struct container_context *context, const struct container_part *part,
		       const struct container_devices *own, const struct container_devices *all,
		       struct error *err)
{
	scoped(container_devices) struct container_devices live_own = { 0 };
	scoped(container_devices) struct container_devices live_all = { 0 };
	const struct node_source source = source_of(context, &live_own.arena);
	struct container_edits edits = { .arena = &live_own.arena };
	bool replaced = false;

	container_devices_live(own, context->host_root, &live_own);
	container_devices_live(all, context->host_root, &live_all);
	if (pool_is_exclusive(part->pool) && require_verbs(&live_own, err) < 0)
		return err->code;

	const struct strings nodes = nodes_of(&source, part->pool, &live_own);

	if (!nodes.count)
		return error_set(err, -ENODEV, "the claim's devices have left %s",
				 part->pool->config->resource_name);
	edits_add_nodes(&edits, &nodes, "rw");
	if (pool_is_exclusive(part->pool))
		add_pool_variables(&source, part->pool, &live_all, &edits);
	publish_device_info(part);
	if (mount_rundir(context, part, &live_all, &edits, err) < 0 ||
	    rundir_note_nodes(rundir_of(context, part, edits.arena), &source, &live_own, false,
			      err) < 0)
		return err->code;
	return cdi_write_slots(part->cdi_name, &edits, &replaced, err);
}

/* A running pod may have CDI names from a time when the daemon's flags were different. */
static bool has_spec(const struct container_context *context, const struct pool *pool)
{
	return delivery_of(context, pool) == BY_CDI ||
	       (pool->config->traits->run_rdma && cdi_pool_defined(pool->config->resource_name));
}

static int renew_folder(const struct container_context *context, const struct container_part *part,
			const struct container_devices *live, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const struct node_source source = source_of(context, &arena);
	const struct strings nodes = nodes_of(&source, part->pool, live);
	const char *folder = folder_of(context, part, &arena);

	if (file_exists(AT_FDCWD, folder))
		return fill_folder(context, part, &nodes, err);

	/*
	 * The folder was deleted, or the pod has fixed paths. If it needs one, the runtime says so.
	 */
	if (delivery_of(context, part->pool) == BY_FOLDER &&
	    fill_folder(context, part, &nodes, err) < 0)
		dir_remove(folder, err);
	return 0;
}

int prepare_nodes(const struct container_context *context, const struct container_part *part,
		  const struct container_devices *devices, struct error *err)
{
	scoped(container_devices) struct container_devices live = { 0 };
	const struct node_source source = source_of(context, &live.arena);
	const struct pool *pool = part->pool;

	container_devices_live(devices, context->host_root, &live);
	if (rundir_check_nodes(rundir_of(context, part, &live.arena), &source, &live, err) < 0)
		return err->code;
	if (pool_is_exclusive(pool) &&
	    (require_verbs(&live, err) < 0 || renew_folder(context, part, &live, err) < 0))
		return err->code;
	if (!has_spec(context, pool) || cdi_pool_gives(&source, pool, &live))
		return 0;
	if (cdi_write_pool(&source, &context->view->pools, pool, err) < 0)
		return err->code;
	/* A pool's spec can omit a device, and then another attempt would find it no different. */
	return cdi_pool_gives(&source, pool, &live) ? start_later(err) : 0;
}

int prepare_pool_spec(const struct container_context *context, const struct pool *pool,
		      struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const struct node_source source = source_of(context, &arena);

	if (pool->foreign || !has_spec(context, pool))
		return 0;
	return cdi_write_pool(&source, &context->view->pools, pool, err);
}
