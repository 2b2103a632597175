/* What the CNI asks the daemon. */
#pragma once

#include "pkg/base/json.h"
#include "pkg/common/cni_socket/protocol.h"

enum { QUESTION_MAX_BYTES = 64 * 1024 };

/* Strings that were not given are NULL. */
struct question {
	struct arena arena;
	bool whole_pod; /* everything from pools that have a network */
	bool attached;  /* it only says that an ADD for one of the pod's claims has succeeded */
	bool all_units; /* with the unit of device_id, the pod's others of that resource */
	const char *pod_namespace;
	const char *pod_name;
	const char *pod_uid;
	const char *resource;
	const char *device_id;
};

void question_encode(const struct question *question, struct text *out);
int question_decode(const char *bytes, size_t len, struct question *out, struct error *err);
void drop_question(struct question *question);
