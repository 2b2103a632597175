#include "pkg/daemon/http.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#include "pkg/daemon/cni_server.h"
#include "pkg/daemon/frontend.h"
#include "pkg/daemon/host_setup.h"
#include "pkg/daemon/loop/http_server.h"
#include "pkg/daemon/persist.h"
#include "pkg/daemon/scrape.h"
#include "pkg/kernel/netlink/address.h"

static void report_readiness(const struct daemon *daemon, struct http_request *request)
{
	scoped(text) struct text why = { 0 };

	for_each(pool, daemon->view->pools.items, daemon->view->pools.count) {
		const char *resource = pool->config->resource_name;

		if (frontends_state_of(daemon->frontends, pool) == AWAITING_KUBELET)
			text_printf(&why, "the kubelet is not watching %s\n", resource);
	}
	if (!daemon_has_view(daemon))
		text_printf(&why, "the first look at the host is not finished\n");
	if (persist_error(daemon)->code)
		text_printf(&why, "no allocation can be recorded: %s\n",
			    persist_error(daemon)->text);
	if (cni_server_error(daemon))
		text_printf(&why, "%s\n", cni_server_error(daemon)->text);
	if (host_setup_is_making_vfs(daemon))
		text_printf(&why, "the rail policy is preparing VFs\n");
	http_reply(request, why.len ? HTTP_UNAVAILABLE : HTTP_OK, str_or(why.bytes, "ok\n"));
}

static void on_request(void *daemon, struct http_request *request, const char *path)
{
	if (str_eq(path, "/metrics"))
		scrape_request(daemon, request);
	else if (str_eq(path, "/readyz"))
		report_readiness(daemon, request);
	else if (str_eq(path, "/healthz"))
		http_reply(request, HTTP_OK, "ok\n");
	else
		http_reply(request, HTTP_NOT_FOUND, "try /metrics, /healthz or /readyz\n");
}

union endpoint_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* A static program cannot resolve names. Brackets may hold either family, for templates' sake. */
static bool parse_address(const char *text, union endpoint_address *out)
{
	const char *colon = strrchr(text, ':');
	long long port = 0;
	struct ip ip;

	if (!colon || !str_to_long(colon + 1, 10, 1, UINT16_MAX, &port))
		return false;

	bool bracketed = text[0] == '[' && colon[-1] == ']';
	scoped(mem) char *host =
		xprintf("%.*s", (int)(colon - text) - 2 * bracketed, text + bracketed);

	if (!ip_parse(str_eq(host, "localhost") ? "127.0.0.1" : str_or(host, "0.0.0.0"), &ip))
		return false;
	*out = (union endpoint_address){ .any.sa_family = (sa_family_t)ip.family };
	*(ip.family == AF_INET ? &out->v4.sin_port : &out->v6.sin6_port) = htons((uint16_t)port);
	memcpy(ip.family == AF_INET ? (void *)&out->v4.sin_addr : &out->v6.sin6_addr, ip.bytes,
	       ip_size(&ip));
	return true;
}

int http_start(struct daemon *daemon, struct error *err)
{
	const char *text = daemon->options->metrics_address;
	union endpoint_address address;

	if (!parse_address(text, &address))
		return error_set(err, -EINVAL,
				 "--metrics-address: expected an IP address and a port, such as "
				 "127.0.0.1:19817, [::]:19817 or :19817; found \"%s\"",
				 text);

	int rc = http_serve(&daemon->loop, &address.any, sizeof(address), on_request, daemon);

	if (rc < 0)
		return error_set(err, rc, "--metrics-address: cannot listen on %s: %s", text,
				 strerror(-rc));
	return 0;
}
