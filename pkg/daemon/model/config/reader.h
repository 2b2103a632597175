/* What the readers of the three formats share. Private to pkg/daemon/model/config. */
#pragma once

#include "pkg/base/document.h"
#include "pkg/daemon/model/config/config.h"

struct reader {
	struct config *config;
	struct arena *arena; /* the config's */
	const char *file;
	struct text source;      /* the file as UTF-8, for positions */
	const char *prefix;      /* --resource-prefix, or NULL */
	bool lenient;            /* another plugin's format: what it ignores is only a warning */
	uint64_t memlock;        /* the file's, for pools that have none */
	struct strings networks; /* the file's "multusNetworks", for the default pool of VFs */
	char where[96]; /* the object being read, as in "pools[2].selectors"; kept on failure */
};

PRINTF_LIKE(2, 3) void reader_at(struct reader *reader, const char *fmt, ...);
PRINTF_LIKE(2, 3) void reader_warn(struct reader *reader, const char *fmt, ...);

/* Returns err's code. A lenient reader makes it a warning, with the outcome, and returns 0. */
int reader_tolerate(struct reader *reader, const char *outcome, const struct error *err);

/* The keys of an object, and of its neighbours, where a misplaced key may belong. */
struct key_set {
	const char *const *known;   /* these lists end in NULL */
	const char *const *outside; /* or NULL */
	const char *const *inside;  /* of its "selectors", or NULL */
};

/* Refuses unknown keys, or tolerates them, naming the likely key. */
int reader_check_keys(struct reader *reader, const json_t *object, const struct key_set *keys,
		      struct error *err);

/* A string or a whole number as text without the blanks around it, in the arena; else NULL. */
const char *reader_word(struct reader *reader, const json_t *value);

/* A list of such words. A lone word is a list of one. */
int reader_words(struct reader *reader, const json_t *object, const char *key, struct strings *out,
		 struct error *err);

/* The index in names of a string in any case. Leaves *out alone if it is absent or empty. */
int reader_choice(struct reader *reader, const json_t *object, const char *key,
		  const char *const *names, int *out, struct error *err);

/* A new array of the key's objects, at most limit of them. A lone object is a list of one. */
int reader_objects(const json_t *object, const char *key, size_t limit, json_t **out,
		   struct error *err);

/* Says `key "<key>": "<value>" is not <expected>`, or that it has curly quotes, and where. */
int reader_refuse_word(const struct reader *reader, const char *key, const char *value,
		       const char *expected, struct error *err);

/* Messages quote the file, and must stay one line that a terminal shows as it is. */
void make_printable(char *message);

bool names_have(const char *const *names, const char *key); /* in any case; names may be NULL */
