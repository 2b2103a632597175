/* NRI's two layers of framing, with no I/O: ttrpc's frames, in two channels on one socket. */
#pragma once

#include <stdint.h>

#include "pkg/base/text.h"

enum { NRI_FRAME_MAX_BYTES = 4 * 1024 * 1024 };

/* Named after the side that serves calls there. */
enum nri_channel { NRI_CHANNEL_PLUGIN = 1, NRI_CHANNEL_RUNTIME = 2 };
enum nri_frame_type { NRI_FRAME_CALL = 1, NRI_FRAME_REPLY = 2 };

struct nri_frame {
	enum nri_channel channel;
	uint32_t stream; /* a reply has its call's */
	uint8_t type;
	const uint8_t *body;
	size_t len;
};

/* What has arrived of frames that are not yet whole. Zeroed, it is at the start of a connection. */
struct nri_frames {
	struct text chunk_header;
	enum nri_channel channel; /* of the chunk that is arriving */
	uint32_t chunk_left;
	struct text partial[2]; /* by channel */
};

void drop_nri_frames(struct nri_frames *frames);

typedef int nri_frame_handler(void *context, const struct nri_frame *frame, struct error *err);

/* Calls handle for each frame that the bytes complete. After an error the connection is useless. */
int nri_frames_feed(struct nri_frames *frames, const uint8_t *bytes, size_t len,
		    nri_frame_handler *handle, void *context, struct error *err);

/* Appends the frame as one chunk, which a runtime takes only up to 4 KiB. */
void nri_frame_write(const struct nri_frame *frame, struct text *out);
