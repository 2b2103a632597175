/* What the status says of the doctor's findings. */
#pragma once

#include "pkg/base/findings.h"

enum { VERDICTS_MAX_FINDINGS = 64 };

/* A new object with the status's "findings", "findingsOmitted", "worstFinding" and "gpudirect". */
json_t *verdicts_of(const struct findings *findings);

/* The same, as an earlier status has them. */
json_t *verdicts_recall(const json_t *status);
