/* The floor for the kubelet's checkpoint: reads one file with jansson. */
#include <stdint.h>
#include <stdio.h>

#include "pkg/base/json.h"

int main(int argc, char **argv)
{
	scoped(json) json_t *root = NULL;
	struct error err = { .text = "usage: read_json FILE" };

	if (argc == 2 && json_file_read(argv[1], SIZE_MAX, &root, &err) == 0)
		return 0;
	fprintf(stderr, "%s\n", err.text);
	return 1;
}
