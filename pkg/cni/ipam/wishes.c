#include "pkg/cni/ipam/wishes.h"

#include <errno.h>
#include <string.h>

#include "pkg/base/document.h"

enum { MAX_WISHES = 256 };

static int add_wish(const char *source, const char *text, struct arena *arena, struct ips *out,
		    struct error *err)
{
	if (out->count == MAX_WISHES)
		return error_set(err, -EINVAL, "%s: the pod asks for more than %d addresses",
				 source, MAX_WISHES);
	if (!ip_parse(text, arena_push(arena, out->items, out->count)))
		return error_set(err, -EINVAL, "%s: expected an IP address, found \"%.64s\"",
				 source, text);
	return 0;
}

static int read_list(const char *source, const json_t *list, struct arena *arena, struct ips *out,
		     struct error *err)
{
	const json_t *item = NULL;
	size_t i = 0;

	if (list && !json_is_array(list))
		return document_refuse(source, list, "a list of IP addresses", err);
	json_array_foreach(list, i, item) {
		if (!json_is_string(item))
			return document_refuse(source, item, "an IP address", err);
		if (add_wish(source, json_string_value(item), arena, out, err) < 0)
			return err->code;
	}
	return 0;
}

int wishes_read(const struct request *request, struct arena *arena, struct ips *out,
		struct error *err)
{
	const json_t *runtime = document_get(request->config, "runtimeConfig");
	const json_t *args = document_get(document_get(request->config, "args"), "cni");
	char *pairs = arena_strdup(arena, request->cni_args);

	*out = (struct ips){ 0 };
	if (read_list("runtimeConfig.ips", document_get(runtime, "ips"), arena, out, err) < 0 ||
	    read_list("args.cni.ips", document_get(args, "ips"), arena, out, err) < 0)
		return err->code;
	for (const char *pair = NULL; (pair = strsep(&pairs, ";"));) {
		char *list = arena_strdup(arena, str_or(str_after(pair, "IP="), NULL));

		for (const char *text = NULL; (text = strsep(&list, ","));) {
			if (add_wish("IP in CNI_ARGS", text, arena, out, err) < 0)
				return err->code;
		}
	}
	return 0;
}
