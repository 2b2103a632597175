#include "pkg/common/cni_socket/question.h"

#include <errno.h>

#include "pkg/base/document.h"

void drop_question(struct question *question)
{
	drop_arena(&question->arena);
}

void question_encode(const struct question *question, struct text *out)
{
	scoped(json) json_t *root =
		must(json_pack("{s:i, s:s, s:{}}", "version", CNI_SOCKET_VERSION, "op",
			       question->attached    ? "attached"
			       : question->whole_pod ? "pod"
						     : "resolve",
			       "pod"));
	json_t *pod = json_object_get(root, "pod");

	json_put_text(pod, "namespace", question->pod_namespace);
	json_put_text(pod, "name", question->pod_name);
	json_put_text(pod, "uid", question->pod_uid);
	json_put_text(root, "resourceName", question->resource);
	json_put_text(root, "deviceID", question->device_id);
	json_put_flag(root, "allUnits", question->all_units);
	json_render(root, JSON_COMPACT, out);
}

static int read_text(struct question *question, const json_t *object, const char *key,
		     const char **out, struct error *err)
{
	const char *text = NULL;

	if (document_string(object, key, &text, err) < 0)
		return err->code;
	*out = arena_strdup(&question->arena, str_or(text, NULL));
	return 0;
}

int question_decode(const char *bytes, size_t len, struct question *out, struct error *err)
{
	scoped(json) json_t *root = NULL;
	const char *op = NULL;

	if (len > QUESTION_MAX_BYTES)
		return error_set(err, -EFBIG, "the request is larger than the limit of %d bytes",
				 QUESTION_MAX_BYTES);
	if (document_parse(bytes, len, &root, err) < 0)
		return error_wrap(err, "bad request");
	if (json_int_at(root, "version", 0) != CNI_SOCKET_VERSION)
		return error_set(err, -EPROTO, "the daemon takes requests of \"version\" %d only",
				 CNI_SOCKET_VERSION);

	const json_t *pod = document_get(root, "pod");

	if (pod && !json_is_object(pod))
		return document_refuse("pod", pod, "an object", err);
	if (read_text(out, root, "op", &op, err) < 0 ||
	    read_text(out, root, "resourceName", &out->resource, err) < 0 ||
	    read_text(out, root, "deviceID", &out->device_id, err) < 0 ||
	    document_bool(root, "allUnits", &out->all_units, err) < 0 ||
	    read_text(out, pod, "namespace", &out->pod_namespace, err) < 0 ||
	    read_text(out, pod, "name", &out->pod_name, err) < 0 ||
	    read_text(out, pod, "uid", &out->pod_uid, err) < 0)
		return err->code;
	out->whole_pod = str_eq(op, "pod");
	out->attached = str_eq(op, "attached");
	if (out->attached)
		return 0;
	if (!out->whole_pod && !str_eq(op, "resolve"))
		return error_set(
			err, -EINVAL,
			"key \"op\": expected \"resolve\", \"pod\" or \"attached\", found \"%s\"",
			str_or(op, ""));
	if (!out->whole_pod && !out->resource && !out->device_id)
		return error_set(err, -EINVAL,
				 "\"resolve\" needs \"resourceName\" or \"deviceID\"");
	return 0;
}
