/* A host in memory, and the steps that the daemon takes on it, for tests of the pure logic. */
#pragma once

#include <assert.h>
#include <string.h>

#include "pkg/daemon/container/recover.h"
#include "pkg/daemon/model/allocations/reconcile.h"
#include "pkg/daemon/model/pools/place.h"
#include "pkg/daemon/model/view/view.h"

enum { WORLD_RAILS = 4, WORLD_VFS = 3 };

/* Each rail has a switch with one GPU and one PF. Rails 1 and 2 are on NUMA node 0. */
struct world {
	bool port_down[WORLD_RAILS];
	bool vf_gone[WORLD_RAILS][WORLD_VFS];
	bool vf_in_pod[WORLD_RAILS][WORLD_VFS];
	bool exclusive;
	int64_t now_ms;

	struct shared *config;
	struct view *view;
	struct health health;
	struct allocations table;
	struct assignments assignments;
	struct strings attached;
};

static inline void drop_world(struct world *world)
{
	drop_shared(&world->config);
	drop_view(&world->view);
	drop_health(&world->health);
	drop_allocations(&world->table);
	drop_assignments(&world->assignments);
}

/* vf is -1 for the PF. */
static inline void world_add_function(const struct world *world, struct inventory *inventory,
				      int rail, int vf, const struct function *pf)
{
	struct arena *arena = &inventory->arena;
	struct function *function = &inventory->functions[inventory->function_count++];
	const char *id = arena_printf(arena, "0000:%d2:00.%d", rail + 1, vf + 1);
	int number = rail * 10 + vf + 1;
	bool in_pod = pf && world->vf_in_pod[rail][vf];

	*function = (struct function){
		.id = id,
		.pci_address = id,
		.vendor = "abcd",
		.device = pf ? "0002" : "0001",
		.driver = "nic",
		.path = arena_printf(arena, "sys/devices/pci0000:%d0/root/switch/nic/%s", rail + 1,
				     id),
		.kind = pf ? FUNCTION_VF : FUNCTION_PF,
		.numa_node = rail / 2,
		.pf = pf,
		.index = vf,
		.num_vfs = pf ? 0 : WORLD_VFS,
		.link_type = LINK_ETHER,
		.netdevs = arena_new(arena, struct netdev, 1),
		.netdev_count = !in_pod,
		.rdma = arena_new(arena, struct rdma_device, 1),
		.rdma_count = !(in_pod && world->exclusive),
	};
	*function->netdevs = (struct netdev){ .name = arena_printf(arena, "eth%d", number),
					      .link_type = LINK_ETHER,
					      .port = 1 };
	*function->rdma = (struct rdma_device){
		.name = arena_printf(arena, "hca%d", number),
		.uverbs = arena_printf(arena, "uverbs%d", number),
		.ports = arena_new(arena, struct rdma_port, 1),
		.port_count = 1,
	};
	*function->rdma->ports = (struct rdma_port){ .number = 1, .link_type = LINK_ETHER };
	if (!pf)
		function->rdma->ports->state = world->port_down[rail] ? PORT_DOWN : PORT_ACTIVE;
}

static inline struct inventory *world_scan(const struct world *world)
{
	struct inventory *inventory = xcalloc(1, sizeof(*inventory));
	struct arena *arena = &inventory->arena;

	inventory->netns_exclusive = world->exclusive;
	inventory->functions =
		arena_new(arena, struct function, (size_t)WORLD_RAILS * (WORLD_VFS + 1));
	for (int rail = 0; rail < WORLD_RAILS; rail++) {
		const struct function *pf = &inventory->functions[inventory->function_count];
		const char *gpu = arena_printf(arena, "0000:%d1:00.0", rail + 1);

		world_add_function(world, inventory, rail, -1, NULL);
		for (int vf = 0; vf < WORLD_VFS; vf++) {
			if (!world->vf_gone[rail][vf])
				world_add_function(world, inventory, rail, vf, pf);
		}
		*arena_push(arena, inventory->gpus, inventory->gpu_count) = (struct gpu){
			.pci_address = gpu,
			.vendor = "10de",
			.path = arena_printf(arena, "sys/devices/pci0000:%d0/root/switch/gpu/%s",
					     rail + 1, gpu),
			.uuid = arena_printf(arena, "GPU-%d", rail + 1),
			.numa_node = rail / 2,
		};
	}
	return inventory;
}

