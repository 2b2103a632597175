#include "pkg/kernel/netlink/socket.h"

#include <errno.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "pkg/base/text.h"

enum {
	MESSAGE_BYTES = 1024 + 64,
	RECEIVE_BYTES = 32 * 1024,
	/* Even if every step is refused, the answers must fit the socket's receive buffer. */
	STEPS_PER_SEND = 64,
	DUMP_ATTEMPTS = 50,
};

struct netlink_step {
	struct nl_msg *message;
	int harmless;
	const char *description;
};

/* Steps that have been sent, numbered from first_sequence, and what has come of them. */
struct exchange {
	const struct netlink_step *steps;
	size_t count;
	unsigned first_sequence;
	netlink_reader *read;
	void *context;
	bool finished;
	int rc;
};

int netlink_open(struct netlink *netlink, int protocol, struct error *err)
{
	const int on = 1;

	*netlink = (struct netlink){ .socket = must(nl_socket_alloc()) };
	if (nl_connect(netlink->socket, protocol) < 0) {
		error_errno(err, "cannot open a netlink socket");
		drop_netlink(netlink);
		return err->code;
	}

	/* Old kernels lack these options, and then give plainer errors. */
	int fd = nl_socket_get_fd(netlink->socket);

	setsockopt(fd, SOL_NETLINK, NETLINK_EXT_ACK, &on, sizeof(on));
	setsockopt(fd, SOL_NETLINK, NETLINK_CAP_ACK, &on, sizeof(on));
	nl_socket_set_buffer_size(netlink->socket, 256 * 1024, 128 * 1024);
	nl_socket_set_msg_buf_size(netlink->socket, RECEIVE_BYTES);
	nl_socket_enable_msg_peek(netlink->socket);
	return 0;
}

void drop_netlink(struct netlink *netlink)
{
	nl_socket_free(take(netlink->socket));
}

struct nl_msg *netlink_message(int type, int flags, const void *header, size_t header_size)
{
	struct nl_msg *message = must(nlmsg_alloc_size(MESSAGE_BYTES));

	must(nlmsg_put(message, NL_AUTO_PORT, NL_AUTO_SEQ, type, 0, NLM_F_REQUEST | flags));
	if (header_size)
		nlmsg_append(message, (void *)header, header_size, NLMSG_ALIGNTO);
	return message;
}

static const char *explanation(struct nlmsghdr *reply)
{
	const int needed = NLM_F_ACK_TLVS | NLM_F_CAPPED;

	if (reply->nlmsg_type != NLMSG_ERROR || (reply->nlmsg_flags & needed) != needed)
		return NULL;

	struct nlattr *text = nlmsg_find_attr(reply, sizeof(struct nlmsgerr), NLMSGERR_ATTR_MSG);

	return text ? nla_get_string(text) : NULL;
}

static int describe_refusal(const struct netlink_step *step, struct nlmsghdr *reply, int code,
			    struct error *err)
{
	const char *why = explanation(reply);

	if (why)
		error_set(err, code, "%s (%s)", strerror(-code), why);
	else
		error_set(err, code, "%s", strerror(-code));
	return step->description ? error_wrap(err, "%s", step->description) : code;
}

static void take_reply(struct exchange *exchange, struct nlmsghdr *reply, struct error *err)
{
	size_t position = reply->nlmsg_seq - exchange->first_sequence;
	int code = 0;

	if (position >= exchange->count)
		return; /* left over from an exchange that failed */
	if (reply->nlmsg_flags & NLM_F_DUMP_INTR && !exchange->rc)
		exchange->rc = error_set(err, -EINTR, "the list changed while it was read");
	if (reply->nlmsg_type != NLMSG_ERROR && reply->nlmsg_type != NLMSG_DONE) {
		if (exchange->read)
			exchange->read(reply, exchange->context);
		return;
	}
	if (nlmsg_datalen(reply) >= (int)sizeof(code))
		memcpy(&code, nlmsg_data(reply), sizeof(code));
	if (code < 0 && code != -exchange->steps[position].harmless && !exchange->rc)
		exchange->rc = describe_refusal(&exchange->steps[position], reply, code, err);
	exchange->finished = position == exchange->count - 1;
}

/* The kernel reports every refusal unasked, so only the last step asks for an answer. */
static int send_steps(struct netlink *netlink, struct exchange *exchange, struct error *err)
{
	scoped(text) struct text bytes = { 0 };

	exchange->first_sequence = netlink->sequence + 1;
	for (size_t i = 0; i < exchange->count; i++) {
		struct nlmsghdr *header = nlmsg_hdr(exchange->steps[i].message);

		header->nlmsg_seq = ++netlink->sequence;
		if (i == exchange->count - 1)
			header->nlmsg_flags |= NLM_F_ACK;
		text_add(&bytes, (const char *)header, NLMSG_ALIGN(header->nlmsg_len));
	}
	if (nl_sendto(netlink->socket, bytes.bytes, bytes.len) < 0)
		return error_errno(err, "cannot send to the kernel");
	return 0;
}

