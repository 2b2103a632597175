/* The objects of a watch, and the parser of the events that change them. No I/O. */
#pragma once

#include "pkg/daemon/cluster/api/client.h"

enum { API_MIRROR_MAX_OBJECTS = 1024 };

/* Zeroed, it is empty. */
struct api_mirror {
	json_t *objects;  /* by name; NULL until it is needed */
	char *version;    /* the resourceVersion from which to go on, or NULL */
	struct text line; /* the start of an event whose end has not arrived */
	bool has_changed; /* for the caller to clear */
};

/* Adds or replaces an object, and keeps a reference to it. */
int api_mirror_put(struct api_mirror *mirror, json_t *object, struct error *err);

/*
 * Applies the events, one a line, that these bytes complete. After a failure the objects must be
 * listed again: -ESTALE if the server has said so, or -EINVAL for a stream that makes no sense.
 */
int api_mirror_feed(struct api_mirror *mirror, const char *bytes, size_t len, struct error *err);

void drop_api_mirror(struct api_mirror *mirror);
