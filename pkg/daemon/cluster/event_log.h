/* The events that wait to be sent, and recent ones, into which a repeat is folded. No I/O. */
#pragma once

#include "pkg/daemon/cluster/api/client.h"
#include "pkg/daemon/cluster/news.h"

enum {
	EVENT_LOG_MAX = 512,
	/* Enough at once for each pod of a full node, and then two a second. */
	EVENT_BURST = 256,
	EVENT_INTERVAL_MS = 500,
	/* The wait between updates of one event doubles while it keeps repeating. */
	EVENT_HOLD_FIRST_MS = 5000,
	EVENT_HOLD_LONGEST_MS = 300000,
};

/* Zeroed but for the node's name, it is empty. */
struct event_log {
	const char *node;
	struct logged_event *events; /* oldest first */
	size_t count;
	uint64_t last_serial;
	int64_t paced_until_ms; /* when the whole burst is available again */
	uint64_t sending;       /* the serial of the event that is under way, or 0 */
	long long sending_count;
};

void drop_event_log(struct event_log *log);

/* When the log is full, the oldest event that has been sent makes room, or else the oldest. */
void event_log_add(struct event_log *log, const struct news *news, int64_t now_ms);

/*
 * The next request, or false if none is due. Its path and body are lent until the log is next
 * used. There is no other until event_log_finish has been told the reply's error code.
 */
bool event_log_next(struct event_log *log, int64_t now_ms, struct api_request *out);

/* Returns false if the event was refused and is given up. */
bool event_log_finish(struct event_log *log, int code, int64_t now_ms);