static int run(struct netlink *netlink, struct exchange *exchange, struct error *err)
{
	if (send_steps(netlink, exchange, err) < 0)
		return err->code;
	while (!exchange->finished) {
		struct sockaddr_nl sender;
		scoped(mem) unsigned char *bytes = NULL;
		int len = nl_recv(netlink->socket, &sender, &bytes, NULL);

		if (len <= 0)
			return error_set(err, -EIO, "no answer from the kernel: %s",
					 nl_geterror(len));
		for (struct nlmsghdr *reply = (void *)bytes;
		     sender.nl_pid == 0 && nlmsg_ok(reply, len); reply = nlmsg_next(reply, &len))
			take_reply(exchange, reply, err);
	}
	return exchange->rc;
}

int netlink_ask(struct netlink *netlink, struct nl_msg *message, netlink_reader *read,
		void *context, struct error *err)
{
	const struct netlink_step step = { .message = message };
	struct exchange exchange = { .steps = &step, .count = 1, .read = read, .context = context };
	int rc = run(netlink, &exchange, err);

	nlmsg_free(message);
	return rc;
}

int netlink_send(struct netlink *netlink, struct nl_msg *message, struct error *err)
{
	return netlink_ask(netlink, message, NULL, NULL, err);
}

struct collector {
	netlink_filter *keep;
	const void *context;
	struct arena *arena;
	struct netlink_replies *out;
};

static void collect_reply(struct nlmsghdr *reply, void *context)
{
	const struct collector *collector = context;
	struct netlink_replies *out = collector->out;

	if (!collector->keep || collector->keep(reply, collector->context))
		*arena_push(collector->arena, out->items, out->count) =
			memcpy(arena_alloc(collector->arena, 1, reply->nlmsg_len), reply,
			       reply->nlmsg_len);
}

int netlink_collect(struct netlink *netlink, struct nl_msg *dump, netlink_filter *keep,
		    const void *context, struct arena *arena, struct netlink_replies *out,
		    struct error *err)
{
	struct collector collector = { keep, context, arena, out };
	int rc = -EINTR;

	for (int attempt = 0; attempt < DUMP_ATTEMPTS && rc == -EINTR; attempt++) {
		*out = (struct netlink_replies){ 0 };
		nlmsg_get(dump);
		rc = netlink_ask(netlink, dump, collect_reply, &collector, err);
	}
	nlmsg_free(dump);
	return rc;
}

void netlink_filter_dumps(struct netlink *netlink, bool on)
{
	const int value = on;

	setsockopt(nl_socket_get_fd(netlink->socket), SOL_NETLINK, NETLINK_GET_STRICT_CHK, &value,
		   sizeof(value));
}

uint32_t netlink_find_u32(struct nlmsghdr *reply, int header_size, int type)
{
	uint32_t value = 0;

	nla_memcpy(&value, nlmsg_find_attr(reply, header_size, type), sizeof(value));
	return value;
}

void netlink_batch_add(struct netlink_batch *batch, struct nl_msg *message, int harmless,
		       const char *fmt, ...)
{
	char description[256];
	va_list args;

	va_start(args, fmt);
	vsnprintf(description, sizeof(description), fmt, args);
	va_end(args);
	*arena_push(&batch->arena, batch->steps, batch->count) = (struct netlink_step){
		.message = message,
		.harmless = harmless,
		.description = arena_strdup(&batch->arena, description),
	};
}

int netlink_batch_send(struct netlink *netlink, struct netlink_batch *batch, struct error *err)
{
	int rc = 0;

	for (size_t sent = 0; sent < batch->count && !rc; sent += STEPS_PER_SEND) {
		size_t left = batch->count - sent;
		struct exchange exchange = {
			.steps = batch->steps + sent,
			.count = left < STEPS_PER_SEND ? left : STEPS_PER_SEND,
		};

		rc = run(netlink, &exchange, err);
	}
	drop_netlink_batch(batch);
	return rc;
}

void drop_netlink_batch(struct netlink_batch *batch)
{
	for (size_t i = 0; i < batch->count; i++)
		nlmsg_free(batch->steps[i].message);
	drop_arena(&batch->arena);
	*batch = (struct netlink_batch){ 0 };
}
