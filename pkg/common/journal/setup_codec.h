/* The stored form of what the host had put on a lent link. For codec.c. */
#pragma once

#include "pkg/common/journal/record.h"

/* Both work on the members "sysctls" and "replays" of a link's object. */
void setup_encode(const struct saved_netdev *netdev, json_t *link);
int setup_decode(const json_t *link, struct arena *arena, struct saved_netdev *netdev,
		 struct error *err);
