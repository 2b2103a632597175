#include "pkg/daemon/model/config/reader.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "pkg/base/document_scan.h"

/* Keys that another format, or an operator's resource, uses for the same thing. */
static const char *const synonyms[][2] = {
	{ "deviceIDs", "devices" },     { "deviceID", "devices" },
	{ "devices", "deviceIDs" },     { "pfNames", "ifNames" },
	{ "ifNames", "pfNames" },       { "name", "resourceName" },
	{ "prefix", "resourcePrefix" }, { "nicSelector", "selectors" },
	{ "resources", "pools" },       { "extraInfo", "additionalInfo" },
	{ "deviceType", "mode" },       { "slots", "rdmaHcaMax" },
	{ "ulimit", "memlock" },        { "tenants", "namespaces" },
};

void make_printable(char *message)
{
	str_repair_utf8(message);
	for (; *message; message++) {
		if (iscntrl((unsigned char)*message))
			*message = '?';
	}
}

void reader_at(struct reader *reader, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(reader->where, sizeof(reader->where), fmt, args);
	va_end(args);
}

void reader_warn(struct reader *reader, const char *fmt, ...)
{
	struct strings *warnings = &reader->config->warnings;
	char text[sizeof(struct error)];
	va_list args;

	if (warnings->count > CONFIG_MAX_WARNINGS)
		return;
	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	make_printable(text);

	const char *warning =
		warnings->count == CONFIG_MAX_WARNINGS
			? arena_printf(reader->arena, "%s: further warnings are left out",
				       reader->file)
			: arena_printf(reader->arena, "%s: %s%s%s", reader->file, reader->where,
				       *reader->where ? ": " : "", text);

	*arena_push(reader->arena, warnings->items, warnings->count) = warning;
}

/* False once a lenient reader has no room for another warning, which saves composing it. */
static bool is_heard(const struct reader *reader)
{
	return !reader->lenient || reader->config->warnings.count <= CONFIG_MAX_WARNINGS;
}

int reader_tolerate(struct reader *reader, const char *outcome, const struct error *err)
{
	if (!reader->lenient)
		return err->code;
	reader_warn(reader, "%s (%s)", err->text, outcome);
	return 0;
}

bool names_have(const char *const *names, const char *key)
{
	while (names && *names && !str_eq_nocase(*names, key))
		names++;
	return names && *names;
}

static void join_names(const char *const *names, struct text *out)
{
	for (; *names; names++)
		text_join(out, names[1] ? ", " : " or ", *names);
}

static const char *likely_key(const char *key, const char *const *known)
{
	for (size_t i = 0; i < ARRAY_SIZE(synonyms); i++) {
		if (str_eq_nocase(key, synonyms[i][0]) && names_have(known, synonyms[i][1]))
			return synonyms[i][1];
	}
	return str_suggest(key, known);
}

static int refuse_key(const char *key, const struct key_set *keys, struct error *err)
{
	const char *likely = likely_key(key, keys->known);
	scoped(text) struct text hint = { 0 };
	scoped(text) struct text known = { 0 };

	join_names(keys->known, &known);
	if (names_have(keys->inside, key))
		text_printf(&hint, "it belongs inside \"selectors\"");
	else if (names_have(keys->outside, key) && !str_eq_nocase(key, "devices"))
		text_printf(&hint, "it belongs one level up");
	else if (likely)
		text_printf(&hint, "did you mean \"%s\"?", likely);
	else
		text_printf(&hint, "expected %s", text_str(&known));
	return error_set(err, -EINVAL, "unknown key \"%.80s\"; %s", key, text_str(&hint));
}

int reader_check_keys(struct reader *reader, const json_t *object, const struct key_set *keys,
		      struct error *err)
{
	const char *key = NULL;
	json_t *value = NULL;

	json_object_foreach((json_t *)object, key, value) {
		if (json_is_null(value) || names_have(keys->known, key) || !is_heard(reader))
			continue;
		refuse_key(key, keys, err);
		if (reader_tolerate(reader, "ignored", err) < 0)
			return err->code;
	}
	return 0;
}

