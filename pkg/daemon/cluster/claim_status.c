#include "pkg/daemon/cluster/claim_status.h"

#include <errno.h>

#include "pkg/base/clock.h"
#include "pkg/base/hash.h"
#include "pkg/daemon/cluster/slice_plan.h"
#include "pkg/daemon/model/pools/dra_names.h"

/* The API server's limits for one device. */
enum { MAX_DATA_BYTES = 10 * 1024, MAX_ADDRESSES = 16 };

struct claim_status {
	struct api *api;
	const char *node;
	json_t *hashes;  /* by UID, of what each claim has been sent or is about to be */
	json_t *waiting; /* by UID, the objects to apply */
	json_t *refused; /* likewise, until due_ms */
	json_t *sending; /* or NULL */
	int64_t due_ms;
	int64_t backoff;
	struct trouble trouble;
};

static json_t *network_data(const struct attached_link *link)
{
	json_t *data = must(json_object());
	json_t *ips = must(json_array());

	for (size_t i = 0; i < link->address_count && i < MAX_ADDRESSES; i++)
		json_array_append_new(ips, json_text(ip_cidr(&link->addresses[i]).text));
	json_put_text(data, "interfaceName", link->ifname);
	json_put_text(data, "hardwareAddress", link->hardware_address);
	json_object_set_new(data, "ips", ips);
	return data;
}

static json_t *device_of(json_t *claim, const char *pool, const char *name)
{
	json_t *status = json_object_get(claim, "status"), *device = NULL;
	size_t i = 0;

	json_array_foreach(json_object_get(status, "devices"), i, device) {
		if (str_eq(json_text_at(device, "pool"), pool) &&
		    str_eq(json_text_at(device, "device"), name))
			return device;
	}
	device = json_append_object(status, "devices");
	json_put_text(device, "driver", DRA_DRIVER);
	json_put_text(device, "pool", pool);
	json_put_text(device, "device", name);
	json_object_set_new(device, "data", json_object());
	return device;
}

/* A device has one networkData, so that is its first interface, and "data" lists them all. */
static void add_interface(json_t *device, const struct holding *holding)
{
	json_t *data = json_object_get(device, "data");
	json_t *entry = json_append_object(data, "interfaces");
	json_t *all = json_object_get(data, "interfaces");

	if (!json_object_get(device, "networkData"))
		json_object_set_new(device, "networkData", network_data(holding->link));
	json_put_text(entry, "function", holding->function);
	json_put_text(entry, "rail", holding->rail);
	json_object_update_new(entry, network_data(holding->link));
	if (json_dumpb(data, NULL, 0, JSON_COMPACT) > MAX_DATA_BYTES)
		json_array_remove(all, json_array_size(all) - 1);
}

/* With the UID, the write fails on a later claim of the same name. */
static json_t *claim_of(json_t *claims, const struct claim_owner *owner)
{
	if (!json_object_get(claims, owner->uid))
		json_object_set_new(claims, owner->uid,
				    json_pack("{ss ss s{ss ss ss} s{}}", "apiVersion",
					      DRA_GROUP_VERSION, "kind", "ResourceClaim",
					      "metadata", "namespace", owner->namespace, "name",
					      owner->name, "uid", owner->uid, "status"));
	return json_object_get(claims, owner->uid);
}

static void add_holding(const char *node, const struct holding *holding, json_t *claims)
{
	scoped(arena) struct arena arena = { 0 };
	const struct allocation *row = holding->row;
	json_t *claim = claim_of(claims, &row->claim);
	const char *pool = dra_pool_name(node, row->resource, &arena);

	if (!claim || !holding->link || !holding->attachment->finished)
		return;
	for_each(id, row->ids.items, row->ids.count) {
		if (!holding->unit || str_eq(holding->unit, *id))
			add_interface(device_of(claim, pool, dra_device_name(*id, &arena)),
				      holding);
	}
}

static bool has_claims(const struct allocations *table)
{
	for_each(row, table->rows, table->count) {
		if (allocation_is_claim(*row))
			return true;
	}
	return false;
}

