/*
 * What an OVSDB server sends. The first byte says in how large pieces the reader gets it. The rest
 * is also played to the client's calls, through a socket.
 */
#include <sys/socket.h>

#include "pkg/base/clock.h"
#include "pkg/common/ovsdb/change.h"
#include "test/fuzz/fuzz.h"

enum { SOCKET_ROOM = 32 * 1024, WAIT_MS = 100 };

static int read_all(const char *bytes, size_t len, size_t piece, json_t *messages)
{
	scoped(ovsdb_reader) struct ovsdb_reader reader = { 0 };
	json_t *message = NULL;
	struct error err;
	int rc = 0;

	for (size_t at = 0; at < len && rc == 0; at += piece) {
		ovsdb_reader_feed(&reader, bytes + at, len - at < piece ? len - at : piece);
		while ((rc = ovsdb_reader_next(&reader, &message, &err)) > 0) {
			assert(json_is_object(message));
			json_array_append_new(messages, message);
		}
	}
	return rc;
}

static void play(const char *bytes, size_t len)
{
	scoped(arena) struct arena arena = { 0 };
	struct ovs_port port = { 0 };
	struct error err;
	int ends[2];

	if (len > SOCKET_ROOM || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
		return;

	scoped(fd) int server = ends[1];
	scoped(ovsdb) struct ovsdb db = { .path = "fuzz",
					  .fd = ends[0],
					  .wait_ms = WAIT_MS,
					  .deadline_ms = clock_ms() + WAIT_MS };

	if (fd_write_all(server, bytes, len) < 0 || shutdown(server, SHUT_WR) < 0 ||
	    ovs_find_port(&db, "rep0", &arena, &port, &err) <= 0)
		return;
	assert(port.name && port.bridge && *ovs_port_vlans(&port, &arena));
	if (ovs_remove_ports(&db, "owner", port.holder, port.name, &err) == 0)
		ovs_add_ports(&db, &(struct ovs_ports){ &port, 1 }, &err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(json) json_t *whole = json_array();
	scoped(json) json_t *pieced = json_array();
	const char *bytes = (const char *)data + 1;

	if (size < 2)
		return 0;

	const int whole_code = read_all(bytes, size - 1, size, whole);
	const int pieced_code = read_all(bytes, size - 1, data[0] + 1U, pieced);

	assert(whole_code == pieced_code && json_equal(whole, pieced));
	play(bytes, size - 1);
	return 0;
}
