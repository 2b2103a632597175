/* Fields of the API server's objects: free text of a bounded size, and times. */
#pragma once

#include "pkg/base/json.h"

enum { BRIEF_MAX_BYTES = 768 };

/* As json_put_text, but a longer text is cut and ends in "...". */
void json_put_brief(json_t *object, const char *key, const char *text);

/* Sets a member to the time now, as Kubernetes writes it. */
void json_put_now(json_t *object, const char *key);
