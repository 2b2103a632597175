/* Parsing configs that are written inline. Apostrophes in them and in messages stand for quotes. */
#pragma once

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "pkg/base/json.h"
#include "pkg/daemon/model/config/config.h"

static inline char *requote(const char *text)
{
	char *copy = xstrdup(text);

	for (char *quote = copy; (quote = strchr(quote, '\''));)
		*quote = '"';
	return copy;
}

static inline int try_parse(const char *text, const char *prefix, struct config **out,
			    struct error *err)
{
	scoped(mem) char *json = requote(text);

	return config_parse("c.json", json, strlen(json), prefix, out, err);
}

static inline struct config *parse(const char *text, const char *prefix)
{
	struct config *config = NULL;
	struct error err = { 0 };

	if (try_parse(text, prefix, &config, &err) < 0)
		fail_msg("%s", err.text);
	return config;
}

static inline void assert_says(const char *message, const char *part)
{
	scoped(mem) char *expected = requote(part);

	if (!str_after(message, "c.json: ") || !strstr(message, expected))
		fail_msg("<%s> lacks <%s>", message, expected);
}

static inline void assert_refused(const char *text, const char *part)
{
	scoped(config) struct config *config = NULL;
	struct error err = { 0 };

	if (try_parse(text, NULL, &config, &err) == 0)
		fail_msg("accepted %.300s", text);
	assert_says(err.text, part);
}
