/*
 * A client of Open vSwitch's database: RFC 7047 over its Unix socket. Calls block until the
 * connection's deadline at most. Every error names Open vSwitch and the socket.
 */
#pragma once

#include <stdint.h>

#include "pkg/common/ovsdb/reader.h"

#define OVSDB_SOCKET "/var/run/openvswitch/db.sock"

/* For a change, which ovs-vswitchd must then apply; and for what the database does by itself. */
enum { OVSDB_WAIT_MS = 10 * 1000, OVSDB_SHORT_WAIT_MS = 5 * 1000 };

/* A zeroed one is closed. */
struct ovsdb {
	const char *path; /* borrowed; NULL while it is closed */
	int fd;
	int wait_ms;
	int64_t deadline_ms;
	long long last_id;
	struct ovsdb_reader reader;
};

/*
 * All calls on the connection together get wait_ms, and then fail with -ETIMEDOUT. No socket gives
 * -ENOENT, and one that nothing listens on -ECONNREFUSED.
 */
int ovsdb_open(struct ovsdb *db, const char *path, int wait_ms, struct error *err);
void drop_ovsdb(struct ovsdb *db);

/* True for an error that says that Open vSwitch is stopped, restarting or hung. */
bool ovsdb_is_away(int code);

/* Says "Open vSwitch at <path>: <fmt>". Returns code. */
PRINTF_LIKE(4, 5)
int ovsdb_fail(const struct ovsdb *db, struct error *err, int code, const char *fmt, ...);

/*
 * Runs a list of operations, which it takes over, as one atomic transaction. *results gets an
 * object for each, and the caller owns it; results may be NULL. A "wait" that does not hold gives
 * -ESTALE, and any other refusal -EINVAL. After another error the transaction may still happen.
 */
int ovsdb_transact(struct ovsdb *db, json_t *operations, json_t **results, struct error *err);

/*
 * Takes a lock from whoever has it, for good. A transaction of the last holder's that asserts the
 * lock can then no longer happen, even if it is still in the server's queue.
 */
int ovsdb_steal(struct ovsdb *db, const char *lock, struct error *err);
