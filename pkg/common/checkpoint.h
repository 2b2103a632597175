/*
 * The kubelet's checkpoint of device plugins. It has every ID of every plugin, which can be
 * megabytes, so a reader says what it wants and the rest is skipped.
 */
#pragma once

#include "pkg/base/text.h"

#define DEVICE_PLUGIN_DIR "/var/lib/kubelet/device-plugins"
#define KUBELET_SOCKET DEVICE_PLUGIN_DIR "/kubelet.sock"
#define KUBELET_CHECKPOINT DEVICE_PLUGIN_DIR "/kubelet_internal_checkpoint"

enum { CHECKPOINT_MAX_BYTES = 16 * 1024 * 1024 };

struct checkpoint_entry {
	const char *pod_uid; /* these two are NULL in an offer */
	const char *container;
	const char *resource;
	struct strings ids;
};

struct checkpoint_entries {
	struct checkpoint_entry *items;
	size_t count;
};

/* What containers hold: those of one pod, or of all if pod_uid is NULL. After an error, nothing. */
int checkpoint_read_held(const char *path, const char *pod_uid, struct arena *arena,
			 struct checkpoint_entries *out, struct error *err);

/* The resources that offer any of these IDs, each with those that it offers. */
int checkpoint_read_offers(const char *path, const struct strings *ids, struct arena *arena,
			   struct checkpoint_entries *out, struct error *err);
