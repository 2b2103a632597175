/* A frame from whatever is at the other end of a rail's cable. */
#include <string.h>

#include "pkg/daemon/host/lldp/frame.h"
#include "test/fuzz/fuzz.h"

static void check_text(const char *text)
{
	assert(strnlen(text, LLDP_TEXT_SIZE) < LLDP_TEXT_SIZE);
	for (; *text; text++)
		assert(*text >= ' ' && *text <= '~');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct lldp_frame frame;

	if (!lldp_frame_parse(data, size, &frame))
		return 0;
	assert(*frame.chassis && *frame.port && frame.ttl_s >= 0 && frame.ttl_s <= UINT16_MAX);
	check_text(frame.chassis);
	check_text(frame.port);
	check_text(frame.name);
	return 0;
}
