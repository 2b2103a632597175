#include "pkg/cni/plan/plan.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "pkg/base/document.h"
#include "pkg/cni/nic/nic.h"
#include "pkg/kernel/netlink/link.h"

static const char *device_id_in(const struct link_settings *settings)
{
	return str_or(settings->device_id, settings->pci_bus_id);
}

const char *plan_device_id(const struct network *network)
{
	return device_id_in(&network->top);
}

static bool is_function(const char *id)
{
	scoped(arena) struct arena scratch = { 0 };

	return nic_id_parse(id, &scratch);
}

static bool names_host_link(const struct link_settings *settings)
{
	return settings->device || settings->hwaddr.len || settings->kernel_path;
}

static bool makes_children(const struct network *network)
{
	return network->attach == ATTACH_MACVLAN || network->attach == ATTACH_IPVLAN ||
	       network->attach == ATTACH_IPOIB;
}

/* Multus injects any resource's ID, such as a shared slot's "7", which names no device. */
static bool names_function(const struct network *network, const struct link_settings *settings)
{
	return !makes_children(network) && is_function(device_id_in(settings));
}

static bool says_enough(const struct network *network, const struct link_settings *settings)
{
	bool may_be_child = network->attach == ATTACH_AUTO || makes_children(network);
	bool may_be_link = network->attach == ATTACH_AUTO || network->attach == ATTACH_HOST_DEVICE;

	return names_function(network, settings) || (may_be_child && settings->master) ||
	       (may_be_link && names_host_link(settings));
}

static bool every_rail_says_enough(const struct network *network)
{
	for (size_t i = 0; i < network->rail_count; i++) {
		if (!network->rails[i].is_base &&
		    !says_enough(network, &network->rails[i].settings))
			return false;
	}
	return true;
}

bool plan_has_selector(const struct network *network)
{
	return network->rail_count ? every_rail_says_enough(network)
				   : says_enough(network, &network->top);
}

/* One function and several rails that name none: the entries are alternatives. */
static bool must_choose_rail(const struct network *network)
{
	for (size_t i = 0; i < network->rail_count; i++) {
		if (network->rails[i].names_device)
			return false;
	}
	return network->rail_count > 1 && names_function(network, &network->top);
}

bool plan_needs_other_units(const struct network *network)
{
	return network->all_units && names_function(network, &network->top);
}

bool plan_wants_daemon(const struct network *network)
{
	if (network->persona != PERSONA_OWN)
		return false;
	return network->resource_name || must_choose_rail(network) ||
	       plan_needs_other_units(network) ||
	       (plan_device_id(network) && !plan_has_selector(network));
}

const char *plan_rail_ifname(const char *first_ifname, const char *rail, int plane,
			     struct arena *arena)
{
	if (plane == UNSET)
		return arena_printf(arena, "%sr%s", first_ifname, rail);
	return arena_printf(arena, "%sr%sp%d", first_ifname, rail, plane);
}

static enum attach attach_for(const struct network *network, const struct link_settings *settings)
{
	if (network->attach != ATTACH_AUTO)
		return network->attach;
	return settings->device_id || names_host_link(settings) ? ATTACH_HOST_DEVICE : ATTACH_AUTO;
}

static bool has_link_of(const struct plan *plan, const struct network *network)
{
	for (size_t i = 0; i < plan->link_count; i++) {
		if (plan->links[i].network->config == network->config)
			return true;
	}
	return false;
}

/* An address can be given once, so the top level's and the pod's go to the first link. */
static void give_addresses(const struct network *network, bool first, bool from_entry,
			   struct link_settings *settings)
{
	const struct pod_runtime_config *runtime_config = &network->runtime_config;

	if (!from_entry || (first && !settings->mac.len))
		settings->mac = first ? network->top.mac : (struct hwaddr){ 0 };
	if (!from_entry || (first && !settings->guid))
		settings->guid = first ? network->top.guid : 0;
	if (first && runtime_config->mac.len)
		settings->mac = runtime_config->mac;
	if (first && runtime_config->guid)
		settings->guid = runtime_config->guid;
}

static struct plan_link *add_link(struct plan *plan, const struct network *network,
				  const struct rail_entry *entry, struct arena *arena)
{
	const bool first = !has_link_of(plan, network);
	struct plan_link *link = arena_push(arena, plan->links, plan->link_count);

	link->network = network;
	link->settings = entry ? entry->settings : network->top;
	link->takes_runtime_config = first && !plan->whole_pod;
	give_addresses(network, first, entry, &link->settings);
	return link;
}

