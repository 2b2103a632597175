/*
 * A file in each container's /run/rdma that lists the PFs whose ports do not work, and exists only
 * while there is one. A VF can keep its own link while its PF has none, so a pod cannot tell.
 */
#pragma once

#define FAULTS_FILE_NAME "faults.json"

enum { FAULTS_FILE_VERSION = 1 };
