#include "pkg/daemon/cluster/api/tls.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

enum { PROBE_AFTER_S = 30, PROBE_EVERY_S = 10, PROBES = 3 };

static void drop_context(SSL_CTX **context)
{
	SSL_CTX_free(*context);
}

bool api_host_is_address(const char *host)
{
	struct in6_addr address;

	return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

/* Without probes, a quiet watch would not notice that its server has lost power. */
static void tune_socket(int fd)
{
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_AFTER_S);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_EVERY_S);
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, PROBES);
}

static void explain(const SSL *session, int cause, struct error *failure)
{
	long verdict = SSL_get_verify_result(session);
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	if (verdict != X509_V_OK)
		error_set(failure, -EPROTO, "its certificate does not pass against ca.crt: %s",
			  X509_verify_cert_error_string(verdict));
	else if (reason)
		error_set(failure, -EPROTO, "TLS: %s", reason);
	else if (cause && cause != EAGAIN)
		error_set(failure, -cause, "%s", strerror(cause));
}

/* evhttp tells neither why a connection has failed, nor when it has a socket. */
static void follow_handshake(const SSL *session, int where, int result)
{
	int cause = errno;
	struct error *failure = SSL_get_app_data(session);

	if (where & SSL_CB_HANDSHAKE_DONE)
		tune_socket(SSL_get_fd(session));
	else if (where == SSL_CB_CONNECT_EXIT && result <= 0 && failure && !failure->code)
		explain(session, cause, failure);
	errno = cause;
}

static bool expect_host(SSL *session, const char *host)
{
	if (api_host_is_address(host))
		return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host);
	return SSL_set1_host(session, host) && SSL_set_tlsext_host_name(session, host);
}

int api_tls_open(const struct api_server *server, struct error *failure, SSL **out,
		 struct error *err)
{
	scoped(mem) char *path = xprintf("%s/ca.crt", server->account_dir);

	/* A config file could ask a static program to load modules. */
	OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
	ERR_clear_error();

	scoped(context) SSL_CTX *context = must(SSL_CTX_new(TLS_client_method()));

	if (!SSL_CTX_load_verify_file(context, path))
		return error_set(err, -EINVAL, "%s is missing or holds no certificate", path);
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
	SSL_CTX_set_info_callback(context, follow_handshake);
	/* As for Go's clients, a certificate in the file is trusted even if it is not a root. */
	X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);

	SSL *session = must(SSL_new(context));

	if (!expect_host(session, server->host)) {
		SSL_free(session);
		return error_set(err, -EINVAL, "no certificate can name \"%s\"", server->host);
	}
	SSL_set_app_data(session, failure);
	*out = session;
	return 0;
}

void api_tls_detach(SSL *session)
{
	SSL_set_app_data(session, NULL);
}
