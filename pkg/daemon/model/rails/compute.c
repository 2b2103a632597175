#include "pkg/daemon/model/rails/discovery.h"

int rails_compute(const struct rail_inputs *inputs, struct arena *arena, struct rails *out,
		  struct error *err)
{
	struct discovery discovery = { .inputs = inputs, .arena = arena };
	int rc = 0;

	*out = (struct rails){ .topology = inputs->topology };
	if (inputs->config->rails_listed)
		rc = rails_from_list(&discovery, out, err);
	else
		rails_discover(&discovery, out);
	rails_link(out, arena);
	if (rc == 0)
		switching_compute(out, inputs->inventory, arena);
	drop_arena(&discovery.scratch);
	return rc;
}
