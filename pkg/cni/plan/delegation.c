#include "pkg/cni/plan/delegation.h"

#include "pkg/base/document.h"
#include "pkg/cni/ipam/noderange.h"
#include "pkg/common/ipam_config.h"

static void remove_key(json_t *object, const char *name)
{
	const char *key = NULL;
	json_t *value = NULL;
	void *next = NULL;

	json_object_foreach_safe(object, next, key, value) {
		if (str_eq_nocase(key, name))
			json_object_del(object, key);
	}
}

/* Takes the reference to value. */
static void replace_key(json_t *object, const char *name, json_t *value)
{
	remove_key(object, name);
	json_object_set_new(object, name, value);
}

static json_t *copy_without(const json_t *object, const char *name)
{
	json_t *copy = json_is_object(object) ? json_copy((json_t *)object) : json_object();

	remove_key(must(copy), name);
	return copy;
}

static void remove_wished_addresses(json_t *config)
{
	const json_t *runtime = document_get(config, "runtimeConfig");
	const json_t *args = document_get(config, "args");

	if (runtime)
		replace_key(config, "runtimeConfig", copy_without(runtime, "ips"));
	if (document_get(args, "cni")) {
		json_t *copy = copy_without(args, "cni");

		json_object_set_new(copy, "cni", copy_without(document_get(args, "cni"), "ips"));
		replace_key(config, "args", copy);
	}
}

int plan_lease(const struct request *request, const struct plan_link *link, struct arena *arena,
	       struct record_lease *out, struct error *err)
{
	scoped(json) json_t *config = copy_without(link->network->config, "rails");
	scoped(text) struct text text = { 0 };
	json_t *ipam = must(json_deep_copy(link->settings.ipam));

	remove_key(config, "prevResult");
	replace_key(config, "ipam", ipam);
	replace_key(config, "name", json_text(link->network_name));
	if (!document_get(config, "cniVersion"))
		replace_key(config, "cniVersion", json_text(spec_name(request->spec)));
	if (!link->takes_runtime_config)
		remove_wished_addresses(config);
	if (node_range_apply(ipam, err) < 0)
		return err->code;
	json_render(config, JSON_COMPACT, &text);
	*out = (struct record_lease){
		.ifname = link->ifname,
		.config = arena_strdup(arena, text_str(&text)),
		.cni_args = link->takes_runtime_config
				    ? request->cni_args
				    : cni_args_without_addresses(request->cni_args, arena),
	};
	return 0;
}

static void add_lease(const struct request *request, const struct network *network,
		      const struct link_settings *settings, const char *ifname, struct arena *arena,
		      struct record *out)
{
	const struct plan_link link = {
		.network = network,
		.network_name = request->name,
		.ifname = ifname,
		.settings = *settings,
		.takes_runtime_config = ifname == request->ifname,
	};
	struct record_lease lease;
	struct error ignored;

	if (ipam_source_of(settings->ipam) == IPAM_PLUGIN && request->name &&
	    out->lease_count < RECORD_MAX_LEASES &&
	    plan_lease(request, &link, arena, &lease, &ignored) == 0)
		*arena_push(arena, out->leases, out->lease_count) = lease;
}

void plan_leases_of_config(const struct request *request, const struct network *network,
			   struct arena *arena, struct record *out)
{
	add_lease(request, network, &network->top, request->ifname, arena, out);
	for (size_t i = 0; i < network->rail_count; i++) {
		const struct link_settings *settings = &network->rails[i].settings;

		/* Any rail may have been the first, and so have had the plain name. */
		if (settings->ipam != network->top.ipam)
			add_lease(request, network, settings, request->ifname, arena, out);
		add_lease(request, network, settings,
			  plan_rail_ifname(request->ifname, settings->rail, settings->plane, arena),
			  arena, out);

		/* A rail whose unit has one VF takes plane 0's entry, and its name has no plane. */
		if (settings->plane == 0)
			add_lease(request, network, settings,
				  plan_rail_ifname(request->ifname, settings->rail, UNSET, arena),
				  arena, out);
	}
}
