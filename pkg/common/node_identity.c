#include "pkg/common/node_identity.h"

#include <errno.h>

#include "pkg/base/document.h"

enum { FORMAT_VERSION = 1, MAX_BYTES = 4096 };

static int decode(const json_t *root, struct node_identity *out, struct error *err)
{
	const json_t *version = json_object_get(root, "version");
	const char *name = json_text_at(root, "name");

	if (json_integer_value(version) != FORMAT_VERSION)
		return document_refuse("version", version ? version : json_null(), "1", err);
	if (str_empty(name) || !str_copy(out->name, sizeof(out->name), name))
		return error_set(err, -EINVAL, "key \"name\": expected a node's name");
	str_copy(out->uid, sizeof(out->uid), str_or(json_text_at(root, "uid"), ""));
	if (document_int(root, "number", 0, NODE_NUMBER_MAX, &out->number, err) < 0)
		return err->code;
	return document_int(root, "lastNumber", 0, NODE_NUMBER_MAX, &out->last_number, err);
}

int node_identity_read(const char *state_dir, struct node_identity *out, struct error *err)
{
	scoped(mem) char *path = xprintf("%s/" NODE_IDENTITY_FILE, state_dir);
	scoped(json) json_t *root = NULL;
	struct node_identity found = { .number = NODE_NUMBER_NONE,
				       .last_number = NODE_NUMBER_NONE };

	*out = found;
	if (json_file_read(path, MAX_BYTES, &root, err) < 0)
		return err->code;
	if (decode(root, &found, err) < 0)
		return error_wrap(err, "%s", path);
	*out = found;
	return 0;
}

int node_identity_write(const char *state_dir, const struct node_identity *identity,
			struct error *err)
{
	scoped(mem) char *path = xprintf("%s/" NODE_IDENTITY_FILE, state_dir);
	scoped(json) json_t *root = must(json_object());
	scoped(text) struct text content = { 0 };

	json_put_int(root, "version", FORMAT_VERSION);
	json_put_text(root, "name", identity->name);
	if (identity->number != NODE_NUMBER_NONE) {
		json_put_int(root, "number", identity->number);
		json_put_text(root, "uid", identity->uid);
	} else if (identity->last_number != NODE_NUMBER_NONE) {
		json_put_int(root, "lastNumber", identity->last_number);
	}
	json_render(root, JSON_COMPACT, &content);
	if (file_has_content(path, &content))
		return 0;
	return file_replace(path, content.bytes, content.len, 0644, FILE_DURABLE, err);
}
