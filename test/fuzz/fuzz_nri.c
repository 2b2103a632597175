/* What a runtime sends on its NRI socket. How the bytes are cut must not change the answers. */
#include <string.h>

#include "pkg/daemon/nri/plugin.h"
#include "test/fuzz/fuzz.h"

static bool decide(void *context, const struct nri_container *container, struct nri_limit *out)
{
	(void)context;
	*out = (struct nri_limit){ .soft = strlen(container->pod_uid) + strlen(container->pod_name),
				   .hard = UINT64_MAX - strlen(container->pod_namespace) };
	return *container->name;
}

static int check_answer(void *context, const struct nri_frame *frame, struct error *err)
{
	(void)context;
	(void)err;
	assert(frame->channel == NRI_CHANNEL_PLUGIN && frame->type == NRI_FRAME_REPLY);
	assert(frame->len < 100);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(nri_plugin) struct nri_plugin whole = { .decide = decide };
	scoped(nri_plugin) struct nri_plugin cut = { .decide = decide };
	scoped(nri_frames) struct nri_frames answers = { 0 };
	struct error err;
	int rc = nri_plugin_feed(&whole, data, size, &err), cut_rc = 0;

	for (size_t i = 0; i < size && cut_rc == 0; i++)
		cut_rc = nri_plugin_feed(&cut, data + i, 1, &err);
	assert(rc == cut_rc && whole.synchronized == cut.synchronized);
	assert(whole.out.len == cut.out.len);
	assert(memcmp(text_str(&whole.out), text_str(&cut.out), cut.out.len) == 0);

	rc = nri_frames_feed(&answers, (const uint8_t *)text_str(&whole.out), whole.out.len,
			     check_answer, NULL, &err);
	assert(rc == 0 && !answers.chunk_left && !answers.partial[0].len);
	return 0;
}
