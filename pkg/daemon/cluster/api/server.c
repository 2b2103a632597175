#include "pkg/daemon/cluster/api/server.h"

#include <errno.h>
#include <openssl/evp.h>
#include <string.h>

#include "pkg/base/json.h"

enum { TOKEN_MAX_BYTES = 16 * 1024 };

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

int api_server_find(struct api_server *out, struct error *err)
{
	const char *host = getenv("KUBERNETES_SERVICE_HOST");
	const char *port = getenv("KUBERNETES_SERVICE_PORT");
	long long number = 0;

	if (str_empty(host) || str_empty(port))
		return error_set(err, -ENOENT, "KUBERNETES_SERVICE_HOST and _PORT are not set");
	if (!file_exists(AT_FDCWD, API_ACCOUNT_DIR "/token"))
		return error_set(err, -ENOENT, "there is no " API_ACCOUNT_DIR "/token");
	if (host[strspn(host, ALPHANUMERIC ".:-")])
		return error_set(err, -EINVAL,
				 "KUBERNETES_SERVICE_HOST: expected an IP address or a DNS name, "
				 "found \"%s\"",
				 host);
	if (!str_to_long(port, 10, 1, 65535, &number))
		return error_set(err, -EINVAL,
				 "KUBERNETES_SERVICE_PORT: expected 1 to 65535, found \"%s\"",
				 port);
	*out = (struct api_server){ host, (int)number, API_ACCOUNT_DIR };
	return 0;
}

int api_server_token(const struct api_server *server, struct text *out, struct error *err)
{
	scoped(mem) char *path = xprintf("%s/token", server->account_dir);
	scoped(text) struct text content = { 0 };

	if (file_read(AT_FDCWD, path, TOKEN_MAX_BYTES, &content, err) < 0)
		return err->code;

	const char *token = text_str(&content);
	size_t len = strspn(token, ALPHANUMERIC "-._~+/=");

	if (!len || len + strspn(token + len, " \r\n") != content.len)
		return error_set(err, -EINVAL, "%s does not hold a token", path);
	text_add(out, token, len);
	return 0;
}

/* The claims are the second of a token's three parts, as JSON in unpadded base64url. */
char *api_token_node_uid(const char *token)
{
	const char *dot = strchr(token, '.');
	scoped(text) struct text base64 = { 0 };

	for (const char *at = dot ? dot + 1 : ""; *at && *at != '.'; at++)
		text_add(&base64, *at == '-' ? "+" : *at == '_' ? "/" : at, 1);
	while (base64.len % 4)
		text_add(&base64, "=", 1);

	scoped(mem) unsigned char *decoded = xcalloc(base64.len + 1, 1);

	if (EVP_DecodeBlock(decoded, (const unsigned char *)text_str(&base64), (int)base64.len) < 0)
		return NULL;

	scoped(json) json_t *claims = json_loads((const char *)decoded, 0, NULL);
	const json_t *node = json_object_get(json_object_get(claims, "kubernetes.io"), "node");

	return xstrdup(json_text_at(node, "uid"));
}
