#include "pkg/check/protocol.h"

#include <arpa/inet.h>

#include "pkg/check/options.h"

/* errno numbers differ between architectures, so those that choose a fix travel by name. */
static const struct cause {
	const char *name;
	int code;
} causes[] = {
	{ "unreachable", -EHOSTUNREACH },
	{ "mtu", -EMSGSIZE },
	{ "memory", -ENOMEM },
	{ "gpudirect", -EMEDIUMTYPE },
};

static json_t *address_json(const struct in6_addr *address)
{
	char text[INET6_ADDRSTRLEN];

	return json_text(inet_ntop(AF_INET6, address, text, sizeof(text)));
}

static json_t *offer_json(const struct offer *offer)
{
	json_t *object =
		must(json_pack("{sb sb so si si si}", "roce", offer->roce, "gpu", offer->has_gpu,
			       "address", address_json(&offer->address), "prefixLength",
			       offer->prefix_len, "mtu", offer->mtu, "rateMbps", offer->rate_mbps));

	json_object_set_new(object, "ip", address_json(&offer->ip));
	json_object_set_new(object, "cm", json_boolean(offer->has_cm));
	json_put_text(object, "rail", offer->rail);
	if (offer->has_plane)
		json_put_int(object, "plane", offer->plane);
	json_put_text(object, "device", offer->device);
	json_put_text(object, "pciAddress", offer->pci_address);
	json_put_text(object, "problem", offer->problem);
	return object;
}

void protocol_write_hello(const struct hello *hello, struct text *out)
{
	json_t *offers = must(json_array());
	scoped(json) json_t *message = must(json_pack(
		"{si ss sI si si sb so}", "version", PROTOCOL_VERSION, "type", "hello", "size",
		(json_int_t)hello->limits.size, "measureMs", hello->limits.measure_ms, "timeoutMs",
		hello->limits.timeout_ms, "testsIp", hello->tests_ip, "rails", offers));

	json_put_flag(message, "triesAcross", hello->tries_across);
	json_put_flag(message, "lacksLibrdmacm", hello->lacks_librdmacm);
	for (size_t i = 0; i < hello->offer_count; i++)
		json_array_append_new(offers, offer_json(&hello->offers[i]));
	json_render(message, JSON_COMPACT, out);
}

static json_t *endpoint_json(const struct queue_address *endpoint)
{
	json_t *object = must(json_pack("{so}", "gid", address_json(&endpoint->gid)));

	json_put_int(object, "lid", endpoint->lid);
	json_put_int(object, "mtu", endpoint->mtu);
	json_put_int(object, "number", endpoint->number);
	json_put_int(object, "sequence", endpoint->sequence);
	json_put_int(object, "key", endpoint->key);
	json_put_int(object, "address", (long long)endpoint->address);
	return object;
}

void protocol_write_step(const struct step *step, struct text *out)
{
	scoped(json) json_t *message =
		must(json_pack("{si ss}", "version", PROTOCOL_VERSION, "type", "step"));

	json_put_text(message, "problem", step->problem);
	for (size_t i = 0; i < ARRAY_SIZE(causes); i++) {
		if (causes[i].code == step->code)
			json_put_text(message, "cause", causes[i].name);
	}
	if (step->port)
		json_put_int(message, "port", step->port);
	if (step->has_endpoint)
		json_object_set_new(message, "endpoint", endpoint_json(&step->endpoint));
	json_render(message, JSON_COMPACT, out);
}

/* Remembers the first member that was wrong, so that a message is read in one go. */
struct reader {
	const char *bad_key;
};

static void refuse(struct reader *reader, const char *key)
{
	reader->bad_key = str_or(reader->bad_key, key);
}

static long long read_number(struct reader *reader, const json_t *object, const char *key,
			     long long min, long long max)
{
	long long number = json_int_at(object, key, -1);

	if (number >= min && number <= max)
		return number;
	refuse(reader, key);
	return min;
}

static struct in6_addr read_address(struct reader *reader, const json_t *object, const char *key)
{
	struct in6_addr address = IN6ADDR_ANY_INIT;

	if (inet_pton(AF_INET6, str_or(json_text_at(object, key), ""), &address) != 1)
		refuse(reader, key);
	return address;
}

/* The text ends up in logs and on terminals, so only printable ASCII is kept. */
static void read_text(const json_t *object, const char *key, char *out, size_t size)
{
	str_copy(out, size, str_or(json_text_at(object, key), ""));
	for (unsigned char *at = (unsigned char *)out; *at; at++) {
		if (*at < ' ' || *at > '~')
			*at = '?';
	}
}

