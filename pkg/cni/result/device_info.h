/* The file that Multus publishes as "device-info" in a pod's network status. */
#pragma once

#include "pkg/common/journal/record.h"

/* True for a path that Multus could have given: a file directly in its folder. */
bool device_info_path_is_valid(const char *path);

/* Describes the link's PCI function. A link that has none writes nothing. */
int device_info_write(const char *path, const struct record_link *link, struct error *err);
int device_info_remove(const char *path, struct error *err);

/*
 * Multus publishes one file for every interface of a result, so a result with several must have
 * none. path is NULL for a network without the capability, whose file Multus publishes all the
 * same.
 */
int device_info_withhold(const char *path, const struct record *record, struct error *err);