static void add_configured_link(struct plan *plan, const struct network *network,
				const struct rail_entry *entry, struct arena *arena)
{
	struct plan_link *link = add_link(plan, network, entry, arena);
	struct link_settings *settings = &link->settings;
	bool own_master = entry && entry->names_master && !entry->names_device &&
			  network->rail_count > 1 && !must_choose_rail(network);
	bool moves_function = names_function(network, settings) && !own_master;

	settings->device_id = moves_function && !names_host_link(settings)
				      ? nic_id_parse(device_id_in(settings), arena)
				      : NULL;
	link->attach = attach_for(network, settings);
}

static bool is_taken(const struct plan *plan, size_t count, const char *ifname)
{
	for (size_t i = 0; i < count; i++) {
		if (str_eq(plan->links[i].ifname, ifname))
			return true;
	}
	return false;
}

static const char *name_link(const struct plan *plan, size_t position, const char *first_ifname,
			     struct arena *arena)
{
	const char *claimed = plan->links[position].claimed_name;
	size_t before = 0; /* links whose names have the same stem */

	for (size_t i = 0; i < position; i++)
		before += str_eq(plan->links[i].claimed_name, claimed);
	if (plan->whole_pod && !claimed)
		return arena_printf(arena, "rdma%zu", before);
	first_ifname = claimed ?: first_ifname;
	if (!before)
		return first_ifname;

	const char *number = arena_printf(arena, "%zu", before + 1);
	const char *rail = str_or(plan->links[position].settings.rail, number);
	const char *name =
		plan_rail_ifname(first_ifname, rail, plan->links[position].settings.plane, arena);

	/* A pod can hold two VFs of one rail. */
	return is_taken(plan, position, name) ? arena_printf(arena, "%s-%s", name, number) : name;
}

static int finish_link(struct plan *plan, size_t position, const char *first_ifname,
		       struct arena *arena, struct error *err)
{
	struct plan_link *link = &plan->links[position];
	const struct link_settings *settings = &link->settings;
	bool is_rail = settings->rail || plan->link_count > 1 ||
		       (link->network->resource_name && !link->resolved);

	link->source_routing =
		settings->source_routing == UNSET ? is_rail : settings->source_routing;
	link->ifname = name_link(plan, position, first_ifname, arena);
	if (!link_name_is_valid(link->ifname))
		return error_set(err, -EINVAL,
				 "rail \"%s\": interface name \"%s\" is longer than 15 bytes or "
				 "invalid; shorten the interface's or the rail's name",
				 str_or(settings->rail, ""), link->ifname);
	if (plan->whole_pod && is_taken(plan, position, link->ifname))
		return error_set(err, -EINVAL,
				 "two interfaces would be named \"%s\"; give the pod's claims "
				 "another \"interfaceName\"",
				 link->ifname);
	return link_settings_check(settings, err);
}

static int finish(struct plan *plan, const struct request *request, struct arena *arena,
		  struct error *err)
{
	if (plan->link_count > RECORD_MAX_LINKS)
		return error_set(err, -EINVAL, "%zu links in one attachment; the limit is %d",
				 plan->link_count, RECORD_MAX_LINKS);
	for (size_t i = 0; i < plan->link_count; i++) {
		if (request)
			plan->links[i].network_name = request->name;
		if (finish_link(plan, i, request ? request->ifname : NULL, arena, err) < 0)
			return err->code;
	}
	return 0;
}

static int explain_missing_device(const struct network *network, struct error *err)
{
	const char *id = plan_device_id(network);

	if (network->rail_count)
		return error_set(err, -ENODATA,
				 "a rail has no device: give each one a \"master\" or a "
				 "\"deviceID\", or set \"resourceName\"");
	if (network->attach == ATTACH_IPOIB)
		return error_set(err, -ENODATA, "key \"master\" is missing: name the IPoIB link");
	if (network->attach == ATTACH_HOST_DEVICE && network->top.master)
		return error_set(err, -ENODATA,
				 "host-device does not read \"master\"; write \"device\": \"%s\"",
				 network->top.master);
	if (id)
		return error_set(err, -ENODATA,
				 "deviceID \"%.64s\" is not a PCI address or a subfunction: name a "
				 "resource of VFs or PFs, or use \"type\": \"rdma-cni\"",
				 id);
	return error_set(err, -ENODATA,
			 "no device was given: request the resource that the network's "
			 "k8s.v1.cni.cncf.io/resourceName annotation names in the pod's limits, or "
			 "set \"resourceName\", \"deviceID\" or \"%s\"",
			 network->attach == ATTACH_HOST_DEVICE ? "device" : "master");
}

static const struct rail_entry *rail_with_master(const struct network *network, const char *master)
{
	for (size_t i = 0; i < network->rail_count; i++) {
		if (network->rails[i].names_master && !network->rails[i].is_base &&
		    str_eq(network->rails[i].settings.master, master))
			return &network->rails[i];
	}
	return NULL;
}

