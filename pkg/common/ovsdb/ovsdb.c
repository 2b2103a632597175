#include "pkg/common/ovsdb/ovsdb.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "pkg/base/clock.h"
#include "pkg/base/unix_socket.h"

enum { FULL_QUEUE_POLL_US = 20 * 1000 };

int ovsdb_fail(const struct ovsdb *db, struct error *err, int code, const char *fmt, ...)
{
	char text[sizeof(err->text)];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	return error_set(err, code, "Open vSwitch at %s: %s", db->path, text);
}

bool ovsdb_is_away(int code)
{
	return code == -ENOENT || code == -ECONNREFUSED || code == -ECONNRESET || code == -EPIPE ||
	       code == -ETIMEDOUT || code == -EAGAIN;
}

static int fail_errno(const struct ovsdb *db, const char *what, struct error *err)
{
	return ovsdb_fail(db, err, -errno, "%s: %s", what, strerror(errno));
}

static int fail_late(const struct ovsdb *db, struct error *err)
{
	return ovsdb_fail(db, err, -ETIMEDOUT, "ovsdb-server has not answered within %g s",
			  db->wait_ms / 1000.0);
}

int ovsdb_open(struct ovsdb *db, const char *path, int wait_ms, struct error *err)
{
	*db = (struct ovsdb){
		.path = path,
		.wait_ms = wait_ms,
		.deadline_ms = clock_ms() + wait_ms,
	};
	while ((db->fd = unix_socket_connect(path, err)) == -EAGAIN && clock_ms() < db->deadline_ms)
		usleep(FULL_QUEUE_POLL_US);
	if (db->fd >= 0)
		return 0;
	if (db->fd == -EAGAIN)
		fail_late(db, err);
	else
		ovsdb_fail(db, err, db->fd, "cannot connect: %s", strerror(-db->fd));
	db->path = NULL;
	return err->code;
}

void drop_ovsdb(struct ovsdb *db)
{
	if (db->path)
		drop_fd(&db->fd);
	drop_ovsdb_reader(&db->reader);
	db->path = NULL;
}

/* It comes before every read and write, so a server that never pauses meets the deadline too. */
static int await(const struct ovsdb *db, short events, struct error *err)
{
	for (int64_t left = 0; (left = db->deadline_ms - clock_ms()) > 0;) {
		struct pollfd socket = { .fd = db->fd, .events = events };
		const int ready = poll(&socket, 1, (int)left);

		if (ready > 0)
			return 0;
		if (ready < 0 && errno != EINTR)
			return fail_errno(db, "cannot wait", err);
	}
	return fail_late(db, err);
}

/* Takes the message over. */
static int send_message(const struct ovsdb *db, json_t *message, struct error *err)
{
	scoped(text) struct text bytes = { 0 };

	json_render(must(message), JSON_COMPACT, &bytes);
	json_decref(message);
	for (size_t done = 0; done < bytes.len;) {
		if (await(db, POLLOUT, err) < 0)
			return err->code;

		const ssize_t sent =
			send(db->fd, bytes.bytes + done, bytes.len - done, MSG_NOSIGNAL);

		if (sent < 0 && errno != EAGAIN && errno != EINTR)
			return fail_errno(db, "cannot send", err);
		done += sent > 0 ? (size_t)sent : 0;
	}
	return 0;
}

static int receive_message(struct ovsdb *db, json_t **out, struct error *err)
{
	int rc = 0;

	while ((rc = ovsdb_reader_next(&db->reader, out, err)) == 0) {
		char bytes[16 * 1024];

		if (await(db, POLLIN, err) < 0)
			return err->code;

		const ssize_t len = recv(db->fd, bytes, sizeof(bytes), 0);

		if (len == 0)
			return ovsdb_fail(db, err, -ECONNRESET,
					  "ovsdb-server closed the connection");
		if (len < 0 && errno != EAGAIN && errno != EINTR)
			return fail_errno(db, "cannot receive", err);
		if (len > 0)
			ovsdb_reader_feed(&db->reader, bytes, (size_t)len);
	}
	return rc < 0 ? ovsdb_fail(db, err, rc, "%s", err->text) : 0;
}

/* The server hangs up on a client that ignores "echo". Its other messages are only news. */
static int answer_server(const struct ovsdb *db, const json_t *message, struct error *err)
{
	json_t *id = json_object_get(message, "id");

	if (!str_eq(json_text_at(message, "method"), "echo") || !id || json_is_null(id))
		return 0;
	return send_message(db,
			    json_pack("{sOsO?sn}", "id", id, "result",
				      json_object_get(message, "params"), "error"),
			    err);
}

/* The error of a reply or of an operation is text, or an object with that and its details. */
static int check_refusal(const struct ovsdb *db, const json_t *holder, struct error *err)
{
	const json_t *error = json_object_get(holder, "error");

	if (!error || json_is_null(error))
		return 0;
	if (json_is_object(error))
		holder = error;

	const char *kind = str_or(json_text_at(holder, "error"), "no reason given");
	const char *details = str_or(json_text_at(holder, "details"), "");

	return ovsdb_fail(db, err, str_eq(kind, "timed out") ? -ESTALE : -EINVAL,
			  "ovsdb-server refused: %.100s%s%.400s", kind, *details ? ": " : "",
			  details);
}

/* Takes params over. The caller owns *result. */
static int request(struct ovsdb *db, const char *method, json_t *params, json_t **result,
		   struct error *err)
{
	const json_int_t id = ++db->last_id;

	if (send_message(db, json_pack("{sssosI}", "method", method, "params", params, "id", id),
			 err) < 0)
		return err->code;
	for (;;) {
		scoped(json) json_t *message = NULL;

		if (receive_message(db, &message, err) < 0)
			return err->code;
		if (json_object_get(message, "method")) {
			if (answer_server(db, message, err) < 0)
				return err->code;
		} else if (json_int_at(message, "id", 0) == id) {
			*result = json_incref(json_object_get(message, "result"));
			return check_refusal(db, message, err);
		}
	}
}

int ovsdb_transact(struct ovsdb *db, json_t *operations, json_t **results, struct error *err)
{
	const size_t count = json_array_size(must(operations));
	scoped(json) json_t *list = NULL;
	const json_t *item = NULL;
	size_t i = 0;

	json_array_insert_new(operations, 0, json_string("Open_vSwitch"));
	if (request(db, "transact", operations, &list, err) < 0)
		return err->code;

	/* A commit that fails has one more result than there were operations. */
	json_array_foreach(list, i, item) {
		if (check_refusal(db, item, err) < 0)
			return err->code;
	}
	for (i = 0; i < count; i++) {
		if (!json_is_object(json_array_get(list, i)))
			return ovsdb_fail(db, err, -EPROTO, "operation %zu of %zu has no result",
					  i + 1, count);
	}
	if (results)
		*results = take(list);
	return 0;
}

int ovsdb_steal(struct ovsdb *db, const char *lock, struct error *err)
{
	scoped(json) json_t *result = NULL;

	if (request(db, "steal", must(json_pack("[s]", lock)), &result, err) < 0)
		return err->code;
	return json_flag_at(result, "locked")
		       ? 0
		       : ovsdb_fail(db, err, -EPROTO, "the lock %s was not granted", lock);
}
