/* Which functions a pool's config admits, and why not the others. */
#include "pkg/daemon/model/pools/steps.h"

#include <stdarg.h>
#include <stdio.h>

#include "pkg/daemon/model/rails/condition.h"

static const char *const kind_names[] = {
	[FUNCTION_PF] = "PF",
	[FUNCTION_VF] = "VF",
	[FUNCTION_SF] = "subfunction",
};

static bool takes_kind(const struct pool_config *config, const struct function *function)
{
	/* In a guest, a VF is the whole adapter. */
	bool stands_for_pf = function->kind == FUNCTION_VF && !function->pf;

	return (config->kinds & 1U << function->kind) ||
	       (stands_for_pf && (config->kinds & 1U << FUNCTION_PF));
}

/* Both states are from one scan, so a PF that has since come back is not held against its VF. */
static bool port_lags_pf(const struct function *vf)
{
	const struct rdma_port *own = function_port(vf, 1);
	const struct rdma_port *pf = vf->pf ? function_port(vf->pf, 1) : NULL;

	return own && pf && pf->state == PORT_ACTIVE && own->state != PORT_ACTIVE &&
	       own->state != PORT_UNKNOWN;
}

/* What would keep a VF from working in the next pod, whatever its PF's port does. */
static enum fault vf_fault(const struct draft *draft, const struct function *function)
{
	const struct rdma_device *device = function_verbs_device(function);
	enum fault fault = FAULT_NONE;

	if (function->kind != FUNCTION_VF || !device)
		return FAULT_NONE;
	if (device->lacks_guid)
		fault = FAULT_NO_GUID;
	else if (function->link_disabled)
		fault = FAULT_LINK_DISABLED;
	else if (port_lags_pf(function))
		fault = FAULT_VF_PORT_DOWN;

	/* The CNI may be changing just these things, on the way into a pod or out of it. */
	return fault != FAULT_NONE && map_find(&draft->in->allocations->attached, function->id)
		       ? FAULT_NONE
		       : fault;
}

static enum fault port_fault(const struct draft *draft, const struct member *member,
			     const struct function *pf)
{
	const struct pool_inputs *in = draft->in;

	if (member->rail && rail_balances_in_hardware(member->rail))
		return rail_health(member->rail, in->health, in->inventory).fault;
	return health_of(in->health, in->inventory, pf, member->plane ? member->plane->port : 0);
}

static enum fault member_fault(const struct draft *draft, const struct pool *pool,
			       const struct member *member)
{
	const struct function *function = member->function;
	const struct function *pf = function->pf ? function->pf : function;
	const struct rdma_device *device = function_verbs_device(function);
	bool in_pod = function->netdev_recalled || function->rdma_recalled;

	if (!function->driver)
		return FAULT_MISSING;
	/* In exclusive mode a held RDMA device is invisible, and a lost ledger cannot recall it. */
	if (!device && member->wants_rdma && !draft->in->inventory->netns_exclusive &&
	    !function->user_node)
		return FAULT_NO_RDMA;
	if (member->plane && (function->pf ? switching_culprit(member->plane) != NULL
					   : switching_will_renew(member->plane)))
		return FAULT_NOT_SET_UP;
	/* Held VFs too, or the kubelet would pass each one straight on to the next pod. */
	if (function->kind == FUNCTION_VF && member->plane && member->plane->pf == pf &&
	    plane_awaits_resize(draft->in->inventory, member->plane))
		return FAULT_RESIZING;
	if (function->being_prepared)
		return FAULT_BEING_PREPARED;

	const enum fault own = pool->config->traits->prepares_devices && !in_pod
				       ? vf_fault(draft, function)
				       : FAULT_NONE;

	if (own == FAULT_NO_GUID || own == FAULT_LINK_DISABLED)
		return own;

	enum fault fault = port_fault(draft, member, pf);

	if (function->pf || !pool_is_exclusive(pool))
		return fault == FAULT_NONE ? own : fault;

	/* The port is the pod's own, and an Ethernet one is down until a pod raises it. */
	bool idle = fault == FAULT_ADMIN_DOWN ||
		    (function->kind == FUNCTION_VF && function->link_type != LINK_INFINIBAND);

	return in_pod || idle ? FAULT_NONE : fault;
}

void locate_member(const struct draft *draft, const struct pool *pool, struct member *member)
{
	member->function = inventory_find(draft->in->inventory, member->id);
	member->plane =
		member->function ? rails_plane_of(draft->in->rails, member->function) : NULL;
	member->rail = member->plane ? member->plane->rail : NULL;
	member->fault = member->function ? member_fault(draft, pool, member) : FAULT_MISSING;
}

/* Why a function that the selectors match is of no use to the pool, or NULL. */
static const char *why_unusable(const struct pool *pool, const struct function *function,
				const struct selector *selector)
{
	/* A function that was in a pod before any ledger saw it still counts towards capacity. */
	bool in_pod = function->rdma_elsewhere && pool_is_exclusive(pool);
	bool needs_rdma = !pool->config->traits->rdma_optional && !in_pod;

	if (!function->driver)
		return "no driver is bound to it";
	if (needs_rdma && !function->rdma_count)
		return "it has no RDMA device";
	if (needs_rdma && !function_verbs_device(function))
		return "its RDMA device has no uverbs node; load the ib_uverbs module";
	if (!pool_is_exclusive(pool))
		return NULL;
	if (function->kind == FUNCTION_PF && function->num_vfs > 0)
		return "it is a PF that has VFs";
	if (function->host_use && !strings_have(&selector->pci_addresses, function->id))
		return function->host_use;
	return NULL;
}

