/*
 * Linked over the daemon's own calls with --wrap. It sends what would change an adapter to
 * test/support/hosts/driver.py, and shows a veth as InfiniBand if the model says so.
 * SIGUSR1 puts the daemon's clock a minute ahead.
 */
#include <errno.h>
#include <linux/rtnetlink.h>
#include <netlink/msg.h>
#include <netlink/socket.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>

#include "pkg/base/file.h"
#include "pkg/kernel/netlink/link.h"
#include "pkg/kernel/netlink/vf.h"

/* Declares real_<name> and model_<name> under the names that the linker gives them. */
#define WRAPPED(name)                                                                              \
	__typeof__(name) real_##name __asm__("__real_" #name);                                     \
	__typeof__(name) model_##name __asm__("__wrap_" #name)

WRAPPED(file_write_value);
WRAPPED(netlink_send);
WRAPPED(netlink_ask);
WRAPPED(vf_list);
WRAPPED(link_get);
WRAPPED(clock_gettime);

static atomic_int skipped_s;

static void skip_a_minute(int number)
{
	(void)number;
	skipped_s += 60;
}

__attribute__((constructor)) static void listen_for_skips(void)
{
	signal(SIGUSR1, skip_a_minute);
}

int model_clock_gettime(clockid_t clock, struct timespec *now)
{
	int rc = real_clock_gettime(clock, now);

	if (rc == 0 && clock == CLOCK_MONOTONIC)
		now->tv_sec += skipped_s;
	return rc;
}

/* Takes the line. The answer is a byte of errno, and then the data. */
static int ask(char *line, struct text *answer, struct error *err)
{
	const struct sockaddr_un address = { AF_UNIX, "/run/driver.sock" };
	scoped(mem) char *question = line;
	scoped(fd) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ||
	    fd_write_all(fd, question, strlen(question)) < 0 ||
	    fd_read_all(fd, 65536, answer, err) < 0 || !answer->len)
		return error_set(err, -EIO, "the model does not answer");
	errno = (unsigned char)answer->bytes[0];
	return errno ? error_errno(err, "the model") : 0;
}

int model_file_write_value(int dir, const char *path, const char *value, struct error *err)
{
	scoped(text) struct text answer = { 0 };

	(void)dir;
	return ask(xprintf("write %s %s\n", path, value), &answer, err);
}

static void add_hex(struct text *out, const void *bytes, int len)
{
	for (int i = 0; i < len; i++)
		text_printf(out, "%02x", ((const uint8_t *)bytes)[i]);
}

static bool is_generic(struct netlink *netlink)
{
	int protocol = 0;
	socklen_t size = sizeof(protocol);

	getsockopt(nl_socket_get_fd(netlink->socket), SOL_SOCKET, SO_PROTOCOL, &protocol, &size);
	return protocol == NETLINK_GENERIC;
}

/* The model gets the whole message, and its data is that of the reply. */
int model_netlink_ask(struct netlink *netlink, struct nl_msg *message, netlink_reader *read,
		      void *context, struct error *err)
{
	scoped(text) struct text hex = { 0 };
	scoped(text) struct text answer = { 0 };

	if (!is_generic(netlink))
		return real_netlink_ask(netlink, message, read, context, err);
	add_hex(&hex, nlmsg_hdr(message), (int)nlmsg_hdr(message)->nlmsg_len);
	nlmsg_free(message);
	if (ask(xprintf("generic %s\n", text_str(&hex)), &answer, err) < 0)
		return err->code;

	struct nl_msg *reply = netlink_message(0, 0, answer.bytes + 1, answer.len - 1);

	if (read)
		read(nlmsg_hdr(reply), context);
	nlmsg_free(reply);
	return 0;
}

int model_netlink_send(struct netlink *netlink, struct nl_msg *message, struct error *err)
{
	struct nlmsghdr *header = nlmsg_hdr(message);
	const struct ifinfomsg *link = nlmsg_data(header);
	struct nlattr *list = nlmsg_find_attr(header, sizeof(*link), IFLA_VFINFO_LIST);
	scoped(text) struct text hex = { 0 };
	scoped(text) struct text answer = { 0 };

	if (is_generic(netlink))
		return model_netlink_ask(netlink, message, NULL, NULL, err);
	if (!list)
		return real_netlink_send(netlink, message, err);
	add_hex(&hex, nla_data(list), nla_len(list));

	const int rc = ask(xprintf("set %d %s\n", link->ifi_index, text_str(&hex)), &answer, err);

	nlmsg_free(message);
	return rc;
}

int model_vf_list(struct netlink *route, int pf_index, int count, struct vf_settings *out,
		  struct error *err)
{
	scoped(text) struct text answer = { 0 };
	const struct ifinfomsg header = { 0 };

	(void)route;
	if (ask(xprintf("list %d\n", pf_index), &answer, err) < 0)
		return err->code;

	struct nl_msg *reply = must(nlmsg_alloc_size(answer.len + 1024));

	must(nlmsg_put(reply, 0, 0, RTM_NEWLINK, 0, 0));
	nlmsg_append(reply, (void *)&header, sizeof(header), NLMSG_ALIGNTO);
	nla_put(reply, IFLA_VFINFO_LIST, (int)answer.len - 1, answer.bytes + 1);
	for (int vf = 0; vf < count; vf++)
		vf_read_reply(nlmsg_hdr(reply), vf, &out[vf]);
	nlmsg_free(reply);
	return 0;
}

/* For an IPoIB link the data is the largest MTU that its partition allows. */
int model_link_get(struct netlink *route, const char *name, struct link *out, struct error *err)
{
	scoped(text) struct text answer = { 0 };

	if (real_link_get(route, name, out, err) < 0 ||
	    ask(xprintf("link %s\n", name), &answer, err) < 0)
		return err->code;

	const int largest = (int)strtol(text_str(&answer) + 1, NULL, 10);

	out->infiniband = largest > 0;
	if (out->infiniband && out->carrier && out->mtu > largest)
		out->mtu = largest;
	return 0;
}
