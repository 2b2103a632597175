/* Tells containers which PFs do not work, in the file that pkg/common/faults_file.h describes. */
#pragma once

#include "pkg/daemon/state.h"

/* To be called for each new view. */
void pf_faults_publish(struct daemon *daemon);