int plan_from_config(const struct request *request, const struct network *network,
		     const char *pf_netdev, struct arena *arena, struct plan *out,
		     struct error *err)
{
	/* Like the macvlan plugin, it falls back on the link of the default route. */
	bool has_default =
		(network->attach == ATTACH_MACVLAN || network->attach == ATTACH_IPVLAN) &&
		!network->resource_name && !network->rail_count;

	*out = (struct plan){ 0 };
	if (!plan_has_selector(network) && !has_default)
		return explain_missing_device(network, err);
	if (must_choose_rail(network)) {
		const struct rail_entry *entry = rail_with_master(network, pf_netdev);

		if (!entry)
			return error_set(err, -ENODATA,
					 "no rail has the PF of %s as its \"master\"",
					 plan_device_id(network));
		add_configured_link(out, network, entry, arena);
	} else if (!network->rail_count) {
		add_configured_link(out, network, NULL, arena);
	} else {
		for_each(entry, network->rails, network->rail_count) {
			if (!entry->is_base)
				add_configured_link(out, network, entry, arena);
		}
	}
	if (network->resource_name)
		*arena_push(arena, out->resource_names.items, out->resource_names.count) =
			network->resource_name;
	return finish(out, request, arena, err);
}

static int check_rails_exist(const struct network *network, const struct answer *answer,
			     struct error *err)
{
	for (size_t i = 0; answer->node_rails && i < network->rail_count; i++) {
		const char *rail = network->rails[i].settings.rail;

		if (!json_list_has(answer->node_rails, rail))
			return error_set(err, -EINVAL,
					 "unknown rail \"%s\"; `rdma-device-plugin inspect` lists "
					 "this node's rails",
					 rail);
	}
	return 0;
}

/* Without this a rail or plane that was forgotten would come up with no address, and in silence. */
static int check_rail_is_covered(const struct network *network, const struct rail_entry *entry,
				 const struct unit_device *device, struct error *err)
{
	char plane[32] = "";

	if (network->top.ipam || (entry && (!entry->is_base || entry->settings.ipam)))
		return 0;
	if (device->has_plane)
		snprintf(plane, sizeof(plane), "plane %d of ", device->plane);
	for (size_t i = 0; i < network->rail_count; i++) {
		if (network->rails[i].settings.ipam)
			return error_set(
				err, -EINVAL,
				"%s is on %srail \"%s\", which \"rails\" does not list; add "
				"it, or an \"ipam\" at the top level",
				device->id, plane, str_or(device->rail, "(none)"));
	}
	return 0;
}

static bool has_child_of(const struct plan *plan, const struct network *network, const char *master)
{
	for (size_t i = 0; i < plan->link_count; i++) {
		if (plan->links[i].network->config == network->config &&
		    str_eq(plan->links[i].settings.master, master))
			return true;
	}
	return false;
}

/* A top-level master picks the one device of a pool that has it. */
static bool is_others_netdev(const struct resolved_unit *unit, const struct unit_device *device,
			     const char *master)
{
	for (size_t i = 0; i < unit->device_count; i++) {
		if (str_eq(unit->devices[i].netdev, master))
			return !str_eq(device->netdev, master);
	}
	return false;
}

static int add_resolved_link(struct plan *plan, const struct network *network,
			     const struct resolved_unit *unit, const struct unit_device *device,
			     struct arena *arena, struct error *err)
{
	const struct rail_entry *entry = network_rail(network, device->rail, device->plane);
	const char *master =
		str_or(entry ? entry->settings.master : network->top.master, device->netdev);
	const bool child = unit->shared || makes_children(network);

	if (unit->shared && network->attach != ATTACH_AUTO && !makes_children(network))
		return error_set(err, -EINVAL,
				 "%s is shared, so its devices cannot move into a pod; remove "
				 "\"attach\"",
				 unit->resource_name);
	if (child && !master)
		return error_set(err, -EINVAL, "%s of %s has no netdev to make a child of",
				 device->id, unit->resource_name);
	if (child && has_child_of(plan, network, master))
		return 0; /* a bond's members, or several slots of one pool */
	if (child && is_others_netdev(unit, device, master) && !(entry && entry->names_master))
		return 0;
	if (check_rail_is_covered(network, entry, device, err) < 0)
		return err->code;

	struct plan_link *link = add_link(plan, network, entry, arena);
	struct link_settings *settings = &link->settings;

	link->spare = unit->spare && !child;
	link->resolved = str_eq(master, device->netdev) || !child ? device : NULL;
	settings->rail = link->resolved || entry ? device->rail : NULL;
	settings->plane = settings->rail && device->has_plane ? device->plane : UNSET;
	if (device->plane > 0 && entry && entry->settings.plane == UNSET) {
		settings->mac.len = 0; /* the rail's are for its plane 0 */
		settings->guid = 0;
	}
	settings->master = child ? master : NULL;
	settings->device_id = child ? NULL : nic_id_parse(device->id, arena);
	settings->device = settings->kernel_path = NULL;
	settings->hwaddr.len = 0;
	link->attach = attach_for(network, settings);
	if (!child && !settings->device_id)
		return error_set(err, -EINVAL, "the daemon named an unknown device, %s",
				 device->id);
	return 0;
}

