#include "pkg/daemon/model/allocations/holdings.h"

struct join {
	const struct holding_inputs *in;
	struct arena *arena;
	bool **matched; /* for each link of each attachment: a row accounts for it */
	struct holdings out;
};

/* A pod can have the name of an earlier one, so UIDs decide where both sides have one. */
bool attachment_is_of_pod(const struct attachment_summary *attachment, const struct allocation *row)
{
	if (attachment->pod_uid && row->pod_uid && (row->checkpointed || allocation_is_claim(row)))
		return str_eq(attachment->pod_uid, row->pod_uid);
	return row->pod_name && str_eq(attachment->pod_name, row->pod_name) &&
	       str_eq(attachment->pod_namespace, row->pod_namespace);
}

static void add(struct join *join, struct holding holding)
{
	const struct function *function = inventory_find(join->in->inventory, holding.function);

	holding.plane = function ? rails_plane_of(join->in->rails, function) : NULL;
	if (holding.plane)
		holding.rail = holding.plane->rail->name;
	*arena_push(join->arena, join->out.items, join->out.count) = holding;
}

static void add_link(struct join *join, struct holding holding,
		     const struct attachment_summary *attachment, const struct attached_link *link)
{
	holding.pod_namespace = str_or(holding.pod_namespace, attachment->pod_namespace);
	holding.pod_name = str_or(holding.pod_name, attachment->pod_name);
	holding.pod_uid = str_or(holding.pod_uid, attachment->pod_uid);
	holding.attachment = attachment;
	holding.link = link;
	holding.rail = link->rail;
	holding.interface = link->ifname;
	holding.addresses = link->addresses;
	holding.address_count = link->address_count;
	add(join, holding);
}

/* Shared pools can overlap, so an attachment that names resources belongs only to those. */
static bool serves(const struct attachment_summary *attachment, const struct allocation *row)
{
	return attachment_is_of_pod(attachment, row) &&
	       (!attachment->resource_names.count ||
		strings_have(&attachment->resource_names, row->resource));
}

/* A chained RDMA plugin has a record of its own for the same interface. */
static bool has_interface(const struct holdings *list, size_t from, const char *ifname)
{
	for (size_t i = from; i < list->count; i++) {
		if (str_eq(list->items[i].interface, ifname))
			return true;
	}
	return false;
}

static void add_function(struct join *join, const struct allocation *row,
			 const struct held_function *function)
{
	const struct attachment_summaries *journal = join->in->journal;
	const size_t before = join->out.count;
	const struct holding holding = {
		.row = row,
		.pod_namespace = row->pod_namespace,
		.pod_name = row->pod_name,
		.pod_uid = row->pod_uid,
		.container = row->container,
		.claim = row->claim.name,
		.resource = row->resource,
		.unit = function->unit,
		.function = function->id,
		.shared = !allocation_is_exclusive(row),
		.released = allocation_is_released(row),
	};

	for (size_t a = 0; a < journal->count; a++) {
		const struct attachment_summary *attachment = &journal->items[a];
		const size_t count = serves(attachment, row) ? attachment->link_count : 0;

		for (size_t l = 0; l < count; l++) {
			const struct attached_link *link = &attachment->links[l];

			if (!str_eq(link->function_id, function->id))
				continue;
			join->matched[a][l] = true;
			if (!has_interface(&join->out, before, link->ifname))
				add_link(join, holding, attachment, link);
		}
	}
	if (join->out.count == before)
		add(join, holding);
}

static void add_unmatched(struct join *join, const struct attachment_summary *attachment,
			  const bool *matched)
{
	for (size_t i = 0; attachment->finished && i < attachment->link_count; i++) {
		const struct attached_link *link = &attachment->links[i];

		if (link->function_id && !matched[i])
			add_link(join,
				 (struct holding){ .function = link->function_id,
						   .shared = link->master },
				 attachment, link);
	}
}

static int compare_holdings(const void *a, const void *b)
{
	const struct holding *left = a, *right = b;
	const char *const keys[][2] = {
		{ left->pod_namespace, right->pod_namespace },
		{ left->pod_name, right->pod_name },
		{ left->pod_uid, right->pod_uid },
		{ left->container, right->container },
		{ left->resource, right->resource },
		{ left->rail, right->rail },
		{ left->function, right->function },
		{ left->interface, right->interface },
	};
	int order = 0;

	for (size_t i = 0; !order && i < ARRAY_SIZE(keys); i++)
		order = str_compare_natural(str_or(keys[i][0], ""), str_or(keys[i][1], ""));
	return order;
}

struct holdings holdings_join(const struct holding_inputs *inputs, struct arena *arena)
{
	const struct attachment_summaries *journal = inputs->journal;
	struct join join = { inputs, arena, arena_new(arena, bool *, journal->count), { 0 } };

	for (size_t i = 0; i < journal->count; i++)
		join.matched[i] = arena_new(arena, bool, journal->items[i].link_count);
	for (size_t i = 0; i < inputs->table->count; i++) {
		const struct allocation *row = inputs->table->rows[i];

		for_each(function, row->functions, row->function_count)
			add_function(&join, row, function);
	}
	for (size_t i = 0; i < journal->count; i++)
		add_unmatched(&join, &journal->items[i], join.matched[i]);
	if (join.out.count)
		qsort(join.out.items, join.out.count, sizeof(*join.out.items), compare_holdings);
	return join.out;
}
