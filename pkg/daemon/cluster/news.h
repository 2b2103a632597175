/* What is worth an event: the difference of two statuses. */
#pragma once

#include "pkg/base/json.h"

/* One object's news of one reason. */
struct news {
	const char *pod; /* "namespace/name", or NULL for the Node */
	const char *pod_uid;
	const char *reason;
	const char *message;
	bool warning;
};

struct news_list {
	struct news *items; /* the Node's come first */
	size_t count;
};

/* before may be NULL. The list lives in the arena. */
struct news_list news_between(const json_t *before, const json_t *now, struct arena *arena);