const char *reader_word(struct reader *reader, const json_t *value)
{
	const char *text = json_string_value(value);

	if (json_is_integer(value))
		return arena_printf(reader->arena, "%lld", (long long)json_integer_value(value));
	if (!text)
		return NULL;
	while (isspace((unsigned char)*text))
		text++;

	char *word = arena_strdup(reader->arena, text);

	for (size_t len = strlen(word); len && isspace((unsigned char)word[len - 1]); len--)
		word[len - 1] = '\0';
	return word;
}

/* A new array of the member's items that are not null. */
static int read_items(const json_t *object, const char *key, size_t limit, json_t **out,
		      struct error *err)
{
	json_t *value = document_get(object, key), *item = NULL;
	size_t i = 0;

	if (json_array_size(value) > limit)
		return error_set(err, -EFBIG,
				 "key \"%s\": %zu entries are more than the limit of %zu", key,
				 json_array_size(value), limit);
	*out = must(json_array());
	if (value && !json_is_array(value))
		json_array_append(*out, value);
	json_array_foreach(value, i, item) {
		if (!json_is_null(item))
			json_array_append(*out, item);
	}
	return 0;
}

int reader_words(struct reader *reader, const json_t *object, const char *key, struct strings *out,
		 struct error *err)
{
	scoped(json) json_t *items = NULL;

	if (read_items(object, key, CONFIG_MAX_LIST, &items, err) < 0)
		return err->code;
	*out = (struct strings){ arena_new(reader->arena, const char *, json_array_size(items)),
				 json_array_size(items) };
	for (size_t i = 0; i < out->count; i++) {
		out->items[i] = reader_word(reader, json_array_get(items, i));
		if (!out->items[i])
			return document_refuse(key, document_get(object, key), "a list of strings",
					       err);
	}
	return 0;
}

int reader_objects(const json_t *object, const char *key, size_t limit, json_t **out,
		   struct error *err)
{
	scoped(json) json_t *items = NULL;

	if (read_items(object, key, limit, &items, err) < 0)
		return err->code;
	for (size_t i = 0; i < json_array_size(items); i++) {
		if (!json_is_object(json_array_get(items, i)))
			return document_refuse(key, json_array_get(items, i), "objects in { }",
					       err);
	}
	*out = take(items);
	return 0;
}

int reader_choice(struct reader *reader, const json_t *object, const char *key,
		  const char *const *names, int *out, struct error *err)
{
	const json_t *value = document_get(object, key);
	const char *word = reader_word(reader, value);
	scoped(text) struct text expected = { 0 };

	if (!value || str_eq(word, ""))
		return 0;
	for (int i = 0; names[i]; i++) {
		if (str_eq_nocase(names[i], word)) {
			*out = i;
			return 0;
		}
	}
	join_names(names, &expected);
	if (!word)
		return document_refuse(key, value, text_str(&expected), err);

	const char *likely = str_suggest(word, names);

	if (likely)
		text_printf(&expected, "; did you mean \"%s\"?", likely);
	return reader_refuse_word(reader, key, word, text_str(&expected), err);
}

static bool has_curly_quotes(const char *text)
{
	return strstr(text, "\u201c") || strstr(text, "\u201d") || strstr(text, "\u2018") ||
	       strstr(text, "\u2019");
}

int reader_refuse_word(const struct reader *reader, const char *key, const char *value,
		       const char *expected, struct error *err)
{
	if (!has_curly_quotes(value))
		return error_set(err, -EINVAL, "key \"%s\": \"%.80s\" is not %s", key, value,
				 expected);

	const struct text *source = &reader->source;
	const char *found =
		is_heard(reader) ? memmem(source->bytes, source->len, value, strlen(value)) : NULL;

	error_set(err, -EINVAL, "key \"%s\": \"%.80s\" has curly quotes inside it; remove them",
		  key, value);
	return found ? document_fault(source, (size_t)(found - source->bytes), -EINVAL, err->text,
				      err)
		     : err->code;
}
