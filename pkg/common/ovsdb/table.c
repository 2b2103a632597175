#include "pkg/common/ovsdb/table.h"

/* Sets, maps and UUIDs are pairs of a word and the content. */
static const json_t *content_of(const json_t *value, const char *word)
{
	return str_eq(json_string_value(json_array_get(value, 0)), word) ? json_array_get(value, 1)
									 : NULL;
}

size_t column_count(const json_t *row, const char *column)
{
	const json_t *value = json_object_get(row, column);
	const json_t *set = content_of(value, "set");

	return set ? json_array_size(set) : value != NULL;
}

const json_t *column_at(const json_t *row, const char *column, size_t index)
{
	const json_t *value = json_object_get(row, column);
	const json_t *set = content_of(value, "set");

	return set ? json_array_get(set, index) : index ? NULL : value;
}

const char *column_text(const json_t *row, const char *column)
{
	return str_or(json_string_value(column_at(row, column, 0)), NULL);
}

long long column_int(const json_t *row, const char *column, long long fallback)
{
	const json_t *value = column_at(row, column, 0);

	return json_is_integer(value) ? json_integer_value(value) : fallback;
}

const char *column_map_text(const json_t *row, const char *column, const char *key)
{
	const json_t *pairs = content_of(json_object_get(row, column), "map");
	const json_t *pair = NULL;
	size_t i = 0;

	json_array_foreach(pairs, i, pair) {
		if (content_of(pair, key))
			return str_or(json_string_value(content_of(pair, key)), NULL);
	}
	return NULL;
}

const char *uuid_text(const json_t *value)
{
	return json_string_value(content_of(value, "uuid"));
}

const json_t *result_rows(const json_t *results, size_t index)
{
	return json_object_get(json_array_get(results, index), "rows");
}

json_t *uuid_value(const char *uuid)
{
	return must(json_pack("[so]", "uuid", json_text(uuid)));
}

json_t *named_row(const char *name)
{
	return must(json_pack("{so}", "name", json_text(name)));
}

void row_map_put(json_t *row, const char *column, const char *key, const char *value)
{
	if (!value)
		return;
	if (!json_object_get(row, column))
		json_object_set_new(row, column, must(json_pack("[s[]]", "map")));
	json_array_append_new(json_array_get(json_object_get(row, column), 1),
			      must(json_pack("[so]", key, json_text(value))));
}

json_t *where_all(void)
{
	return must(json_array());
}

json_t *where_one(const char *column, const char *function, json_t *value)
{
	return must(json_pack("[[sso]]", column, function, value));
}

json_t *where_named(const char *name)
{
	return where_one("name", "==", json_text(name));
}

static json_t *add_operation(json_t *operations, const char *kind, const char *table, json_t *where)
{
	json_t *operation =
		must(json_pack("{ssssso*}", "op", kind, "table", table, "where", where));

	json_array_append_new(operations, operation);
	return operation;
}

void operation_select(json_t *operations, const char *table, json_t *where,
		      const char *const *columns)
{
	json_t *names = must(json_array());

	for (; *columns; columns++)
		json_array_append_new(names, json_string(*columns));
	json_object_set_new(add_operation(operations, "select", table, where), "columns", names);
}

void operation_mutate(json_t *operations, const char *table, json_t *where, const char *column,
		      const char *mutator, json_t *value)
{
	json_object_set_new(add_operation(operations, "mutate", table, where), "mutations",
			    must(json_pack("[[sso]]", column, mutator, value)));
}

void operation_update(json_t *operations, const char *table, json_t *where, json_t *columns)
{
	json_object_set_new(add_operation(operations, "update", table, where), "row",
			    must(columns));
}

void operation_require(json_t *operations, const char *table, json_t *where, int wait_ms)
{
	json_object_update_new(add_operation(operations, "wait", table, where),
			       must(json_pack("{sis[s]sss[]}", "timeout", wait_ms, "columns",
					      "_uuid", "until", "!=", "rows")));
}

json_t *operation_insert(json_t *operations, const char *table, json_t *row)
{
	scoped(mem) char *name = xprintf("row%zu", json_array_size(operations));
	json_t *operation = add_operation(operations, "insert", table, NULL);

	json_object_set_new(operation, "row", must(row));
	json_put_text(operation, "uuid-name", name);
	return must(json_pack("[ss]", "named-uuid", name));
}

int table_find(struct ovsdb *db, const char *table, json_t *where, const char *const *columns,
	       json_t **row, struct error *err)
{
	json_t *operations = must(json_array());
	scoped(json) json_t *results = NULL;

	operation_select(operations, table, where, columns);
	if (ovsdb_transact(db, operations, &results, err) < 0)
		return err->code;
	*row = json_incref(json_array_get(result_rows(results, 0), 0));
	return 0;
}
