/* vpd_keyword: it stays within a device's product data, and gives only text that is there. */
#include <string.h>

#include "pkg/kernel/sysfs/pcie.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(arena) struct arena arena = { 0 };
	const char *value = vpd_keyword(data, size, "V3", &arena);

	assert(!value || (*value && memmem(data, size, value, strlen(value))));
	return 0;
}
