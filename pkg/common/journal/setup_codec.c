#include "pkg/common/journal/setup_codec.h"

#include <errno.h>
#include <string.h>

static const char digits[] = "0123456789abcdef";

static json_t *encode_message(const struct nlmsghdr *message)
{
	const uint8_t *bytes = (const uint8_t *)message;
	scoped(mem) char *hex = xcalloc(2 * (size_t)message->nlmsg_len + 1, 1);

	for (size_t i = 0; i < message->nlmsg_len; i++) {
		hex[2 * i] = digits[bytes[i] >> 4];
		hex[2 * i + 1] = digits[bytes[i] & 0xf];
	}
	return json_text(hex);
}

void setup_encode(const struct saved_netdev *netdev, json_t *link)
{
	scoped(json) json_t *sysctls = must(json_object());

	for_each(sysctl, netdev->sysctls.items, netdev->sysctls.count)
		json_object_set_new(sysctls, sysctl->name, json_text(sysctl->value));
	if (netdev->sysctls.count)
		json_object_set(link, "sysctls", sysctls);
	for_each(replay, netdev->replays.items, netdev->replays.count) {
		json_t *object = json_append_object(link, "replays");

		json_object_set_new(object, "message", encode_message(replay->message));
		json_object_set_new(object, "links", json_text_list(&replay->links));
		json_put_int(object, "listedMs", replay->listed_ms);
	}
}

/* NULL if it is damaged. */
static struct nlmsghdr *decode_message(const char *hex, struct arena *arena)
{
	const size_t len = strlen(hex) / 2;
	void *message = arena_alloc(arena, 1, len);
	uint8_t *bytes = message;

	if (hex[strspn(hex, digits)])
		return NULL;
	for (size_t i = 0; i < len; i++)
		bytes[i] = (uint8_t)((strchr(digits, hex[2 * i]) - digits) << 4 |
				     (strchr(digits, hex[2 * i + 1]) - digits));
	return replay_is_valid(message, len) ? message : NULL;
}

int setup_decode(const json_t *link, struct arena *arena, struct saved_netdev *netdev,
		 struct error *err)
{
	const char *name = NULL;
	const json_t *item = NULL;
	size_t i = 0;

	json_object_foreach(json_object_get(link, "sysctls"), name, item) {
		if (!sysctl_name_is_valid(name) || !json_is_string(item))
			return error_set(err, -EINVAL, "bad value in \"sysctls\"");
		*arena_push(arena, netdev->sysctls.items, netdev->sysctls.count) =
			(struct sysctl){ arena_strdup(arena, name),
					 arena_strdup(arena, json_string_value(item)) };
	}
	json_array_foreach(json_object_get(link, "replays"), i, item) {
		const struct replay replay = {
			.message = decode_message(str_or(json_text_at(item, "message"), ""), arena),
			.links = json_texts_at(item, "links", arena),
			.listed_ms = json_int_at(item, "listedMs", 0),
		};

		if (!replay.message)
			return error_set(err, -EINVAL, "bad value in \"replays\"");
		*arena_push(arena, netdev->replays.items, netdev->replays.count) = replay;
	}
	return 0;
}
