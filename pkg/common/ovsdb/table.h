/* RFC 7047's notation for rows and operations. */
#pragma once

#include "pkg/common/ovsdb/ovsdb.h"

/* The keys of external_ids. The first is ovs-cni's too. */
#define OWNER_KEY "owner"
#define HOLDER_KEY "holder"

/* A set of one may be written as its element alone. */
size_t column_count(const json_t *row, const char *column);
const json_t *column_at(const json_t *row, const char *column, size_t index);

/* Each reads a column's first value, or a map's value for a key. Absent text is NULL. */
const char *column_text(const json_t *row, const char *column);
long long column_int(const json_t *row, const char *column, long long fallback);
const char *column_map_text(const json_t *row, const char *column, const char *key);
const char *uuid_text(const json_t *value);

/* The rows that the operation at that index selected. */
const json_t *result_rows(const json_t *results, size_t index);

/* These make new values, and take over the values that they are given. */
json_t *uuid_value(const char *uuid);
json_t *named_row(const char *name);
json_t *where_all(void);
json_t *where_one(const char *column, const char *function, json_t *value);
json_t *where_named(const char *name);

/* Adds a key to a map in a new row. A value that is NULL adds nothing. */
void row_map_put(json_t *row, const char *column, const char *key, const char *value);

/* Each adds one operation to the list. columns is a list of names that ends in NULL. */
void operation_select(json_t *operations, const char *table, json_t *where,
		      const char *const *columns);
void operation_mutate(json_t *operations, const char *table, json_t *where, const char *column,
		      const char *mutator, json_t *value);
void operation_update(json_t *operations, const char *table, json_t *where, json_t *columns);

/* The transaction waits that long for such a row to exist, and then fails with -ESTALE. */
void operation_require(json_t *operations, const char *table, json_t *where, int wait_ms);

/* Returns the new row's UUID, as a value for later operations of the same list. */
json_t *operation_insert(json_t *operations, const char *table, json_t *row);

/* One select. *row is the first that it finds, or NULL, and the caller owns it. */
int table_find(struct ovsdb *db, const char *table, json_t *where, const char *const *columns,
	       json_t **row, struct error *err);
