/* Fields of the API server's objects: free text of a bounded size, times, and planes. */
#pragma once

#include "pkg/base/json.h"

enum { BRIEF_MAX_BYTES = 768 };

/* As json_put_text, but a longer text is cut and ends in "...". */
void json_put_brief(json_t *object, const char *key, const char *text);

/* Sets a member to the time now, as Kubernetes writes it. */
void json_put_now(json_t *object, const char *key);

/* A plane of a status's rail, or NULL past the last. A rail without "planes" is its own first. */
const json_t *status_plane(const json_t *rail, size_t number);

/* As in struct plane, for a rail that has a name. */
const char *status_plane_title(const json_t *rail, size_t number, struct arena *arena);
