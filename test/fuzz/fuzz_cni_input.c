/*
 * All that an ADD reads: parts split at NUL bytes are its config, the daemon's answer and CNI_ARGS.
 */
#include <string.h>

#include "pkg/base/document.h"
#include "pkg/base/log.h"
#include "pkg/cni/apply/routing.h"
#include "pkg/cni/ipam/noderange.h"
#include "pkg/cni/ipam/wishes.h"
#include "pkg/cni/plan/delegation.h"
#include "pkg/cni/result/result.h"
#include "pkg/common/ipam_network.h"
#include "pkg/kernel/netlink/link.h"
#include "test/fuzz/fuzz.h"

static struct text next_part(const uint8_t **data, size_t *size)
{
	const uint8_t *end = *size ? memchr(*data, 0, *size) : NULL;
	size_t len = end ? (size_t)(end - *data) : *size;
	struct text part = { 0 };

	text_add(&part, len ? (const char *)*data : "", len);
	*data += len + (end != NULL);
	*size -= len + (end != NULL);
	return part;
}

static void check_plan(const struct request *request, const struct plan *plan, struct arena *arena)
{
	struct record_lease lease;
	struct error err;

	assert(plan->link_count <= RECORD_MAX_LINKS);
	for_each(link, plan->links, plan->link_count) {
		assert(link_name_is_valid(link->ifname) && request_id_is_valid(link->network_name));
		assert(!link->settings.device_id || !strchr(link->settings.device_id, '/'));
		if (ipam_source_of(link->settings.ipam) == IPAM_PLUGIN &&
		    !document_get(link->settings.ipam, "nodeNetwork"))
			assert(plan_lease(request, link, arena, &lease, &err) == 0);
	}
}

static void plan_every_way(const struct request *request, const struct text *reply,
			   struct arena *arena)
{
	scoped(answer) struct answer answer = { 0 };
	struct network network;
	struct plan plan;
	struct error err;

	if (network_read(request->config, request->persona, request->mac_arg, arena, &network,
			 &err))
		return;
	network_warn_of_unknown_keys(&network);
	if (plan_from_config(request, &network, "eth1", arena, &plan, &err) == 0)
		check_plan(request, &plan, arena);
	if (answer_decode(text_str(reply), reply->len, arena, &answer, &err) < 0)
		return;
	if (plan_from_answer(request, &network, &answer, arena, &plan, &err) == 0)
		check_plan(request, &plan, arena);
	if (plan_whole_pod(&answer, arena, &plan, &err) == 0)
		check_plan(request, &plan, arena);
}

/* An IPAM plugin's result has the form of a prevResult. */
static void use_result(const struct request *request, struct arena *arena)
{
	struct result_link link = { .ifname = "net1" };
	struct error err;

	if (lease_read(request->prev_result, arena, &link.lease, &err) < 0)
		return;
	routing_of(&link.lease, link.ifname, 2, 100, arena);
	json_decref(result_of_add(request, &link, 1));
}

static void check_block(const struct ipam_range *range, const struct ipam_block *block)
{
	assert(ip_contains(&range->subnet, &block->prefix));
	assert(block->prefix.prefix >= block->link.prefix);
	assert(!ipam_block_may_give(block, &block->gateway));
}

static void divide_among_nodes(const struct request *request, struct arena *arena)
{
	const json_t *ipam = document_get(request->config, "ipam");
	scoped(json) json_t *for_host_local = json_deep_copy(ipam);
	struct link_address own = { .link_index = 2 };
	struct ipam_block first, second;
	struct ipam_config config;
	struct ips wishes;
	struct error err;

	ip_parse("192.0.2.7/24", &own.ip);
	node_range_cut(for_host_local, &(struct link_addresses){ &own, 1 }, &err);
	wishes_read(request, arena, &wishes, &err);
	if (ipam_network_check(request->config, &err) < 0 || ipam_source_of(ipam) != IPAM_RANGES)
		return;
	assert(ipam_config_read(ipam, arena, &config, &err) == 0);
	for_each(range, config.ranges, config.range_count) {
		for_each(node, range->nodes, range->node_count)
			check_block(range, &node->block);
		if (range->node_count || ipam_block_by_number(range, 0, &first, &err) < 0 ||
		    ipam_block_by_number(range, 7, &second, &err) < 0)
			continue;
		check_block(range, &first);
		check_block(range, &second);
		assert(!ip_networks_overlap(&first.prefix, &second.prefix));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(arena) struct arena arena = { 0 };
	scoped(text) struct text config = next_part(&data, &size);
	scoped(text) struct text reply = next_part(&data, &size);
	scoped(text) struct text args = next_part(&data, &size);
	scoped(request) struct request request = { 0 };
	char *environment[] = { "CNI_COMMAND=ADD",
				"CNI_CONTAINERID=c",
				"CNI_NETNS=/n",
				"CNI_IFNAME=net1",
				arena_printf(&arena, "CNI_ARGS=%s", text_str(&args)),
				NULL };
	struct error err;

	log_set_level(LEVEL_ERROR);
	if (request_read_environment(&request, environment, &arena, &err) < 0 ||
	    document_parse(text_str(&config), config.len, &request.config, &err) < 0 ||
	    request_read_config(&request, &err) < 0)
		return 0;
	request.persona = persona_of(str_or(json_text_at(request.config, "type"), ""));
	plan_every_way(&request, &reply, &arena);
	use_result(&request, &arena);
	divide_among_nodes(&request, &arena);
	return 0;
}
