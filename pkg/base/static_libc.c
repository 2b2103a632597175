#include "pkg/base/static_libc.h"

#include <arpa/inet.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "pkg/base/text.h"

union ip_endpoint {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* One allocation, which starts with what the caller frees. */
struct lookup {
	struct addrinfo info;
	union ip_endpoint endpoint;
};

/* Returns the length of the address, or 0 if the host is not one of this family. */
static socklen_t parse_endpoint(const char *host, uint16_t port, int family, union ip_endpoint *out)
{
	*out = (union ip_endpoint){ .v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) } };
	if (family != AF_INET && inet_pton(AF_INET6, host, &out->v6.sin6_addr) == 1)
		return sizeof(out->v6);
	out->v4 = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(port) };
	if (family != AF_INET6 && inet_pton(AF_INET, host, &out->v4.sin_addr) == 1)
		return sizeof(out->v4);
	return 0;
}

static const char *own_address(const struct addrinfo *hints)
{
	if (hints->ai_flags & AI_PASSIVE)
		return hints->ai_family == AF_INET6 ? "::" : "0.0.0.0";
	return hints->ai_family == AF_INET6 ? "::1" : "127.0.0.1";
}

int static_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
		       struct addrinfo **out)
{
	struct addrinfo wanted = hints ? *hints : (struct addrinfo){ 0 };
	int family = wanted.ai_family, type = wanted.ai_socktype;
	union ip_endpoint endpoint;
	long long port = 0;

	if (family != AF_UNSPEC && family != AF_INET && family != AF_INET6)
		return EAI_FAMILY;
	if ((!host && !service) || (service && !str_to_long(service, 10, 0, UINT16_MAX, &port)))
		return EAI_NONAME;

	socklen_t len = parse_endpoint(host ? host : own_address(&wanted), (uint16_t)port, family,
				       &endpoint);

	if (!len)
		return EAI_NONAME;

	struct lookup *lookup = malloc(sizeof(*lookup));

	if (!lookup)
		return EAI_MEMORY;
	lookup->endpoint = endpoint;
	lookup->info = (struct addrinfo){
		.ai_family = endpoint.any.sa_family,
		.ai_socktype = type ? type : SOCK_STREAM,
		.ai_protocol = wanted.ai_protocol,
		.ai_addrlen = len,
		.ai_addr = &lookup->endpoint.any,
	};
	*out = &lookup->info;
	return 0;
}

void static_freeaddrinfo(struct addrinfo *address)
{
	free(address);
}

int static_getnameinfo(const struct sockaddr *address, socklen_t len, char *host,
		       socklen_t host_size, char *service, socklen_t service_size, int flags)
{
	const struct sockaddr_in *v4 = (const void *)address;
	const struct sockaddr_in6 *v6 = (const void *)address;
	bool is_v4 = len >= sizeof(*v4) && address->sa_family == AF_INET;
	bool is_v6 = len >= sizeof(*v6) && address->sa_family == AF_INET6;

	if (!is_v4 && !is_v6)
		return EAI_FAMILY;
	if (host && (flags & NI_NAMEREQD))
		return EAI_NONAME;

	const void *bytes = is_v4 ? (const void *)&v4->sin_addr : &v6->sin6_addr;
	int port = ntohs(is_v4 ? v4->sin_port : v6->sin6_port);

	if (host && !inet_ntop(address->sa_family, bytes, host, host_size))
		return EAI_OVERFLOW;
	if (service && snprintf(service, service_size, "%d", port) >= (int)service_size)
		return EAI_OVERFLOW;
	return 0;
}

struct hostent *static_gethostbyname(const char *name)
{
	(void)name;
	h_errno = HOST_NOT_FOUND;
	return NULL;
}

struct protoent *static_getprotobyname(const char *name)
{
	(void)name;
	return NULL;
}

struct protoent *static_getprotobynumber(int number)
{
	(void)number;
	return NULL;
}

struct servent *static_getservbyname(const char *name, const char *protocol)
{
	(void)name, (void)protocol;
	return NULL;
}

int static_getservbyport_r(int port, const char *protocol, struct servent *entry, char *buffer,
			   size_t size, struct servent **out)
{
	(void)port, (void)protocol, (void)entry, (void)buffer, (void)size;
	*out = NULL;
	return 0;
}

void *static_dlopen(const char *file, int mode)
{
	(void)file, (void)mode;
	return NULL;
}
