#include <errno.h>
#include <string.h>

#include "pkg/base/log.h"
#include "pkg/cni/apply/apply.h"
#include "pkg/cni/call.h"
#include "pkg/cni/client/client.h"
#include "pkg/cni/compat/compat.h"
#include "pkg/cni/ipam/ipam.h"
#include "pkg/cni/late_router.h"
#include "pkg/cni/own_ipam.h"
#include "pkg/cni/plan/addresses.h"
#include "pkg/cni/plan/delegation.h"
#include "pkg/cni/result/device_info.h"
#include "pkg/cni/undo/orphan.h"
#include "pkg/cni/undo/salvage.h"
#include "pkg/cni/undo/spare.h"

enum { PROGRAM_MAX_BYTES = 8 * 1024 * 1024 };

struct add {
	struct call *call;
	const struct plan *plan;
	bool has_claims;
	struct netns pod;
	struct undo undo;
	struct record record;
	struct preflight preflight;
	struct apply apply;
	struct ipam ipam;
	struct own_ipam own_ipam;
	struct compat_locks compat_locks;
};

static void drop_add(struct add *add)
{
	drop_ipam(&add->ipam);
	drop_compat_locks(&add->compat_locks);
	drop_netns(&add->pod);
}

static int open_pod(struct add *add)
{
	struct call *call = add->call;

	if (!netns_is_open(&call->host) && call_open_host(call) < 0)
		return call->error.code;
	if (netns_connect(&add->pod, call->request.netns, &call->error) < 0) {
		error_wrap(&call->error, "CNI_NETNS");
		return call_fail(call,
				 call->error.code == -ENOENT ? CNI_BAD_NETNS : CNI_IO_FAILURE);
	}
	if (add->pod.identity.inode == call->host.identity.inode) {
		error_set(&call->error, -EINVAL, "CNI_NETNS is the host's own network namespace");
		return call_fail(call, CNI_BAD_NETNS);
	}
	return 0;
}

static bool takes_lease(const struct plan_link *link)
{
	return plan_address_source(link) == IPAM_PLUGIN && link->attach != ATTACH_RDMA;
}

static int plan_leases(struct add *add)
{
	struct call *call = add->call;
	struct record *record = &add->record;

	for_each(link, add->plan->links, add->plan->link_count) {
		if (!takes_lease(link))
			continue;

		struct record_lease *lease =
			arena_push(&call->arena, record->leases, record->lease_count);

		if (plan_lease(&call->request, link, &call->arena, lease, &call->error) < 0 ||
		    ipam_check_installed(lease, call->request.cni_path, &call->error) < 0) {
			preflight_blame(link, &call->error);
			return call_fail(call, CNI_BAD_CONFIG);
		}
	}
	return 0;
}

/* The runtime may send ADD again after killing one, with no DEL in between. */
static int clear_earlier_attempt(struct add *add)
{
	struct call *call = add->call;

	if (!journal_has(JOURNAL_DIR, call->key))
		return 0;

	int rc = undo_if_orphan(&add->undo, call->key, ORPHAN_IF_UNREACHABLE, &call->error);

	if (rc == 0)
		return error_set(&call->error, -EEXIST,
				 "CNI_IFNAME: %s is attached to this container already",
				 call->request.ifname);
	if (rc < 0)
		return error_set(&call->error, -EAGAIN, "an earlier attempt is not undone yet: %s",
				 call->error.text);
	return 0;
}

static bool is_this_program(const char *path)
{
	scoped(text) struct text own = { 0 };
	scoped(text) struct text other = { 0 };
	struct error ignored;

	return path &&
	       file_read(AT_FDCWD, "/proc/self/exe", PROGRAM_MAX_BYTES, &own, &ignored) == 0 &&
	       file_read(AT_FDCWD, path, own.len, &other, &ignored) == 0 && other.len == own.len &&
	       memcmp(own.bytes, other.bytes, own.len) == 0;
}

