/*
 * A netlink socket, in the namespace that it was opened in. Errors keep the kernel's errno and
 * its explanation. A function that takes a message frees it.
 */
#pragma once

#include <linux/netlink.h>
#include <stdbool.h>
#include <stdint.h>

#include "pkg/base/mem.h"

struct nl_msg;

/* A zeroed socket is closed. */
struct netlink {
	struct nl_sock *socket;
	unsigned sequence;
};

/* protocol is NETLINK_ROUTE, NETLINK_RDMA or NETLINK_GENERIC. */
int netlink_open(struct netlink *netlink, int protocol, struct error *err);
void drop_netlink(struct netlink *netlink);

/* A request that starts with the family's header. It has room for 1 KiB of attributes. */
struct nl_msg *netlink_message(int type, int flags, const void *header, size_t header_size);

/* Sends a change and waits for the outcome. */
int netlink_send(struct netlink *netlink, struct nl_msg *message, struct error *err);

typedef void netlink_reader(struct nlmsghdr *reply, void *context);

/* Sends a query or a dump, and calls read for each reply. An interrupted dump gives -EINTR. */
int netlink_ask(struct netlink *netlink, struct nl_msg *message, netlink_reader *read,
		void *context, struct error *err);

typedef bool netlink_filter(struct nlmsghdr *reply, const void *context);

struct netlink_replies {
	struct nlmsghdr **items;
	size_t count;
};

/* Copies the replies that keep (NULL for all) accepts. An interrupted dump is tried again. */
int netlink_collect(struct netlink *netlink, struct nl_msg *dump, netlink_filter *keep,
		    const void *context, struct arena *arena, struct netlink_replies *out,
		    struct error *err);

/* While this is on, a kernel from 4.20 lists only what matches a dump's attributes. */
void netlink_filter_dumps(struct netlink *netlink, bool on);

/* An attribute that follows the family's header, or 0. */
uint32_t netlink_find_u32(struct nlmsghdr *reply, int header_size, int type);

/* Changes that go to the kernel together. A zeroed batch is empty. */
struct netlink_batch {
	struct arena arena;
	struct netlink_step *steps;
	size_t count;
};

/* A refusal with the errno harmless (0 for none) is success. fmt describes any other. */
PRINTF_LIKE(4, 5)
void netlink_batch_add(struct netlink_batch *batch, struct nl_msg *message, int harmless,
		       const char *fmt, ...);

/* Empties the batch and reports its first failure. Steps after that one may still have run. */
int netlink_batch_send(struct netlink *netlink, struct netlink_batch *batch, struct error *err);
void drop_netlink_batch(struct netlink_batch *batch);