PRINTF_LIKE(3, 4)
static enum refusal refuse(struct text *why, enum refusal refusal, const char *fmt, ...)
{
	char reason[512];
	va_list args;

	va_start(args, fmt);
	vsnprintf(reason, sizeof(reason), fmt, args);
	va_end(args);
	text_printf(why, "%s", reason);
	return refusal;
}

enum refusal pool_refusal(const struct draft *draft, const struct pool *pool,
			  const struct function *function, struct text *why)
{
	const struct pool_config *config = pool->config;

	if (!takes_kind(config, function))
		return refuse(why, REFUSAL_KIND, "it is a %s", kind_names[function->kind]);

	const struct selector *selector = selectors_match(&config->selectors, function, why);

	if (!selector)
		return selectors_name(&config->selectors, function) ? REFUSAL_NOT_MATCHED
								    : REFUSAL_NOT_NAMED;

	const struct plane *plane = rails_plane_of(draft->in->rails, function);
	const struct rail *rail = plane ? plane->rail : NULL;
	const char *unusable = why_unusable(pool, function, selector);
	const char *owner = *owner_of(draft, function);

	if (config->rails.count && !(rail && strings_have(&config->rails, rail->name)))
		return refuse(why, REFUSAL_RAIL, "it is not on a rail that \"rails\" lists");
	if (config->allocation == ALLOCATION_BUNDLE && !rail)
		return refuse(why, REFUSAL_RAIL, "it is on no rail");
	if (plane && !plane_is_offered(plane))
		return refuse(why, REFUSAL_RAIL,
			      "it is on %s, and with \"multiplane\": \"hardware\" only plane 0 is "
			      "offered",
			      plane->title);
	if (unusable && unusable == function->host_use && function->network_manager)
		return refuse(why, REFUSAL_UNUSABLE,
			      "the host uses it (%s) through NetworkManager; if it is meant for "
			      "pods, mark it unmanaged",
			      unusable);
	if (unusable && unusable == function->host_use)
		return refuse(why, REFUSAL_UNUSABLE,
			      "the host uses it (%s); name it in \"pciAddresses\" "
			      "to offer it all the same",
			      unusable);
	if (unusable)
		return refuse(why, REFUSAL_UNUSABLE, "%s", unusable);
	if (config->one_link_type && function->link_type != draft->link_type)
		return refuse(why, REFUSAL_UNUSABLE, "the pool holds one link type, %s",
			      link_type_name(draft->link_type));
	if (pool_is_exclusive(pool) && owner)
		return refuse(why, REFUSAL_TAKEN, "the earlier pool %s has it", owner);
	return REFUSAL_NONE;
}

static void consider(struct draft *draft, struct pool *pool, const struct function *function)
{
	const struct pool_config *config = pool->config;
	scoped(text) struct text why = { 0 };

	if (!draft->in->explain && !takes_kind(config, function))
		return;
	if (pool_refusal(draft, pool, function, &why) != REFUSAL_NONE)
		return exclude(draft, pool, function->id, "%s", text_str(&why));
	if (pool_is_exclusive(pool))
		*owner_of(draft, function) = config->resource_name;

	const struct selector *selector = selectors_match(&config->selectors, function, NULL);
	struct member *member = arena_push(draft->arena, pool->members, pool->member_count);

	member->id = function->id;
	member->wants_rdma = !config->traits->rdma_optional || selector->is_rdma;
	member->wants_vhost_net = selector->need_vhost_net;
	locate_member(draft, pool, member);
}

static enum link_type only_link_type(const struct draft *draft, const struct pool *pool)
{
	const struct inventory *inventory = draft->in->inventory;

	for (size_t i = 0; i < inventory->function_count; i++) {
		const struct function *function = &inventory->functions[i];

		if (function->link_type == LINK_INFINIBAND && takes_kind(pool->config, function) &&
		    (function_verbs_device(function) || function->rdma_elsewhere) &&
		    !function->host_use && !function->no_fabric)
			return LINK_INFINIBAND;
	}
	return LINK_ETHER;
}

void choose_members(struct draft *draft, struct pool *pool)
{
	const struct inventory *inventory = draft->in->inventory;

	if (pool->config->one_link_type)
		draft->link_type = only_link_type(draft, pool);

	/* RDMA functions come first, so that inspect's first reasons are about them. */
	for (int with_rdma = 1; with_rdma >= 0; with_rdma--) {
		for (size_t i = 0; i < inventory->function_count; i++) {
			if ((inventory->functions[i].rdma_count > 0) == with_rdma)
				consider(draft, pool, &inventory->functions[i]);
		}
	}
	if (pool->member_count > 1)
		qsort(pool->members, pool->member_count, sizeof(*pool->members), member_compare);
}
