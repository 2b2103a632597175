#include <errno.h>

#include "pkg/base/json.h"
#include "pkg/daemon/cniserver/cniserver.h"

struct attachment {
	struct member first; /* first, for member_compare */
	json_t *json;
};

static void describe_device(json_t *out, const struct container_device *device)
{
	const struct function *function = device->member.function;
	const struct rdma_device *rdma = function_verbs_device(function);
	const struct rdma_port *port = member_port(&device->member);
	const struct netdev *netdev = function_netdev(function, port ? port->number : 1);
	const struct plane *plane = device->member.plane;
	const struct bridge_config *bridge =
		function->pf && plane && plane->setup ? &plane->setup->bridge : NULL;
	bool on_bond = netdev && netdev->master_stands_in && !pool_is_exclusive(device->pool);

	answer_put_device(
		out,
		&(const struct unit_device){
			.id = function->id,
			.pci_address = function->pci_address,
			.pf = function->pf ? function->pf->id : function->id,
			.rail = device->member.rail ? device->member.rail->name : NULL,
			.has_plane = plane_is_told(plane),
			.plane = plane ? plane->number : 0,
			.bridge = bridge ? bridge->name : NULL,
			.interface_type = bridge ? bridge->interface_type : NULL,
			.netdev = on_bond  ? netdev->master
				  : netdev ? netdev->name
					   : NULL,
			.rdma_device = rdma ? rdma->name : NULL,
			.port = port ? port->number : 1,
			.link_type = link_type_name(port ? port->link_type : function->link_type),
		});
}

/* A shared pool with no rails stays on offer while some of its PFs are dead or uncabled. */
static bool is_dispensable(const struct container_device *device,
			   const struct container_devices *devices)
{
	if (pool_is_exclusive(device->pool) || device->pool->config->rails.count ||
	    device->member.fault == FAULT_NONE)
		return false;
	for (size_t i = 0; i < devices->count; i++) {
		if (devices->items[i].member.fault == FAULT_NONE)
			return true;
	}
	return false;
}

static int describe_claim(const struct question *request, const struct claim *claim,
			  const struct view *view, struct attachment *out, struct error *err)
{
	const struct pool *pool = pools_find(&view->pools, claim->resource);
	scoped(container_devices) struct container_devices devices = { 0 };

	for (size_t i = 0; pool && i < claim->ids.count; i++) {
		const struct strings id = { &claim->ids.items[i], 1 };

		if (container_devices_add(&devices, pool, claim->rows[i], &id, err) < 0)
			return err->code;
	}
	if (!devices.count)
		return error_set(err, -EAGAIN, "no device stands behind \"%s\" of %s now",
				 claim->ids.items[0], claim->resource);
	out->first = devices.items[0].member;
	json_put_text(out->json, "resourceName", claim->resource);
	json_put_text(out->json, "deviceID", claim->ids.items[0]);
	json_put_text(out->json, "mode", pool_mode_name(pool->config->mode));
	for (size_t i = 0; i < claim->ids.count && claim->rows[i]; i++) {
		json_put_text(out->json, "claim", claim->rows[i]->claim.name);
		json_put_text(out->json, "interfaceName", claim->rows[i]->claim.interface_name);
	}
	if (request->whole_pod)
		json_object_set(out->json, "network", pool->config->network);
	for (size_t i = 0; i < devices.count; i++) {
		if (!is_dispensable(&devices.items[i], &devices))
			describe_device(json_append_object(out->json, "devices"),
					&devices.items[i]);
	}
	return 0;
}

/* The same pod on another node gets its interfaces in the same order. */
static int compare_attachments(const void *a, const void *b)
{
	const struct attachment *left = a, *right = b;
	int order = member_compare(a, b);

	return order ? order
		     : str_compare_natural(json_text_at(left->json, "resourceName"),
					   json_text_at(right->json, "resourceName"));
}

int cniserver_answer(const struct question *request, const struct claims *claims,
		     const struct view *view, json_t **out, struct error *err)
{
	scoped(mem) struct attachment *attachments = xcalloc(claims->count, sizeof(*attachments));
	scoped(json) json_t *unsorted = must(json_object());

	for (size_t i = 0; i < claims->count; i++) {
		attachments[i].json = json_append_object(unsorted, "attachments");
		if (describe_claim(request, &claims->items[i], view, &attachments[i], err) < 0)
			return err->code;
	}
	qsort(attachments, claims->count, sizeof(*attachments), compare_attachments);
	*out = must(json_pack("{s:i, s:b, s:[], s:[]}", "version", CNI_SOCKET_VERSION, "verified",
			      claims->verified, "rails", "attachments"));
	for (size_t i = 0; i < view->rails.count; i++)
		json_array_append_new(json_object_get(*out, "rails"),
				      json_text(view->rails.items[i].name));
	for (size_t i = 0; i < claims->count; i++)
		json_array_append(json_object_get(*out, "attachments"), attachments[i].json);
	return 0;
}
