#include "pkg/daemon/cluster/fields.h"

#include <string.h>
#include <time.h>

void json_put_brief(json_t *object, const char *key, const char *text)
{
	scoped(mem) char *cut = text && strlen(text) > BRIEF_MAX_BYTES
					? xprintf("%.*s...", BRIEF_MAX_BYTES - 3, text)
					: NULL;

	json_put_text(object, key, cut ? cut : text);
}

void json_put_now(json_t *object, const char *key)
{
	const time_t now = time(NULL);
	struct tm utc;
	char text[32];

	strftime(text, sizeof(text), "%FT%TZ", gmtime_r(&now, &utc));
	json_put_text(object, key, text);
}

const json_t *status_plane(const json_t *rail, size_t number)
{
	const json_t *planes = json_object_get(rail, "planes");

	if (planes)
		return json_array_get(planes, number);
	return number ? NULL : rail;
}

const char *status_plane_title(const json_t *rail, size_t number, struct arena *arena)
{
	const char *name = json_text_at(rail, "name");

	return json_object_get(rail, "planes")
		       ? arena_printf(arena, "rail %s plane %zu", name, number)
		       : arena_printf(arena, "rail %s", name);
}