static int take_over_from_other_plugins(struct add *add)
{
	struct error *err = &add->call->error;

	if (compat_lock_vfs(&add->compat_locks, &add->record, err) < 0)
		return err->code;
	for (size_t i = 0; i < add->record.link_count; i++) {
		const struct record_link *link = &add->record.links[i];

		if (link->role == ROLE_MOVED && link->function_id &&
		    undo_compat_orphan(&add->undo, link->function_id, add->record.key, err) < 0)
			return err->code;
	}
	return 0;
}

static void release_claims(struct add *add)
{
	struct strings claims = journal_claims_of(JOURNAL_DIR, add->record.key, &add->call->arena);
	struct error ignored; /* a claim without a record gives way to the next call */

	for (size_t i = 0; i < claims.count; i++)
		journal_release(JOURNAL_DIR, claims.items[i], &ignored);
}

static void describe_surroundings(struct add *add)
{
	struct call *call = add->call;
	struct record *record = &add->record;
	const char *info_file = call->network.device_info_file;

	record->boot_id = journal_boot_id(&call->arena);
	record->netns_identity = add->pod.identity;
	record->host_inode = call->host.identity.inode;
	record->resource_names = add->plan->resource_names;

	/* Multus copies the device plugin's file, which is wrong for a bundle's or a slot's ID. */
	if (device_info_path_is_valid(info_file) && record->link_count == 1 &&
	    record->links[0].role == ROLE_MOVED &&
	    (!str_eq(plan_device_id(&call->network), record->links[0].function_id) ||
	     !file_exists(AT_FDCWD, info_file)))
		record->device_info_file = info_file;
}

static void withdraw_record(const struct add *add)
{
	struct error ignored; /* the sweep undoes a record that stays */

	journal_remove(JOURNAL_DIR, add->record.key, &ignored);
}

static int claim_and_record(struct add *add)
{
	struct call *call = add->call;
	struct error *err = &call->error;
	struct undo in_pod = add->undo;

	in_pod.pod = &add->pod;
	if (undo_spare_links(&in_pod, &add->record, err) < 0 ||
	    claim_devices(&add->undo, &add->record, err) < 0 ||
	    take_over_from_other_plugins(add) < 0 || preflight_save_state(&add->preflight, err) < 0)
		return call_refuse(call);
	describe_surroundings(add);
	if (netns_id(&call->host.route, add->pod.fd, &add->record.netns_id, err) < 0 ||
	    journal_write(JOURNAL_DIR, &add->record, err) < 0) {
		withdraw_record(add);
		return call_fail(call, err->code == -EFBIG ? CNI_BAD_CONFIG : CNI_IO_FAILURE);
	}
	if (own_ipam_take(call, &add->own_ipam, &add->record) < 0) {
		withdraw_record(add);
		return err->code;
	}
	return 0;
}

/* Everything up to the journal's write. Nothing has changed if it fails. */
static int prepare(struct add *add)
{
	struct call *call = add->call;
	const struct request *request = &call->request;

	add->preflight = (struct preflight){
		.plan = add->plan,
		.journal_dir = JOURNAL_DIR,
		.ovs_socket = call->network.ovs_socket,
		.host = &call->host,
		.pod = &add->pod,
		.rdma_plugin_is_ours =
			request->persona == PERSONA_IB_SRIOV &&
			is_this_program(cni_path_find(request->cni_path, "rdma", &call->arena)),
		.arena = &call->arena,
		.record = &add->record,
	};
	if (open_pod(add) < 0 || own_ipam_plan(call, add->plan, &add->own_ipam) < 0 ||
	    plan_leases(add) < 0)
		return call->error.code;
	call->lock = journal_lock(JOURNAL_DIR, call->key, JOURNAL_LOCK_WAIT_MS, &call->error);
	if (call->lock < 0)
		return call_fail(call, call->lock == -EAGAIN ? CNI_TRY_AGAIN : CNI_IO_FAILURE);
	if (clear_earlier_attempt(add) < 0 || preflight_identify(&add->preflight, &call->error) < 0)
		return call_refuse(call);
	if (claim_and_record(add) < 0) {
		release_claims(add);
		return call->error.code;
	}
	return 0;
}

