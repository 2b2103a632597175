/* The metrics that follow from a view, the bindings and the doctor's findings. */
#pragma once

#include "pkg/base/findings.h"
#include "pkg/daemon/model/view/view.h"

void metrics_of_pools(const struct pools *pools, struct text *out);
void metrics_of_rails(const struct view *view, const struct health *health, struct text *out);
void metrics_of_bindings(const struct view *view, const struct allocations *table,
			 struct text *out);
void metrics_of_findings(const struct findings *findings, struct text *out);
