/*
 * A chunk is a channel and a length, then that many bytes of the channel's stream. In each stream,
 * a frame is a length, a stream number, a type and flags, then its body. Numbers are big-endian.
 */
#include "pkg/daemon/nri/frames.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

enum { CHUNK_HEADER_BYTES = 8, FRAME_HEADER_BYTES = 10, FRAME_TYPE_OFFSET = 8 };

struct input {
	const uint8_t *bytes;
	size_t len;
};

static uint32_t read_u32(const char *bytes)
{
	uint32_t number = 0;

	memcpy(&number, bytes, sizeof(number));
	return be32toh(number);
}

static void write_u32(struct text *out, size_t value)
{
	uint32_t number = htobe32((uint32_t)value);

	text_add(out, (const char *)&number, sizeof(number));
}

/* Moves input to the buffer until that has the size. True if it has. */
static bool fill(struct text *buffer, size_t size, struct input *input)
{
	size_t count = buffer->len < size ? MIN(size - buffer->len, input->len) : 0;

	if (count)
		text_add(buffer, (const char *)input->bytes, count);
	input->bytes += count;
	input->len -= count;
	return buffer->len >= size;
}

static int begin_chunk(struct nri_frames *frames, struct error *err)
{
	uint32_t channel = read_u32(frames->chunk_header.bytes);

	frames->chunk_left = read_u32(frames->chunk_header.bytes + sizeof(channel));
	frames->chunk_header.len = 0;
	if (channel != NRI_CHANNEL_PLUGIN && channel != NRI_CHANNEL_RUNTIME)
		return error_set(err, -EPROTO, "the runtime used the unknown channel %u", channel);
	frames->channel = channel;
	return 0;
}

static int feed_channel(struct nri_frames *frames, struct input input, nri_frame_handler *handle,
			void *context, struct error *err)
{
	struct text *partial = &frames->partial[frames->channel - NRI_CHANNEL_PLUGIN];

	while (fill(partial, FRAME_HEADER_BYTES, &input)) {
		uint32_t len = read_u32(partial->bytes);

		if (len > NRI_FRAME_MAX_BYTES)
			return error_set(
				err, -EPROTO,
				"the runtime sent a message of %u bytes, and the limit is %d", len,
				NRI_FRAME_MAX_BYTES);
		if (!fill(partial, FRAME_HEADER_BYTES + len, &input))
			break;

		scoped(text) struct text whole = *partial;
		const struct nri_frame frame = {
			.channel = frames->channel,
			.stream = read_u32(whole.bytes + sizeof(len)),
			.type = (uint8_t)whole.bytes[FRAME_TYPE_OFFSET],
			.body = (const uint8_t *)whole.bytes + FRAME_HEADER_BYTES,
			.len = len,
		};

		*partial = (struct text){ 0 };
		if (handle(context, &frame, err) < 0)
			return err->code;
	}
	return 0;
}

int nri_frames_feed(struct nri_frames *frames, const uint8_t *bytes, size_t len,
		    nri_frame_handler *handle, void *context, struct error *err)
{
	struct input input = { bytes, len };

	while (input.len) {
		if (!frames->chunk_left) {
			if (fill(&frames->chunk_header, CHUNK_HEADER_BYTES, &input) &&
			    begin_chunk(frames, err) < 0)
				return err->code;
			continue;
		}

		const struct input part = { input.bytes, MIN(input.len, frames->chunk_left) };

		input = (struct input){ input.bytes + part.len, input.len - part.len };
		frames->chunk_left -= (uint32_t)part.len;
		if (feed_channel(frames, part, handle, context, err) < 0)
			return err->code;
	}
	return 0;
}

void nri_frame_write(const struct nri_frame *frame, struct text *out)
{
	const char type_and_flags[] = { (char)frame->type, 0 };

	write_u32(out, frame->channel);
	write_u32(out, FRAME_HEADER_BYTES + frame->len);
	write_u32(out, frame->len);
	write_u32(out, frame->stream);
	text_add(out, type_and_flags, sizeof(type_and_flags));
	text_add(out, (const char *)frame->body, frame->len);
}

void drop_nri_frames(struct nri_frames *frames)
{
	drop_text(&frames->chunk_header);
	for (size_t i = 0; i < ARRAY_SIZE(frames->partial); i++)
		drop_text(&frames->partial[i]);
}
