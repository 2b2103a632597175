/* The conversation of an NRI plugin that sets RLIMIT_MEMLOCK: bytes in and out, with no I/O. */
#pragma once

#include "pkg/daemon/nri/frames.h"

struct nri_limit {
	uint64_t soft;
	uint64_t hard;
};

/* One that the runtime is about to create. Its strings are never NULL. */
struct nri_container {
	const char *pod_namespace;
	const char *pod_name;
	const char *pod_uid;
	const char *name;
	const struct nri_limit *memlock; /* what the runtime or another plugin has set, or NULL */
};

/*
 * Returns true to give the container *out. That is ignored if it has a limit already: the runtime
 * would add a second entry, or fail the container because two plugins claim one limit.
 */
typedef bool nri_decider(void *context, const struct nri_container *container,
			 struct nri_limit *out);

/* Set decide and context, and leave the rest zeroed. */
struct nri_plugin {
	nri_decider *decide;
	void *context;
	struct nri_frames frames;
	struct text out;   /* for the caller to send and take away */
	bool synchronized; /* the runtime asks about each new container from now on */
};

void drop_nri_plugin(struct nri_plugin *plugin);

/* Says the first words. */
void nri_plugin_register(struct nri_plugin *plugin);

/* Answers what the runtime has sent. After an error the caller must close the connection. */
int nri_plugin_feed(struct nri_plugin *plugin, const uint8_t *bytes, size_t len, struct error *err);
