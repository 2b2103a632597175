/* The pool keys that are about its holders: "namespaces", "multusNetworks" and "memlock". */
#include <errno.h>
#include <string.h>

#include "pkg/daemon/model/config/formats.h"

/* No host's limit is lower than MEMLOCK_MIN, so a smaller number was meant as KiB or MiB. */
enum { NAMESPACE_MAX_LEN = 63, MEMLOCK_MIN = 65536 };

static bool is_namespace_name(const char *name)
{
	size_t len = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");

	return len && len <= NAMESPACE_MAX_LEN && !name[len] && name[0] != '-' &&
	       name[len - 1] != '-';
}

int holders_read_namespaces(struct reader *reader, const json_t *pool, struct strings *out,
			    struct error *err)
{
	if (reader_words(reader, pool, "namespaces", out, err) < 0)
		return err->code;
	/* A template that has lost its last tenant must not open the pool to all. */
	if (!out->count && document_get(pool, "namespaces"))
		return error_set(err, -EINVAL,
				 "key \"namespaces\" is empty; list a namespace, or remove the key "
				 "to allow all");
	for_each(name, out->items, out->count) {
		if (!is_namespace_name(*name))
			return reader_refuse_word(reader, "namespaces", *name,
						  "a namespace's name; use up to 63 lower-case "
						  "letters, digits and '-', and no wildcard",
						  err);
	}
	return 0;
}

int holders_read_networks(struct reader *reader, const json_t *pool, struct strings *out,
			  struct error *err)
{
	if (reader_words(reader, pool, "multusNetworks", out, err) < 0)
		return err->code;
	for_each(network, out->items, out->count) {
		const char *slash = strchr(*network, '/');

		if (!slash || slash == *network || !slash[1] || strpbrk(slash + 1, "/, "))
			return reader_refuse_word(reader, "multusNetworks", *network,
						  "one network, as in \"default/sriov-network\"",
						  err);
	}
	return 0;
}

/* Digits, alone or before one of Kubernetes' binary suffixes. 0 for anything else. */
static uint64_t parse_bytes(const char *word)
{
	static const char *const suffixes[] = { "", "Ki", "Mi", "Gi", "Ti" };
	int digits = (int)strspn(word, "0123456789");
	scoped(mem) char *number = xprintf("%.*s", digits, word);
	long long count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		if (str_eq(word + digits, suffixes[i]) &&
		    str_to_long(number, 10, 0, INT64_MAX >> (10 * i), &count))
			return (uint64_t)count << (10 * i);
	}
	return 0;
}

/* YAML converters write a large whole number as 6.7108864e+07. 0 for any other real. */
static uint64_t whole_bytes(double real)
{
	return real >= 1 && real < 0x1p63 && (double)(uint64_t)real == real ? (uint64_t)real : 0;
}

int holders_read_memlock(struct reader *reader, const json_t *owner, uint64_t *out,
			 struct error *err)
{
	const json_t *value = document_get(owner, "memlock");
	const char *word = reader_word(reader, value);

	if (!value)
		return 0;
	if (json_is_false(value) || str_eq_nocase(word, "false")) {
		*out = 0;
		return 0;
	}
	if (str_eq_nocase(word, "unlimited"))
		*out = MEMLOCK_UNLIMITED;
	else
		*out = word ? parse_bytes(word) : whole_bytes(json_real_value(value));
	if (*out >= MEMLOCK_MIN)
		return 0;
	return document_refuse(
		"memlock", value,
		"\"unlimited\", false, or at least 65536 bytes as a number or like \"16Gi\"", err);
}
