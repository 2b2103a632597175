/* Questions about rails. */
#include "pkg/daemon/model/rails/rails.h"

const struct rail *rails_find(const struct rails *rails, const char *name)
{
	for (size_t i = 0; i < rails->count; i++) {
		if (str_eq(rails->items[i].name, name))
			return &rails->items[i];
	}
	return NULL;
}

void rails_link(struct rails *rails, struct arena *arena)
{
	size_t total = 0;

	for_each(rail, rails->items, rails->count)
		total += rail->plane_count;
	rails->planes = arena_new(arena, struct plane, total);
	rails->plane_count = 0;
	for_each(rail, rails->items, rails->count) {
		struct plane *first = &rails->planes[rails->plane_count];

		for_each(plane, rail->planes, rail->plane_count) {
			plane->rail = rail;
			plane->title = rail_has_planes(rail)
					       ? arena_printf(arena, "rail %s plane %d", rail->name,
							      plane->number)
					       : arena_printf(arena, "rail %s", rail->name);
			rails->planes[rails->plane_count++] = *plane;
		}
		rail->planes = first;
		rail->place = (int)(rail - rails->items);
	}
}

const struct plane *rail_first_present(const struct rail *rail)
{
	for_each(plane, rail->planes, rail->plane_count) {
		if (plane->pf)
			return plane;
	}
	return rail->planes;
}

const struct plane *rails_plane_of(const struct rails *rails, const struct function *function)
{
	const struct function *pf = function->pf ? function->pf : function;

	for_each(plane, rails->planes, rails->plane_count) {
		if (plane->pf == pf)
			return plane;
	}

	/* The VFs of both ports of a hardware bond send over that one bond. */
	for_each(plane, rails->planes, rails->plane_count) {
		if (function->pf && plane->pf && function_merged_into(pf, plane->pf))
			return plane;
	}
	return NULL;
}

const struct rail *rails_of(const struct rails *rails, const struct function *function)
{
	const struct plane *plane = rails_plane_of(rails, function);

	return plane ? plane->rail : NULL;
}

bool rail_serves(const struct rail *rail, const struct gpu *gpu)
{
	for (size_t i = 0; rail && i < rail->gpu_count; i++) {
		if (rail->gpus[i] == gpu)
			return true;
	}
	return false;
}

const char *rail_guess(const struct rail *rail, const struct gpu *gpu)
{
	for (size_t i = 0; rail && i < rail->guess_count; i++) {
		if (rail->guesses[i].gpu == gpu)
			return rail->guesses[i].text;
	}
	return NULL;
}

const struct rail *rails_of_gpu(const struct rails *rails, const struct gpu *gpu)
{
	for_each(rail, rails->items, rails->count) {
		if (rail_serves(rail, gpu))
			return rail;
	}
	return NULL;
}
