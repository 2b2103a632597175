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

const struct rail *rails_of(const struct rails *rails, const struct function *function)
{
	const struct function *pf = function->pf ? function->pf : function;

	for (size_t i = 0; i < rails->count; i++) {
		if (rails->items[i].pf == pf)
			return &rails->items[i];
	}

	/* The VFs of both ports of a hardware bond send over that one bond. */
	for (size_t i = 0; function->pf && i < rails->count; i++) {
		if (rails->items[i].pf && function_merged_into(pf, rails->items[i].pf))
			return &rails->items[i];
	}
	return NULL;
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
