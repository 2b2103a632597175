/* Carries out a plan whose record is in the journal. A failure leaves the rest to pkg/cni/undo. */
#pragma once

#include "pkg/cni/plan/preflight.h"
#include "pkg/cni/result/result.h"

struct apply {
	const struct preflight *preflight;
	struct link *in_pod;         /* for each of the plan's links; index 0 if it has no netdev */
	struct result_link *results; /* the caller fills in each lease between the two steps */
};

/* Sets the VFs up and puts the links, which stay down, and the RDMA devices into the pod. */
int apply_links(struct apply *apply, struct error *err);

/* Puts the representors on their bridges. An Open vSwitch that does not answer gives -EAGAIN. */
int apply_ports(const struct apply *apply, struct error *err);

/* Gives the links their addresses, routes and rules, and sets them up. */
int apply_addresses(struct apply *apply, struct error *err);

/*
 * Waits for the carrier of the InfiniBand links, all at once, and corrects their results. A link
 * that must work and does not gives -ENETDOWN or -ENOLINK.
 */
int apply_await_fabric(struct apply *apply, struct error *err);

/* Adds one link's routes and rules, for a lease that came after apply_addresses. */
int apply_routing(const struct apply *apply, size_t position, struct error *err);

/* True for a "slaac" link that has no address yet. */
bool apply_awaits_router(const struct apply *apply, size_t position);

/* If routers have given such a link addresses, makes those its lease and routes it. */
int apply_advertised(struct apply *apply, size_t position, struct error *err);

/*
 * Waits for that on all links at once. No carrier gives -ENETDOWN, and so does silence on a link
 * whose config says how long to wait. Other silent links are left waiting.
 */
int apply_await_routers(struct apply *apply, struct error *err);

/* Puts them in the record: the daemon finds GIDs by them, and tells UCX which reach each other. */
void apply_note_addresses(const struct apply *apply);

/* Tells the neighbours of addresses that the kernel could not announce. It only logs. */
void apply_announce(const struct apply *apply);

/* Waits up to a second for the RoCE v2 GID of each address. It only logs. */
void apply_await_gids(const struct apply *apply);
