#include "pkg/cni/ipam/ipam.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pkg/base/clock.h"
#include "pkg/base/document.h"
#include "pkg/cni/netconf/request.h"

enum {
	ADD_WAIT_MS = 150 * 1000, /* whereabouts gives up by itself after two minutes */
	OTHER_WAIT_MS = 45 * 1000,
};

enum trait { LOCAL = 1, NEEDS_NO_LINK = 2 };

static const struct {
	const char *type;
	unsigned traits;
} known_plugins[] = {
	{ "host-local", LOCAL | NEEDS_NO_LINK },
	{ "static", LOCAL | NEEDS_NO_LINK },
	{ "dhcp",
	  LOCAL }, /* a thin client of the node's daemon, and each link has its own server */
	{ "whereabouts", NEEDS_NO_LINK },
	{ "nv-ipam", NEEDS_NO_LINK },
};

static bool has_trait(const char *type, enum trait trait)
{
	for_each(known, known_plugins, ARRAY_SIZE(known_plugins)) {
		if (str_eq(known->type, type))
			return known->traits & trait;
	}
	return false;
}

const char *cni_path_find(const char *cni_path, const char *name, struct arena *arena)
{
	char *rest = arena_strdup(arena, cni_path);

	if (str_empty(name) || strchr(name, '/'))
		return NULL;
	for (const char *dir = NULL; (dir = strsep(&rest, ":"));) {
		const char *path = arena_printf(arena, "%s/%s", dir, name);

		if (*dir && access(path, X_OK) == 0)
			return path;
	}
	return NULL;
}

static const char *plugin_of(const json_t *config)
{
	return str_or(json_string_value(document_get(document_get(config, "ipam"), "type")), "");
}

static int find_plugin(const char *type, const char *cni_path, struct arena *arena,
		       const char **out, struct error *err)
{
	/* rdma-cni under any of its names would wait for the lock that this call holds. */
	if (str_eq(type, persona_name(persona_of(type))))
		return error_set(err, -ENOENT, "ipam: \"type\": \"%s\" is not an IPAM plugin",
				 type);
	*out = cni_path_find(cni_path, type, arena);
	if (!*out)
		return error_set(
			err, -ENOENT,
			"ipam: the plugin \"%.64s\" is not in CNI_PATH (%s); install it or "
			"change \"type\"",
			type, str_or(cni_path, "not set"));
	return 0;
}

int ipam_check_installed(const struct record_lease *lease, const char *cni_path, struct error *err)
{
	scoped(arena) struct arena arena = { 0 };
	const char *path = NULL;
	scoped(json) json_t *config = json_loads(lease->config, 0, NULL);

	return find_plugin(plugin_of(config), cni_path, &arena, &path, err);
}

static bool all_have_trait(const struct record_lease *leases, size_t count, enum trait trait)
{
	for_each(lease, leases, count) {
		scoped(json) json_t *config = json_loads(lease->config, 0, NULL);

		if (!has_trait(plugin_of(config), trait))
			return false;
	}
	return true;
}

bool ipam_needs_links(const struct record_lease *leases, size_t count)
{
	return !all_have_trait(leases, count, NEEDS_NO_LINK);
}

bool ipam_is_local(const struct record_lease *leases, size_t count)
{
	return all_have_trait(leases, count, LOCAL);
}

const char *ipam_networks(const struct record_lease *leases, size_t count, struct arena *arena)
{
	struct strings networks = { 0 };

	for_each(lease, leases, count) {
		scoped(json) json_t *config = json_loads(lease->config, 0, NULL);
		const char *name = json_string_value(document_get(config, "name"));
		const char *network =
			arena_printf(arena, "%s (%s)", str_or(name, ""), plugin_of(config));

		if (!strings_have(&networks, network))
			strings_add(arena, &networks, network);
	}
	return strings_join(arena, &networks, ", ");
}

static char **environment_for(struct ipam *ipam, const struct record_lease *lease)
{
	const char *const own[][2] = {
		{ "CNI_COMMAND=", ipam->verb },  { "CNI_CONTAINERID=", ipam->container_id },
		{ "CNI_NETNS=", ipam->netns },   { "CNI_IFNAME=", lease->ifname },
		{ "CNI_PATH=", ipam->cni_path }, { "CNI_ARGS=", lease->cni_args },
	};
	char **list = NULL;
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		*arena_push(&ipam->arena, list, count) =
			arena_printf(&ipam->arena, "%s%s", own[i][0], str_or(own[i][1], ""));
	for (char **inherited = environ; *inherited; inherited++) {
		bool replaced = false;

		for (size_t i = 0; i < ARRAY_SIZE(own); i++)
			replaced |= str_after(*inherited, own[i][0]) != NULL;
		if (!replaced)
			*arena_push(&ipam->arena, list, count) = *inherited;
	}
	*arena_push(&ipam->arena, list, count) = NULL;
	return list;
}

/* Files in memory, not pipes: nothing blocks, however many calls run or however much they say. */
static int start_call(struct ipam *ipam, struct ipam_call *call)
{
	struct error *err = &call->error;
	scoped(text) struct text config = { 0 };
	scoped(fd) int input = memfd_create("config", MFD_CLOEXEC);
	const char *path = NULL;

	drop_fd(&call->output);
	call->output = memfd_create("result", MFD_CLOEXEC);
	json_render(call->config, JSON_COMPACT, &config);
	if (input < 0 || call->output < 0 || fd_write_all(input, config.bytes, config.len) < 0 ||
	    lseek(input, 0, SEEK_SET) < 0)
		return error_errno(err, "cannot pass the config to %s", call->type);
	if (find_plugin(call->type, ipam->cni_path, &ipam->arena, &path, err) < 0)
		return err->code;
	return process_group_spawn(&ipam->process_group, path, environment_for(ipam, call->lease),
				   input, call->output, &call->pid, err);
}

