#include "pkg/daemon/cluster/api/mirror.h"

#include <errno.h>
#include <string.h>

int api_mirror_put(struct api_mirror *mirror, json_t *object, struct error *err)
{
	const char *name = api_metadata(object, "name");

	if (str_empty(name))
		return error_set(err, -EINVAL, "an object has no name");
	if (!mirror->objects)
		mirror->objects = must(json_object());
	if (json_object_size(mirror->objects) >= API_MIRROR_MAX_OBJECTS &&
	    !json_object_get(mirror->objects, name))
		return error_set(err, -EINVAL, "there are more than %d objects",
				 API_MIRROR_MAX_OBJECTS);
	/* Often half of an object, and of no use to us. An update without it keeps the server's. */
	json_object_del(json_object_get(object, "metadata"), "managedFields");
	json_object_set(mirror->objects, name, object);
	mirror->has_changed = true;
	return 0;
}

static int apply(struct api_mirror *mirror, const json_t *event, struct error *err)
{
	const char *type = json_text_at(event, "type");
	json_t *object = json_object_get(event, "object");
	const char *version = api_metadata(object, "resourceVersion");

	if (str_eq(type, "ERROR"))
		return error_set(err, -ESTALE, "status %lld: %s", json_int_at(object, "code", 0),
				 str_or(json_text_at(object, "message"), "no message"));
	if (str_empty(version))
		return error_set(err, -EINVAL, "an event has no object with a resourceVersion");
	if (str_eq(type, "ADDED") || str_eq(type, "MODIFIED")) {
		if (api_mirror_put(mirror, object, err) < 0)
			return err->code;
	} else if (str_eq(type, "DELETED")) {
		if (json_object_del(mirror->objects, str_or(api_metadata(object, "name"), "")) == 0)
			mirror->has_changed = true;
	} else if (!str_eq(type, "BOOKMARK")) {
		return error_set(err, -EINVAL, "an event has the unknown type \"%.40s\"",
				 str_or(type, ""));
	}
	free(mirror->version);
	mirror->version = xstrdup(version);
	return 0;
}

static int end_line(struct api_mirror *mirror, struct error *err)
{
	scoped(text) struct text line = mirror->line;
	json_error_t why;

	mirror->line = (struct text){ 0 };
	if (!line.len)
		return 0;

	scoped(json) json_t *event = json_loadb(line.bytes, line.len, 0, &why);

	if (!event)
		return error_set(err, -EINVAL, "an event is not JSON: %s", why.text);
	return apply(mirror, event, err);
}

int api_mirror_feed(struct api_mirror *mirror, const char *bytes, size_t len, struct error *err)
{
	while (len) {
		const char *newline = memchr(bytes, '\n', len);
		size_t part = newline ? (size_t)(newline - bytes) : len;

		if (mirror->line.len + part > API_MAX_BYTES)
			return error_set(err, -EINVAL, "an event is longer than %d bytes",
					 API_MAX_BYTES);
		text_add(&mirror->line, bytes, part);
		if (!newline)
			break;
		if (end_line(mirror, err) < 0)
			return err->code;
		bytes += part + 1;
		len -= part + 1;
	}
	return 0;
}

void drop_api_mirror(struct api_mirror *mirror)
{
	json_decref(mirror->objects);
	free(mirror->version);
	drop_text(&mirror->line);
	*mirror = (struct api_mirror){ 0 };
}