static void read_offer(struct reader *reader, const json_t *object, struct offer *out)
{
	read_text(object, "rail", out->rail, sizeof(out->rail));
	out->has_plane = json_object_get(object, "plane");
	if (out->has_plane)
		out->plane = (int)read_number(reader, object, "plane", 0, UINT8_MAX);
	read_text(object, "device", out->device, sizeof(out->device));
	read_text(object, "problem", out->problem, sizeof(out->problem));
	if (!pci_address_parse(str_or(json_text_at(object, "pciAddress"), ""), out->pci_address))
		memset(out->pci_address, 0, sizeof(out->pci_address));
	out->roce = json_flag_at(object, "roce");
	out->has_gpu = json_flag_at(object, "gpu");
	out->address = read_address(reader, object, "address");
	if (json_object_get(object, "ip"))
		out->ip = read_address(reader, object, "ip");
	out->has_cm = json_flag_at(object, "cm");
	out->prefix_len = (int)read_number(reader, object, "prefixLength", 0, 128);
	out->mtu = (int)read_number(reader, object, "mtu", 0, 4096);
	out->rate_mbps = (int)read_number(reader, object, "rateMbps", 0, INT32_MAX);
}

static int parse(const char *line, size_t len, const char *type, json_t **out, struct error *err)
{
	*out = len > PROTOCOL_MAX_BYTES ? NULL
					: json_loadb(line, len, JSON_REJECT_DUPLICATES, NULL);

	long long version = json_int_at(*out, "version", 0);

	if (version < 1 || !str_eq(json_text_at(*out, "type"), type))
		return error_set(err, -EPROTO, "the other end did not send rdma-check's \"%s\"",
				 type);
	if (version != PROTOCOL_VERSION)
		return error_set(err, -EPROTONOSUPPORT,
				 "the other end speaks version %lld, this one %d", version,
				 PROTOCOL_VERSION);
	return 0;
}

static int finish(const struct reader *reader, struct error *err)
{
	if (!reader->bad_key)
		return 0;
	return error_set(err, -EPROTO, "the other end sent a bad \"%s\"", reader->bad_key);
}

int protocol_read_hello(const char *line, size_t len, struct hello *out, struct error *err)
{
	scoped(json) json_t *message = NULL;
	struct reader reader = { 0 };

	if (parse(line, len, "hello", &message, err) < 0)
		return err->code;

	const json_t *offers = json_object_get(message, "rails");

	memset(out, 0, sizeof(*out));
	out->limits.size =
		(size_t)read_number(&reader, message, "size", 1024, CHECK_MAX_SIZE_KIB * 1024LL);
	out->limits.measure_ms = (int)read_number(&reader, message, "measureMs", 1, CHECK_MAX_MS);
	out->limits.timeout_ms =
		(int)read_number(&reader, message, "timeoutMs", CHECK_MIN_TIMEOUT_MS, CHECK_MAX_MS);
	out->tests_ip = json_flag_at(message, "testsIp");
	out->tries_across = json_flag_at(message, "triesAcross");
	out->lacks_librdmacm = json_flag_at(message, "lacksLibrdmacm");
	if (json_is_array(offers) && json_array_size(offers) <= PROTOCOL_MAX_RAILS)
		out->offer_count = json_array_size(offers);
	else
		refuse(&reader, "rails");
	for (size_t i = 0; i < out->offer_count; i++)
		read_offer(&reader, json_array_get(offers, i), &out->offers[i]);
	return finish(&reader, err);
}

static void read_endpoint(struct reader *reader, const json_t *object, struct queue_address *out)
{
	out->gid = read_address(reader, object, "gid");
	out->lid = (int)read_number(reader, object, "lid", 0, UINT16_MAX);
	out->mtu = (enum ibv_mtu)read_number(reader, object, "mtu", IBV_MTU_256, IBV_MTU_4096);
	out->number = (uint32_t)read_number(reader, object, "number", 0, QUEUE_MAX_NUMBER);
	out->sequence = (uint32_t)read_number(reader, object, "sequence", 0, QUEUE_MAX_NUMBER);
	out->key = (uint32_t)read_number(reader, object, "key", 0, UINT32_MAX);
	out->address = (uint64_t)read_number(reader, object, "address", 0, INT64_MAX);
}

int protocol_read_step(const char *line, size_t len, struct step *out, struct error *err)
{
	scoped(json) json_t *message = NULL;
	struct reader reader = { 0 };

	if (parse(line, len, "step", &message, err) < 0)
		return err->code;

	const json_t *endpoint = json_object_get(message, "endpoint");

	memset(out, 0, sizeof(*out));
	read_text(message, "problem", out->problem, sizeof(out->problem));
	out->code = out->problem[0] ? -EIO : 0;
	for (size_t i = 0; out->code && i < ARRAY_SIZE(causes); i++) {
		if (str_eq(causes[i].name, json_text_at(message, "cause")))
			out->code = causes[i].code;
	}
	if (json_object_get(message, "port"))
		out->port = (int)read_number(&reader, message, "port", 1, UINT16_MAX);
	out->has_endpoint = endpoint;
	if (endpoint)
		read_endpoint(&reader, endpoint, &out->endpoint);
	return finish(&reader, err);
}