/* The kubelet reports, and the journal is read. */
static inline void world_report(struct world *world, const struct inventory *inventory,
				const struct pools *pools)
{
	scoped(arena) struct arena arena = { 0 };
	const struct rundirs none = { .root = "/nonexistent" };
	const struct recovery recovery = { .inventory = inventory,
					   .config = shared_config(world->config),
					   .pools = pools,
					   .rundirs = &none };
	const struct strings away = functions_away(inventory, &arena);

	world->assignments.asked_ms = world->now_ms + 1;
	recover_allocations(&recovery, &world->table, &world->assignments);
	allocations_reconcile(&world->table, &world->assignments);
	allocations_detach(&world->table, &world->attached, &away);
}

/* Looks at the host and computes a view: under a new config, or with NULL under the same. */
static inline void world_update(struct world *world, const char *config_text)
{
	struct inventory *inventory = world_scan(world);
	scoped(shared) struct shared *snapshot = share_inventory(inventory);
	scoped(view) struct view *previous = world->view ? take(world->view) : view_new(NULL);
	struct config *config = NULL;
	struct error err;
	int rc = 0;

	if (config_text) {
		drop_shared(&world->config);
		rc = config_parse("test", config_text, strlen(config_text), NULL, &config, &err);
		assert(rc == 0);
		rc = share_config(config, &world->config, &err);
		assert(rc == 0);
	}
	inventory_recall(inventory, previous->inventory);
	health_observe_all(&world->health, inventory, world->now_ms, world->now_ms);
	health_advance(&world->health, world->now_ms);
	world_report(world, inventory, &previous->pools);

	const struct view_inputs inputs = {
		.inventory = snapshot,
		.config = world->config,
		.previous = previous,
		.health = &world->health,
		.allocations = &world->table,
		.explain = true,
	};

	rc = view_compute(&inputs, &world->view, &err);
	assert(rc == 0);
}

static inline void world_hold(struct world *world, const char *pod, const char *resource,
			      const char *id)
{
	const struct assignment holder = { .source = SOURCE_LISTED,
					   .pod_namespace = "default",
					   .pod_name = pod,
					   .container = "main",
					   .resource = resource };

	assignments_add(&world->assignments, &holder, id);
}

static inline void world_release_all(struct world *world)
{
	drop_assignments(&world->assignments);
	world->assignments = (struct assignments){ 0 };
	world->now_ms++;
}

/* What Allocate records. */
static inline struct allocation *world_allocate(struct world *world, const char *resource,
						struct strings ids)
{
	const struct pool *pool = pools_find(&world->view->pools, resource);
	struct allocation draft = { .ids = ids, .made_ms = ++world->now_ms };
	struct error err;
	int rc = pool_draft_allocation(pool, &draft, &err);

	assert(rc == 0);
	allocations_vacate(&world->table, resource, &ids);

	struct allocation *row = allocations_add(&world->table, &draft);

	if (!row->binds_late)
		pool_fill_allocation(pool, row);
	return row;
}

/* Binds the slots of the container that holds this one. */
static inline int world_place(struct world *world, const char *resource, const char *slot,
			      struct error *err)
{
	world_report(world, world->view->inventory, &world->view->pools);

	scoped(arena) struct arena arena = { 0 };
	struct allocation *row = allocations_find(&world->table, resource, slot);
	const struct gpu_lookup lookup = { world->view->inventory, &world->view->pools, NULL,
					   &arena };
	const struct placement placement = {
		.pool = pools_find(&world->view->pools, resource),
		.rails = &world->view->rails,
		.allocations = &world->table,
		.gpus = gpus_of_container(&lookup, &world->assignments, row),
	};
	int rc = pool_place(&placement, row, err);

	world_update(world, NULL);
	return rc;
}