static int check_addresses_differ(const struct result_link *links, size_t position,
				  struct error *err)
{
	const struct lease *lease = &links[position].lease;

	for_each(other, links, position) {
		for (size_t i = 0; i < lease->address_count; i++) {
			if (lease_has_address(&other->lease, &lease->addresses[i].ip))
				return error_set(err, -EINVAL,
						 "%s has %s too; give each rail its own address",
						 other->ifname,
						 ip_text(&lease->addresses[i].ip).text);
		}
	}
	return 0;
}

static int take_lease(struct add *add, size_t position, const struct ipam_call *answer)
{
	struct call *call = add->call;
	struct error *err = &call->error;
	struct lease *lease = &add->apply.results[position].lease;

	if (!answer->succeeded) {
		*err = answer->error;
		return call_fail(call, answer->refusal > 0 ? answer->refusal : CNI_IPAM_FAILED);
	}
	if (lease_read(answer->result, &call->arena, lease, err) < 0 ||
	    (!lease->address_count && error_set(err, -EINVAL, "no address"))) {
		error_wrap(err, "the result of IPAM plugin %s", answer->type);
		return call_fail(call, CNI_IPAM_FAILED);
	}
	return 0;
}

/* A link that waits for a router has no lease to amend yet. */
static int complete_lease(struct add *add, size_t position)
{
	struct call *call = add->call;
	const struct link_settings *settings = &add->plan->links[position].settings;
	struct lease *lease = &add->apply.results[position].lease;

	if (settings->dns)
		lease->dns = settings->dns;
	if (lease->address_count &&
	    (plan_amend_lease(settings, &call->arena, lease, &call->error) < 0 ||
	     check_addresses_differ(add->apply.results, position, &call->error) < 0))
		return call_refuse(call);
	return 0;
}

static int describe_links(struct add *add)
{
	size_t next_lease = 0;

	for (size_t i = 0; i < add->plan->link_count; i++) {
		const struct plan_link *link = &add->plan->links[i];
		const struct record_link *saved = &add->record.links[i];
		const struct link *in_pod = &add->apply.in_pod[i];
		struct result_link *result = &add->apply.results[i];
		bool is_pci = saved->role == ROLE_MOVED && saved->function_id &&
			      strchr(saved->function_id, ':');

		*result = (struct result_link){
			.ifname = link->ifname,
			.address = in_pod->index ? in_pod->address : link->settings.mac,
			.mtu = in_pod->mtu,
			.pci_address = is_pci ? saved->function_id : NULL,
			.lease = add->preflight.sites[i].host_lease,
			.source_routing = plan_routes_by_source(link),
		};
		if (plan_address_source(link) == IPAM_RANGES)
			result->lease = own_ipam_lease(&add->own_ipam, i, &add->call->arena);
		if (takes_lease(link) && take_lease(add, i, &add->ipam.calls[next_lease++]) < 0)
			return preflight_blame(link, &add->call->error);
		if (complete_lease(add, i) < 0)
			return preflight_blame(link, &add->call->error);
	}
	return 0;
}

/* IPAM plugins run while the links are made, unless they need them. */
static int make_links_and_leases(struct add *add)
{
	struct call *call = add->call;
	const struct record *record = &add->record;
	const bool links_first = ipam_needs_links(record->leases, record->lease_count);
	json_t *previous = add->plan->whole_pod ? NULL : call->request.prev_result;
	scoped(json) json_t *additions = must(json_pack("{sO*}", "prevResult", previous));

	add->ipam = (struct ipam){
		.verb = "ADD",
		.container_id = record->container_id,
		.netns = record->netns,
		.cni_path = record->cni_path,
		.additions = additions,
	};
	if (!links_first)
		ipam_start(&add->ipam, record->leases, record->lease_count);

	int rc = apply_links(&add->apply, &call->error);

	if (rc == 0)
		rc = apply_ports(&add->apply, &call->error);
	if (links_first && rc == 0)
		ipam_start(&add->ipam, record->leases, record->lease_count);
	ipam_finish(&add->ipam);
	add->ipam.additions = NULL;
	return rc < 0 ? call_fail(call, rc == -EAGAIN ? CNI_TRY_AGAIN : CNI_KERNEL_REFUSED) : 0;
}

