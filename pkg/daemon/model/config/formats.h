/* The readers of each part of a config file. Private to pkg/daemon/model/config. */
#pragma once

#include "pkg/daemon/model/config/reader.h"

#define KIND(kind) (1U << (kind))

/* Each reads the reader's document into its config. */
int own_format_read(struct reader *reader, struct error *err);
int compat_formats_read(struct reader *reader, struct error *err);

bool is_compat_format(const json_t *document);

/* Our own format's pools where none are listed. */
void own_format_add_defaults(struct reader *reader);

/* Our own format's "rails". */
int rail_list_read(struct reader *reader, struct error *err);

/* Refuses rail names that repeat, or that no node can have. */
int rail_list_check(const struct config *config, const struct strings *names, struct error *err);

/*
 * The owner's "selectors": an object or a list of them, with the keys in keys->known. Values come
 * out in the kernel's spelling.
 */
int selectors_read(struct reader *reader, const json_t *owner, const struct key_set *keys,
		   struct selectors *out, struct error *err);

/* Reads another key of the object as "ifNames". */
int selector_read_netdevs(struct reader *reader, const json_t *object, const char *key,
			  struct selector *out, struct error *err);

bool selector_is_empty(const struct selector *selector);

/* Refuses ranges and "auxTypes", for an owner that chooses whole PFs. */
int selectors_require_pfs(const struct selectors *selectors, const char *owner, struct error *err);

/* The "eswitch", "devlinkParams" and "bridge" of a rail whose planes have been read. */
int rail_switching_read(struct reader *reader, const json_t *object, struct rail_config *rail,
			struct error *err);

/* Refuses what the kubelet would refuse. */
int resource_prefix_check(const char *prefix, struct error *err);

/*
 * Joins the pool's "resourcePrefix" (or else prefix) and "resourceName", and refuses a name that
 * an earlier pool has. punctuation is what the name may hold besides letters and digits; with '/'
 * among it, the name may bring its own prefix.
 */
int resource_name_read(struct reader *reader, const json_t *pool, const char *prefix,
		       const char *punctuation, const char **out, struct error *err);

/* A pool's "namespaces" and "multusNetworks", and the "memlock" of a pool or of the file. */
int holders_read_namespaces(struct reader *reader, const json_t *pool, struct strings *out,
			    struct error *err);
int holders_read_networks(struct reader *reader, const json_t *pool, struct strings *out,
			  struct error *err);
int holders_read_memlock(struct reader *reader, const json_t *owner, uint64_t *out,
			 struct error *err);

/* The selector keys of our own format, for pools and rails alike. */
extern const char *const own_selector_keys[];
