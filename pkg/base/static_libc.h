/*
 * What the static programs have in place of glibc's name service and dlopen, which load shared
 * libraries from wherever the program runs. The Makefile makes the linker send the libraries' calls
 * here. Only libevent makes any: with an IP address, since it resolves names itself.
 */
#pragma once

#include <netdb.h>

#define IN_PLACE_OF(name) __asm__("__wrap_" #name)

/* For a numeric address and port. A name gives EAI_NONAME. */
int static_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
		       struct addrinfo **out) IN_PLACE_OF(getaddrinfo);
void static_freeaddrinfo(struct addrinfo *address) IN_PLACE_OF(freeaddrinfo);

/* Gives numbers, as glibc's does for an address and a port that have no names. */
int static_getnameinfo(const struct sockaddr *address, socklen_t len, char *host,
		       socklen_t host_size, char *service, socklen_t service_size, int flags)
	IN_PLACE_OF(getnameinfo);

/* These find nothing. */
struct hostent *static_gethostbyname(const char *name) IN_PLACE_OF(gethostbyname);
struct protoent *static_getprotobyname(const char *name) IN_PLACE_OF(getprotobyname);
struct protoent *static_getprotobynumber(int number) IN_PLACE_OF(getprotobynumber);
struct servent *static_getservbyname(const char *name, const char *protocol)
	IN_PLACE_OF(getservbyname);
int static_getservbyport_r(int port, const char *protocol, struct servent *entry, char *buffer,
			   size_t size, struct servent **out) IN_PLACE_OF(getservbyport_r);
void *static_dlopen(const char *file, int mode) IN_PLACE_OF(dlopen);
