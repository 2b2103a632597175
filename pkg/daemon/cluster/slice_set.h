/*
 * What is known of one pool's ResourceSlices on the API server, and the next request that brings
 * them nearer to the plan. No I/O, and no copy of a slice is kept.
 *
 * The scheduler cannot use a pool whose slices differ in generation. So the generation rises only
 * when devices move between slices, or the slices' number changes.
 */
#pragma once

#include "pkg/daemon/cluster/api/client.h"
#include "pkg/daemon/cluster/slice_plan.h"

struct slice {
	char *name;
	uint64_t wanted;   /* the plan's hash of it */
	bool is_asked;     /* a step about it is under way */
	bool trusts_watch; /* it is new, or the watch has shown it as it is */
	bool is_known;     /* else it must be read, and what follows means nothing */
	char *version;     /* its resourceVersion; NULL if there is no such slice */
	long long generation;
	uint64_t hash;   /* of a plan and an owner that it was found to agree with, or 0 */
	uint64_t layout; /* of a plan that it was found to fit, or 0 */
};

/* Zeroed, it has no plan yet. */
struct slice_set {
	struct slice_plan plan;
	struct slice *slices; /* as many as the plan has */
};

/* A request about one slice. */
struct slice_step {
	struct slice *slice;
	enum api_verb verb;
	char *path;
	json_t *body; /* or NULL; not needed once it is sent */
	long long generation;
	json_t *owners; /* the ownerReferences that it should have */
};

/* Takes the plan. No step may be under way. */
void slice_set_follow(struct slice_set *set, struct slice_plan plan);
void drop_slice_set(struct slice_set *set);

bool slice_set_has(const struct slice_set *set, const char *name);

/* Doubts each slice of which a watch, with these objects by name, shows another version. */
void slice_set_compare(struct slice_set *set, const json_t *watched);

/*
 * Begins a step, which may be under way beside others. False if there is none until they have
 * finished, and so without any if the server has all that it should. node is the owner.
 */
bool slice_set_next(struct slice_set *set, const json_t *node, const json_t *watched,
		    struct slice_step *out);

/*
 * Learns from the answer. Gives the reply's error if that is a refusal, and -EBADMSG if the server
 * has stored other than it was sent, which is not sent again.
 */
int slice_set_finish(struct slice_set *set, const struct slice_step *step,
		     const struct api_reply *reply, struct error *err);

void drop_slice_step(struct slice_step *step);
