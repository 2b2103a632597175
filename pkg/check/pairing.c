#include "pkg/check/pairing.h"

#include "pkg/check/verbs/address.h"

#define SAME_RAILS                                                                                 \
	"give both pods the same rails, from a pool whose \"allocation\" is \"bundle\" or "        \
	"\"ordered\""

const char *offer_name(const struct offer *offer, struct arena *arena)
{
	if (offer->rail[0] && offer->has_plane)
		return arena_printf(arena, "rail %s plane %d (%s)", offer->rail, offer->plane,
				    offer->device);
	return offer->rail[0] ? arena_printf(arena, "rail %s (%s)", offer->rail, offer->device)
			      : offer->device;
}

static bool names_all(const struct hello *hello)
{
	for (size_t i = 0; i < hello->offer_count; i++) {
		if (!hello->offers[i].rail[0])
			return false;
	}
	return true;
}

static bool is_paired(const struct pairing *pairing, bool ours, size_t offer)
{
	for_each(pair, pairing->pairs, pairing->count) {
		if ((ours ? pair->here : pair->there) == offer)
			return true;
	}
	return false;
}

/* Each plane is a fabric of its own, so not even a pair across rails may leave it. */
static bool planes_differ(const struct offer *a, const struct offer *b)
{
	return a->has_plane && b->has_plane && a->plane != b->plane;
}

static void add_pairs(struct pairing *pairing, bool leading, bool by_name, bool across)
{
	const struct hello *leader = leading ? pairing->here : pairing->there;
	const struct hello *follower = leading ? pairing->there : pairing->here;

	for (size_t i = 0; i < leader->offer_count; i++) {
		for (size_t j = 0; j < follower->offer_count && !is_paired(pairing, leading, i);
		     j++) {
			if (is_paired(pairing, !leading, j) ||
			    planes_differ(&leader->offers[i], &follower->offers[j]) ||
			    (by_name && !str_eq(leader->offers[i].rail, follower->offers[j].rail)))
				continue;
			pairing->pairs[pairing->count++] = leading ? (struct pair){ i, j, across }
								   : (struct pair){ j, i, across };
		}
	}
}

void pairing_make(const struct hello *here, const struct hello *there, bool leading,
		  struct pairing *out)
{
	*out = (struct pairing){ .here = here, .there = there };
	add_pairs(out, leading, names_all(here) && names_all(there), false);
	if (here->tries_across && there->tries_across)
		add_pairs(out, leading, false, true);
}

static void report_unpaired(const struct pairing *pairing, bool ours, struct findings *findings)
{
	const struct hello *hello = ours ? pairing->here : pairing->there;

	for (size_t i = 0; i < hello->offer_count; i++) {
		if (!is_paired(pairing, ours, i))
			findings_add(findings, FINDING_FAIL, "rails",
				     offer_name(&hello->offers[i], &findings->arena),
				     "only %s pod has it, which can hang a job",
				     ours ? "this" : "the other")
				->fix = SAME_RAILS;
	}
}

static bool same_subnet(const struct offer *a, const struct offer *b)
{
	return a->prefix_len && a->prefix_len == b->prefix_len &&
	       address_shares_prefix(&a->address, &b->address, a->prefix_len);
}

/* On a routed fabric no two rails share a subnet, and on a flat one all do. Neither is crossed. */
static const struct offer *crossed_with(const struct offer *ours, const struct offer *theirs,
					const struct hello *there)
{
	for (size_t i = 0; i < there->offer_count && !same_subnet(ours, theirs); i++) {
		if (same_subnet(ours, &there->offers[i]))
			return &there->offers[i];
	}
	return NULL;
}

static void compare(const struct pairing *pairing, const struct pair *pair,
		    struct findings *findings)
{
	const struct offer *ours = &pairing->here->offers[pair->here];
	const struct offer *theirs = &pairing->there->offers[pair->there];

	if (ours->problem[0] || theirs->problem[0])
		return;

	const char *subject = offer_name(ours, &findings->arena);
	const struct offer *crossed =
		pair->across ? NULL : crossed_with(ours, theirs, pairing->there);

