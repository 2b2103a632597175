#include "pkg/daemon/doctor/exam.h"

#include <stdarg.h>
#include <stdio.h>

void report(struct exam *exam, enum finding_status status, const char *fix, const char *fmt, ...)
{
	char *formatted = NULL;
	va_list args;

	va_start(args, fmt);
	scoped(mem) char *message = must(vasprintf(&formatted, fmt, args) < 0 ? NULL : formatted);
	va_end(args);

	struct finding *finding =
		findings_add(exam->findings, status, exam->id, exam->subject, "%s", message);

	finding->fix = arena_strdup(&exam->findings->arena, fix);
}

const char *function_subject(struct exam *exam, const struct function *function)
{
	const struct rdma_device *device = function_main_device(function);

	return device ? phrase(exam, "%s (%s)", device->name, function->id) : function->id;
}

const char *plane_subject(struct exam *exam, const struct plane *plane)
{
	if (plane->pf && function_main_device(plane->pf))
		return function_subject(exam, plane->pf);
	return plane->pf_address ? phrase(exam, "%s (%s)", plane->title, plane->pf_address)
				 : plane->title;
}

const struct pool *pool_holding(const struct exam *exam, const struct function *function,
				enum pool_mode mode)
{
	for_each(pool, exam->pools->items, exam->pools->count) {
		if (pool->config->mode == mode && !pool->foreign && pool_member(pool, function->id))
			return pool;
	}
	return NULL;
}
