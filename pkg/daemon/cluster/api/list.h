/* Reads a collection page by page, so that its size does not decide our use of memory. */
#pragma once

#include "pkg/daemon/cluster/api/client.h"

struct api_list {
	const char *path;
	int page_size; /* a page must fit in API_MAX_BYTES */
	bool metadata_only;
	void (*item)(void *context, json_t *object); /* lends each object */
	api_done *
		done; /* gets the last page, or the first failure, after which all is to do again */
	void *context;
};

/* Copies the list. */
void api_list(struct api *api, const struct api_list *list);
