#include "pkg/daemon/cluster/api/list.h"

struct listing {
	struct api *api;
	struct api_list list;
	char *first_page;
};

static api_done on_page;

static void ask(struct listing *listing, const char *path)
{
	const struct api_request request = { .verb = API_GET,
					     .path = path,
					     .metadata_only = listing->list.metadata_only,
					     .is_list = true };

	api_send(listing->api, &request, on_page, listing);
}

static void on_page(void *context, const struct api_reply *reply)
{
	struct listing *listing = context;
	const char *more = api_metadata(reply->body, "continue");
	json_t *object = NULL;
	size_t i = 0;

	json_array_foreach(json_object_get(reply->body, "items"), i, object)
		listing->list.item(listing->list.context, object);
	if (!str_empty(more)) {
		scoped(mem) char *path = api_path_with(listing->first_page, "continue", more);

		ask(listing, path);
		return;
	}
	listing->list.done(listing->list.context, reply);
	free(listing->first_page);
	free(listing);
}

void api_list(struct api *api, const struct api_list *list)
{
	struct listing *listing = xcalloc(1, sizeof(*listing));
	scoped(mem) char *limit = xprintf("%d", list->page_size);

	*listing = (struct listing){ api, *list, api_path_with(list->path, "limit", limit) };
	ask(listing, listing->first_page);
}