	if (ours->roce != theirs->roce)
		findings_add(findings, FINDING_FAIL, "rails", subject, "it is %s",
			     ours->roce ? "RoCE here and InfiniBand in the other pod"
					: "InfiniBand here and RoCE in the other pod")
			->fix = SAME_RAILS;
	if (crossed)
		findings_add(findings, FINDING_FAIL, "rails", subject,
			     "crossed: its address is in the subnet of the other pod's %s",
			     offer_name(crossed, &findings->arena))
			->fix = "give each rail the same name and IPAM range on every node";
	if (ours->mtu != theirs->mtu)
		findings_add(findings, FINDING_WARN, "rails", subject,
			     "its MTU is %d here and %d in the other pod", ours->mtu, theirs->mtu)
			->fix = "set one mtu for the rail and its network on every node";
	if (ours->rate_mbps && theirs->rate_mbps && ours->rate_mbps != theirs->rate_mbps)
		findings_add(findings, FINDING_WARN, "rails", subject,
			     "its rate is %g Gb/s here and %g Gb/s in the other pod",
			     ours->rate_mbps / 1000.0, theirs->rate_mbps / 1000.0)
			->fix = "check the slower port's cable and switch settings";
}

/* -1, 0 or 1 as the two come on the bus; 0 also if that is not known. */
static int bus_order(const struct offer *a, const struct offer *b)
{
	int order = a->pci_address[0] && b->pci_address[0]
			    ? pci_address_compare(a->pci_address, b->pci_address)
			    : 0;

	return (order > 0) - (order < 0);
}

/* NCCL knows nothing of rail names: it sorts devices by PCI address, and pairs them by place. */
static void compare_order(const struct pairing *pairing, struct findings *findings)
{
	const struct offer *ours = pairing->here->offers, *theirs = pairing->there->offers;

	for (const struct pair *a = pairing->pairs; a < pairing->pairs + pairing->count; a++) {
		for (const struct pair *b = pairing->pairs; b < a; b++) {
			if (a->across || b->across ||
			    bus_order(&ours[a->here], &ours[b->here]) *
					    bus_order(&theirs[a->there], &theirs[b->there]) >=
				    0)
				continue;
			findings_add(
				findings, FINDING_WARN, "rails",
				offer_name(&ours[a->here], &findings->arena),
				"it and %s are in opposite PCI order in the two pods, so NCCL may "
				"cross them",
				offer_name(&ours[b->here], &findings->arena))
				->fix =
				"cable the nodes alike, or give NCCL (2.30.7 or later) each "
				"device's rail in NCCL_IB_HCA";
			return;
		}
	}
}

void pairing_judge(const struct pairing *pairing, struct findings *findings)
{
	size_t before = findings->count, matching = 0;

	report_unpaired(pairing, true, findings);
	report_unpaired(pairing, false, findings);
	for_each(pair, pairing->pairs, pairing->count) {
		compare(pairing, pair, findings);
		matching += !pair->across;
	}
	compare_order(pairing, findings);
	if (findings->count == before && matching)
		findings_add(findings, FINDING_OK, "rails", "both pods", "%zu matching rail%s",
			     matching, matching == 1 ? "" : "s");
}

void pairing_judge_across(const struct pairing *pairing, const struct pair *pair, bool passed,
			  struct findings *findings)
{
	const char *ours = offer_name(&pairing->here->offers[pair->here], &findings->arena);
	const char *theirs = offer_name(&pairing->there->offers[pair->there], &findings->arena);

	if (passed)
		findings_add(findings, FINDING_WARN, "rails", ours,
			     "the other pod has %s in its place; traffic passes between the two "
			     "rails, over more switches",
			     theirs)
			->fix = "for the shortest path, " SAME_RAILS;
	else
		findings_add(findings, FINDING_FAIL, "rails", ours,
			     "the other pod has %s in its place, and no traffic passes between the "
			     "two rails, which can hang a job",
			     theirs)
			->fix = SAME_RAILS "; or route between the rails";
}
