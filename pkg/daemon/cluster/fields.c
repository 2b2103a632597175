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