void ipam_start(struct ipam *ipam, const struct record_lease *leases, size_t count)
{
	bool turn_is_taken = false;

	ipam->calls = arena_new(&ipam->arena, struct ipam_call, count);
	ipam->count = count;
	for (size_t i = 0; i < count; i++) {
		struct ipam_call *call = &ipam->calls[i];

		call->lease = &leases[i];
		call->output = -1;
		call->config = json_loads(call->lease->config, 0, NULL);
		call->type = plugin_of(call->config);
		if (ipam->additions)
			json_object_update_new(call->config, json_deep_copy(ipam->additions));
		if (!has_trait(call->type, LOCAL)) {
			call->awaits_turn = turn_is_taken;
			turn_is_taken = true;
		}
		if (!call->awaits_turn)
			start_call(ipam, call);
	}
}

static void read_result(struct ipam_call *call)
{
	scoped(text) struct text output = { 0 };
	struct error ignored;

	json_decref(take(call->result));
	if (lseek(call->output, 0, SEEK_SET) == 0 &&
	    fd_read_all(call->output, DOCUMENT_MAX_BYTES, &output, &ignored) == 0)
		call->result = json_loadb(text_str(&output), output.len, 0, NULL);
}

static void finish_call(struct ipam *ipam, struct ipam_call *call, int64_t deadline)
{
	struct error *err = &call->error;
	pid_t pid = call->pid;
	int status = 0;

	call->pid = 0;
	call->refusal = 0;
	if (process_group_wait(&ipam->process_group, pid, deadline, &status, err) < 0) {
		error_wrap(err, "IPAM plugin %s", call->type);
		return;
	}
	read_result(call);
	call->succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0;
	if (call->succeeded)
		return;

	const char *details = json_text_at(call->result, "details");

	call->refusal = (int)json_int_at(call->result, "code", 0);
	if (call->refusal)
		error_set(err, -EIO, "IPAM plugin %s: %s%s%s", call->type,
			  str_or(json_text_at(call->result, "msg"), "failed"),
			  str_empty(details) ? "" : "; ", str_or(details, ""));
	else
		error_set(err, -EIO, "IPAM plugin %s ended with %s %d", call->type,
			  WIFEXITED(status) ? "status" : "signal",
			  WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

/* Many installed plugins predate 1.1.0, which added STATUS and GC and changed no other call. */
static void retry_if_too_new(struct ipam *ipam, struct ipam_call *call)
{
	json_t *version = document_get(call->config, "cniVersion");

	if (str_eq(ipam->verb, "STATUS") || str_eq(ipam->verb, "GC")) {
		call->succeeded |= call->refusal == CNI_BAD_VERSION ||
				   call->refusal == CNI_BAD_ENVIRONMENT ||
				   call->refusal == CNI_UNKNOWN_CONTAINER;
	} else if (call->refusal == CNI_BAD_VERSION &&
		   str_eq(json_string_value(version), spec_name(SPEC_1_1_0))) {
		json_string_set(version, spec_name(SPEC_1_0_0));
		json_put_text(json_object_get(call->config, "prevResult"), "cniVersion",
			      spec_name(SPEC_1_0_0));
		call->refusal = 0;
		start_call(ipam, call);
	}
}

static void await_call(struct ipam *ipam, struct ipam_call *call, int64_t deadline)
{
	if (call->pid) {
		finish_call(ipam, call, deadline);
		retry_if_too_new(ipam, call);
	}
}

/* A timeout has killed the process group, and an ADD is undone after its first failure. */
static const struct ipam_call *reason_to_skip(const struct ipam *ipam, const struct ipam_call *call)
{
	for_each(other, ipam->calls, ipam->count) {
		if (other->error.code == -ETIMEDOUT ||
		    (other < call && !other->succeeded && str_eq(ipam->verb, "ADD")))
			return other;
	}
	return NULL;
}

static void take_turn(struct ipam *ipam, struct ipam_call *call, int64_t deadline)
{
	const struct ipam_call *failed = reason_to_skip(ipam, call);

	call->awaits_turn = false;
	if (failed) {
		call->error = failed->error;
		call->refusal = failed->refusal;
		return;
	}
	start_call(ipam, call);
	while (call->pid)
		await_call(ipam, call, deadline);
}

const struct ipam_call *ipam_finish(struct ipam *ipam)
{
	const int usual_ms = str_eq(ipam->verb, "ADD") ? ADD_WAIT_MS : OTHER_WAIT_MS;
	const int64_t deadline = clock_ms() + (ipam->wait_ms ? ipam->wait_ms : usual_ms);

	/* The second round is for the calls that the first has started again. */
	for (int round = 0; round < 2; round++) {
		for_each(call, ipam->calls, ipam->count)
			await_call(ipam, call, deadline);
	}
	for_each(call, ipam->calls, ipam->count) {
		if (call->awaits_turn)
			take_turn(ipam, call, deadline);
	}
	drop_process_group(&ipam->process_group);
	for_each(call, ipam->calls, ipam->count) {
		if (!call->succeeded)
			return call;
	}
	return NULL;
}

void drop_ipam(struct ipam *ipam)
{
	drop_process_group(&ipam->process_group);
	for (size_t i = 0; i < ipam->count; i++) {
		drop_fd(&ipam->calls[i].output);
		json_decref(ipam->calls[i].config);
		json_decref(ipam->calls[i].result);
	}
	ipam->count = 0;
	drop_arena(&ipam->arena);
}
