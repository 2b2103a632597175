#include "pkg/common/checkpoint.h"

#include <errno.h>

#include "pkg/base/file.h"
#include "pkg/base/json_stream.h"

struct reading {
	struct json_stream *stream;
	struct arena *arena;
	const char *pod_uid;
	const struct strings *ids; /* those whose offers are wanted, or NULL to read what is held */
	struct checkpoint_entries found;
};

static void read_ids(struct reading *reading, struct strings *out)
{
	if (!json_stream_enter(reading->stream, JSON_STREAM_ARRAY))
		return;
	while (json_stream_item(reading->stream)) {
		const char *id = json_stream_text(reading->stream);

		if (id && (!reading->ids || strings_have(reading->ids, id)))
			strings_add(reading->arena, out, arena_strdup(reading->arena, id));
	}
}

static void read_ids_by_numa_node(struct reading *reading, struct strings *out)
{
	if (!json_stream_enter(reading->stream, JSON_STREAM_OBJECT))
		return;
	while (json_stream_member(reading->stream))
		read_ids(reading, out);
}

static bool is_wanted(const struct reading *reading, const char *pod_uid)
{
	return !reading->pod_uid || str_eq(reading->pod_uid, pod_uid);
}

/* The kubelet writes the UID first, so all the rest of another pod's entry is skipped. */
static void read_entry(struct reading *reading)
{
	struct json_stream *stream = reading->stream;
	struct checkpoint_entry entry = { 0 };
	bool wanted = true;

	for (const char *key = NULL; (key = json_stream_member(stream));) {
		if (wanted && str_eq(key, "PodUID")) {
			const char *pod_uid = json_stream_text(stream);

			wanted = is_wanted(reading, pod_uid);
			entry.pod_uid = arena_strdup(reading->arena, wanted ? pod_uid : NULL);
		} else if (wanted && str_eq(key, "ContainerName")) {
			entry.container = arena_strdup(reading->arena, json_stream_text(stream));
		} else if (wanted && str_eq(key, "ResourceName")) {
			entry.resource = arena_strdup(reading->arena, json_stream_text(stream));
		} else if (wanted && str_eq(key, "DeviceIDs")) {
			read_ids_by_numa_node(reading, &entry.ids);
		} else {
			json_stream_skip(stream);
		}
	}
	if (is_wanted(reading, entry.pod_uid) && entry.resource && entry.ids.count)
		*arena_push(reading->arena, reading->found.items, reading->found.count) = entry;
}

static bool read_entries(struct reading *reading)
{
	if (json_stream_null(reading->stream))
		return true;
	if (!json_stream_enter(reading->stream, JSON_STREAM_ARRAY))
		return false;
	while (json_stream_item(reading->stream)) {
		if (json_stream_enter(reading->stream, JSON_STREAM_OBJECT))
			read_entry(reading);
	}
	return true;
}

static void read_offers(struct reading *reading)
{
	if (!json_stream_enter(reading->stream, JSON_STREAM_OBJECT))
		return;
	for (const char *key = NULL; (key = json_stream_member(reading->stream));) {
		struct checkpoint_entry offer = { .resource = arena_strdup(reading->arena, key) };

		read_ids(reading, &offer.ids);
		if (offer.ids.count)
			*arena_push(reading->arena, reading->found.items, reading->found.count) =
				offer;
	}
}

/* False if it has an unknown format. */
static bool read_data(struct reading *reading)
{
	bool known = reading->ids;

	if (!json_stream_enter(reading->stream, JSON_STREAM_OBJECT))
		return false;
	for (const char *key = NULL; (key = json_stream_member(reading->stream));) {
		if (!reading->ids && str_eq(key, "PodDeviceEntries"))
			known = read_entries(reading);
		else if (reading->ids && str_eq(key, "RegisteredDevices"))
			read_offers(reading);
		else
			json_stream_skip(reading->stream);
	}
	return known;
}

static int read_file(const char *path, struct reading reading, struct checkpoint_entries *out,
		     struct error *err)
{
	scoped(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool known = false;

	*out = (struct checkpoint_entries){ 0 };
	if (fd < 0)
		return error_errno(err, "%s", path);

	scoped(json_stream) struct json_stream stream = json_stream_on(fd, CHECKPOINT_MAX_BYTES);
	const bool is_object = json_stream_enter(&stream, JSON_STREAM_OBJECT);

	reading.stream = &stream;
	for (const char *key = NULL; is_object && (key = json_stream_member(&stream));) {
		if (str_eq(key, "Data"))
			known = read_data(&reading);
		else
			json_stream_skip(&stream);
	}
	if (json_stream_finish(&stream, err) < 0)
		return error_wrap(err, "%s", path);
	if (!known)
		return error_set(err, -EINVAL, "%s has an unknown format", path);
	*out = reading.found;
	return 0;
}

int checkpoint_read_held(const char *path, const char *pod_uid, struct arena *arena,
			 struct checkpoint_entries *out, struct error *err)
{
	return read_file(path, (struct reading){ .arena = arena, .pod_uid = pod_uid }, out, err);
}

int checkpoint_read_offers(const char *path, const struct strings *ids, struct arena *arena,
			   struct checkpoint_entries *out, struct error *err)
{
	return read_file(path, (struct reading){ .arena = arena, .ids = ids }, out, err);
}