static int add_unit(struct plan *plan, const struct network *network,
		    const struct resolved_unit *unit, struct arena *arena, struct error *err)
{
	struct strings *resources = &plan->resource_names;

	if (!unit->device_count)
		return error_set(err, -EAGAIN, "%s has no devices on this node",
				 unit->resource_name);
	if (!strings_have(resources, unit->resource_name))
		*arena_push(arena, resources->items, resources->count) = unit->resource_name;
	for (size_t i = 0; i < unit->device_count && plan->link_count <= RECORD_MAX_LINKS; i++) {
		if (add_resolved_link(plan, network, unit, &unit->devices[i], arena, err) < 0)
			return err->code;
	}
	return 0;
}

int plan_from_answer(const struct request *request, const struct network *network,
		     const struct answer *answer, struct arena *arena, struct plan *out,
		     struct error *err)
{
	*out = (struct plan){ 0 };
	if (!answer->unit_count)
		return error_set(err, -EINVAL,
				 "the pod holds no %s; request it in the pod's limits",
				 str_or(network->resource_name, "such device"));
	if (check_rails_exist(network, answer, err) < 0)
		return err->code;
	for (size_t i = 0; i < answer->unit_count; i++) {
		if (add_unit(out, network, &answer->units[i], arena, err) < 0)
			return err->code;
	}
	if (out->link_count > RECORD_MAX_LINKS && network->all_units && answer->unit_count > 1)
		return error_set(err, -EINVAL,
				 "%zu units of %s need more than the %d links of one attachment; "
				 "name the network once for each unit",
				 answer->unit_count, answer->units[0].resource_name,
				 RECORD_MAX_LINKS);
	return finish(out, request, arena, err);
}

static int check_pool_link(const struct plan_link *link, struct error *err)
{
	if (link->attach == ATTACH_POD || link->attach == ATTACH_RDMA)
		return error_set(err, -EINVAL, "a pool's \"attach\" cannot be \"pod\" or \"rdma\"");
	if (str_eq(json_string_value(document_get(link->settings.ipam, "type")), "whereabouts"))
		return error_set(err, -EINVAL,
				 "whereabouts frees addresses that Multus has not reported, so "
				 "\"attach\": \"pod\" cannot use it; choose another IPAM plugin");
	return 0;
}

/* The units of one pool share one network, which is how add_link knows the first of them. */
static const struct network *earlier_network(const struct plan *plan,
					     const struct resolved_unit *unit)
{
	for (size_t i = 0; i < plan->link_count; i++) {
		if (str_eq(plan->links[i].network->resource_name, unit->resource_name))
			return plan->links[i].network;
	}
	return NULL;
}

static int add_pool_unit(struct plan *plan, const struct answer *answer,
			 const struct resolved_unit *unit, struct arena *arena, struct error *err)
{
	const struct network *network = earlier_network(plan, unit);
	const char *name = path_base(unit->resource_name);
	const size_t before = plan->link_count;

	if (!network) {
		struct network *read = arena_new(arena, struct network, 1);

		if (network_read(unit->network, PERSONA_OWN, NULL, arena, read, err) < 0 ||
		    network_check_isolation_keys(read, err) < 0)
			return err->code;
		network_warn_of_unknown_keys(read);
		read->resource_name = unit->resource_name;
		network = read;
	}
	if (document_string(unit->network, "name", &name, err) < 0)
		return err->code;
	if (!request_id_is_valid(name))
		return error_set(err, -EINVAL, "\"%.64s\" is not a valid network name", name);
	if (check_rails_exist(network, answer, err) < 0 ||
	    add_unit(plan, network, unit, arena, err) < 0)
		return err->code;
	for (size_t i = before; i < plan->link_count; i++) {
		plan->links[i].network_name = name;
		plan->links[i].claimed_name = unit->interface_name;
		if (check_pool_link(&plan->links[i], err) < 0)
			return err->code;
	}
	return 0;
}

int plan_whole_pod(const struct answer *answer, struct arena *arena, struct plan *out,
		   struct error *err)
{
	*out = (struct plan){ .whole_pod = true };
	for (size_t i = 0; i < answer->unit_count; i++) {
		const struct resolved_unit *unit = &answer->units[i];

		if (json_is_object(unit->network) &&
		    add_pool_unit(out, answer, unit, arena, err) < 0)
			return error_wrap(err, "the network of %s", unit->resource_name);
	}
	return finish(out, NULL, arena, err);
}
