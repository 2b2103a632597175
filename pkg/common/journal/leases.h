/*
 * The journal's part for the addresses that rdma-cni gives out itself:
 *
 *   leases/<key>         the attachment's addresses; written after its record, removed before it
 *   addresses/<address>  a symbolic link to the key that has it, whatever its network
 *   last_reserved/       where each range left off, and the addresses that were freed last
 *
 * None of it is flushed, because no attachment survives a loss of power.
 */
#pragma once

#include "pkg/base/mem.h"
#include "pkg/base/text.h"
#include "pkg/kernel/netlink/address.h"

#define LEASES_FOLDER "leases"
#define LEASES_CURSOR_FOLDER "last_reserved"

struct ips {
	struct ip *items;
	size_t count;
};

/* It names the namespace too, for when the record is lost. */
struct leases {
	const char *boot_id; /* or NULL */
	const char *netns;
	struct ips addresses;
};

/* Hold the key's lock. An address that has a holder gives -EEXIST. leases_release undoes a part. */
int leases_take(const char *dir, const char *key, const struct leases *leases, struct error *err);

/* Gives -ENOENT if the key has none, and -EINVAL if its file is damaged. */
int leases_read(const char *dir, const char *key, struct arena *arena, struct leases *out,
		struct error *err);
bool leases_exist(const char *dir, const char *key);

/* Frees all of the key's addresses. Hold its lock. It needs no free space. */
int leases_release(const char *dir, const char *key, struct error *err);

/* Frees one address, if the key has it. Hold the key's lock. */
int leases_release_one(const char *dir, const char *key, const struct ip *ip, struct error *err);

/* *out is the key that has the address, or NULL. */
int leases_holder(const char *dir, const struct ip *ip, struct arena *arena, const char **out,
		  struct error *err);

struct held_address {
	struct ip ip;
	const char *key;
};

struct held_addresses {
	struct held_address *items;
	size_t count;
};

/* The addresses that are held within a network, or all for NULL. */
int leases_list(const char *dir, const struct ip *network, struct arena *arena,
		struct held_addresses *out, struct error *err);

/* The last few hundred addresses that were freed, oldest first. Callers must take turns. */
struct ips leases_recently_freed(const char *dir, struct arena *arena);