static int print_result(struct call *call, const struct result_link *links, size_t count)
{
	scoped(json) json_t *result = result_of_add(&call->request, links, count);

	return call_print(call, result);
}

static int carry_out(struct add *add)
{
	struct call *call = add->call;
	struct record *record = &add->record;
	const size_t count = add->plan->link_count;

	add->apply = (struct apply){
		.preflight = &add->preflight,
		.in_pod = arena_new(&call->arena, struct link, count),
		.results = arena_new(&call->arena, struct result_link, count),
	};
	if (make_links_and_leases(add) < 0 || describe_links(add) < 0)
		return call->error.code;
	if (apply_addresses(&add->apply, &call->error) < 0)
		return call_fail(call, CNI_KERNEL_REFUSED);
	if (apply_await_fabric(&add->apply, &call->error) < 0)
		return call_fail(call, CNI_TRY_AGAIN);
	if (apply_await_routers(&add->apply, &call->error) < 0)
		return call_fail(call, call->error.code == -ENETDOWN ? CNI_TRY_AGAIN
								     : CNI_KERNEL_REFUSED);
	apply_announce(&add->apply);
	apply_await_gids(&add->apply);
	apply_note_addresses(&add->apply);
	if ((record->device_info_file &&
	     device_info_write(record->device_info_file, &record->links[0], &call->error) < 0) ||
	    (count > 1 && plan_device_id(&call->network) &&
	     device_info_withhold(call->network.device_info_file, record, &call->error) < 0) ||
	    journal_set_state(JOURNAL_DIR, record, RECORD_ATTACHED, &call->error) < 0)
		return call_fail(call, CNI_IO_FAILURE);
	if (add->has_claims &&
	    client_report_attached(&call->network, &call->request.pod, &call->error) < 0)
		return call_fail(call, CNI_TRY_AGAIN);

	/* A rail's address in the cluster network's result would be taken for the pod's own. */
	bool reported = !add->plan->whole_pod && call->network.attach != ATTACH_RDMA;

	return print_result(call, add->apply.results, reported ? count : 0);
}

/* A plugin that refused ADD is owed a DEL, but if its config is at fault it refuses that too. */
static void roll_back(struct add *add)
{
	struct error why;

	for (size_t i = 0; i < add->ipam.count; i++)
		add->record.leases[i].doubtful = add->ipam.calls[i].refusal;
	if (!add->ipam.count)
		add->record.lease_count = 0;
	drop_compat_locks(&add->compat_locks);
	add->undo.pod = &add->pod;
	if (undo_record(&add->undo, &add->record, &why) < 0)
		log_warning("%s is not fully undone, and will be retried: %s", add->record.key,
			    why.text);
}

int verb_add(struct call *call)
{
	scoped(answer) struct answer answer = { 0 };
	struct plan plan = { 0 };

	if (call_read_network(call) < 0)
		return call->error.code;
	network_warn_of_unknown_keys(&call->network);
	if (call_plan(call, &answer, &plan) < 0)
		return call->error.code;
	if (!plan.link_count)
		return print_result(call, NULL, 0);
	call_name_attachment(call);

	scoped(add) struct add add = {
		.call = call,
		.plan = &plan,
		.has_claims = answer.has_claims,
		.undo = call_undo(call),
		.record = call_new_record(call),
	};

	if (prepare(&add) < 0)
		return call->error.code;
	if (carry_out(&add) < 0) {
		roll_back(&add);
		return call->error.code;
	}
	log_debug("attached %s with %zu links", call->key, plan.link_count);
	if (late_router_fork(&add.apply)) {
		drop_compat_locks(&add.compat_locks);
		drop_netns(&add.pod);
		drop_fd(&call->lock);
		late_router_follow(&add.apply);
	}
	return 0;
}