/* A new object that has, by UID, what to apply to each prepared claim. */
static json_t *describe_claims(const char *node, const struct holding_inputs *inputs)
{
	scoped(arena) struct arena arena = { 0 };
	json_t *claims = must(json_object());

	if (!has_claims(inputs->table))
		return claims;

	const struct holdings holdings = holdings_join(inputs, &arena);

	for_each(holding, holdings.items, holdings.count) {
		if (holding->row && allocation_is_claim(holding->row) && !holding->released)
			add_holding(node, holding, claims);
	}
	return claims;
}

static bool has_devices(const json_t *claim)
{
	return json_object_size(json_object_get(claim, "status"));
}

static void send_next(struct claim_status *status);

static void on_applied(void *context, const struct api_reply *reply)
{
	struct claim_status *status = context;
	scoped(json) json_t *claim = take(status->sending);
	const char *uid = api_metadata(claim, "uid");
	const int code = reply->err.code;
	/* A claim may go, or lose its allocation, at any time after its pod's interfaces have. */
	const bool is_moot = code == -ENOENT || code == -EEXIST ||
			     !json_object_get(status->hashes, uid) ||
			     (code != -EAGAIN && !has_devices(claim));

	if (!code) {
		status->backoff = 0;
		trouble_end(&status->trouble, "the status of claims can be written again");
	} else if (!is_moot) {
		/* Each refusal names another claim, so only the first of a run is logged. */
		if (code != -EAGAIN && !status->trouble.active)
			trouble_report(&status->trouble, LEVEL_WARNING,
				       "cannot write the status of the claim %s/%s: %s",
				       api_metadata(claim, "namespace"),
				       api_metadata(claim, "name"), reply->err.text);
		if (!json_object_size(status->refused))
			status->due_ms = clock_ms() + api_backoff(&status->backoff);
		if (!json_object_get(status->waiting, uid))
			json_object_set(status->refused, uid, claim);
	}
	send_next(status);
}

static void send_next(struct claim_status *status)
{
	void *first = json_object_iter(status->waiting);

	if (!first || status->sending || api_is_paused(status->api))
		return;

	json_t *claim = status->sending = json_incref(json_object_iter_value(first));
	scoped(mem) char *path =
		xprintf("/apis/" DRA_GROUP_VERSION "/namespaces/%s/resourceclaims/%s/status",
			api_metadata(claim, "namespace"), api_metadata(claim, "name"));

	json_object_del(status->waiting, api_metadata(claim, "uid"));
	api_send(status->api,
		 &(struct api_request){ API_APPLY, path, claim, .metadata_only = true }, on_applied,
		 status);
}

static json_int_t hash_of(const json_t *claim)
{
	scoped(text) struct text text = { 0 };

	json_render(claim, JSON_COMPACT, &text);
	return (json_int_t)hash_text(HASH_START, text_str(&text));
}

void claim_status_update(struct claim_status *status, const struct holding_inputs *inputs)
{
	scoped(json) json_t *claims = describe_claims(status->node, inputs);
	scoped(json) json_t *before = take(status->hashes);
	const char *uid = NULL;
	json_t *claim = NULL, *hash = NULL;

	status->hashes = must(json_object());
	json_object_foreach(claims, uid, claim) {
		if (!has_devices(claim) && !json_object_get(before, uid))
			continue;
		hash = must(json_integer(hash_of(claim)));
		json_object_set_new(status->hashes, uid, hash);
		if (json_equal(hash, json_object_get(before, uid)))
			continue;
		json_object_set(status->waiting, uid, claim);
		json_object_del(status->refused, uid);
	}
	/* The API server itself drops the status of a claim that loses its allocation. */
	json_object_foreach(before, uid, hash) {
		if (json_object_get(claims, uid))
			continue;
		json_object_del(status->waiting, uid);
		json_object_del(status->refused, uid);
	}
	send_next(status);
}

void claim_status_poll(struct claim_status *status)
{
	if (clock_ms() >= status->due_ms) {
		json_object_update(status->waiting, status->refused);
		json_object_clear(status->refused);
	}
	send_next(status);
}

struct claim_status *claim_status_start(struct api *api, const char *node)
{
	struct claim_status *status = xcalloc(1, sizeof(*status));

	*status = (struct claim_status){ api, node, .hashes = must(json_object()),
					 .waiting = must(json_object()),
					 .refused = must(json_object()) };
	return status;
}
