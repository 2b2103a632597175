#include "pkg/cni/netconf/addressing.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>

#include "pkg/base/document.h"

#define PLACEHOLDER "IFNAME"

static const char *const route_keys[] = { "dst",   "gw",  "priority", "table",
					  "scope", "mtu", "advmss",   NULL };

int addressing_read_ip(const json_t *object, const char *key, bool required, struct ip *out,
		       struct error *err)
{
	const json_t *value = document_get(object, key);

	if (!value || str_eq(json_string_value(value), ""))
		return required ? error_set(err, -EINVAL, "key \"%s\" is missing", key) : 0;
	if (!ip_parse(json_string_value(value), out))
		return document_refuse(key, value, "an IP address", err);
	return 0;
}

int addressing_check_gateway(const struct ip *ip, const struct ip *gateway, struct error *err)
{
	if (gateway->family && gateway->family != ip->family)
		return error_set(err, -EINVAL, "gateway %s is not of the family of %s",
				 ip_text(gateway).text, ip_cidr(ip).text);
	return 0;
}

int addressing_read_route(const json_t *object, struct route *out, struct error *err)
{
	int table = 0;

	if (addressing_read_ip(object, "dst", true, &out->destination, err) < 0 ||
	    addressing_read_ip(object, "gw", false, &out->gateway, err) < 0 ||
	    addressing_check_gateway(&out->destination, &out->gateway, err) < 0 ||
	    document_int(object, "priority", 0, INT_MAX, &out->priority, err) < 0 ||
	    document_int(object, "table", 0, INT_MAX, &table, err) < 0 ||
	    document_int(object, "scope", 0, 255, &out->scope, err) < 0 ||
	    document_int(object, "mtu", 0, 65535, &out->mtu, err) < 0 ||
	    document_int(object, "advmss", 0, 65535, &out->advmss, err) < 0)
		return err->code;
	out->table = (uint32_t)table;
	return 0;
}

static bool is_unicast(const struct ip *ip)
{
	const uint8_t first_of_multicast = ip->family == AF_INET ? 224 : 0xff;

	return !ip_eq(ip, &(struct ip){ .family = ip->family }) &&
	       ip->bytes[0] < first_of_multicast;
}

static int read_gateway(const json_t *value, struct ip out[ADDRESSING_FAMILIES], struct error *err)
{
	const char *text = json_string_value(value);
	struct ip gateway;

	if (!ip_parse(text, &gateway) || strchr(text, '/') || !is_unicast(&gateway))
		return document_refuse("gateway", value, "a router's IP address, with no prefix",
				       err);

	struct ip *slot = &out[gateway.family == AF_INET6];

	if (slot->family)
		return error_set(err, -EINVAL, "key \"gateway\": %s and %s are of one family",
				 ip_text(slot).text, text);
	*slot = gateway;
	return 0;
}

int addressing_read_gateways(const json_t *value, struct ip out[ADDRESSING_FAMILIES],
			     struct error *err)
{
	const json_t *item = NULL;
	size_t i = 0;

	out[0] = out[1] = (struct ip){ 0 };
	if (value && !json_is_array(value))
		return read_gateway(value, out, err);
	json_array_foreach(value, i, item) {
		if (read_gateway(item, out, err) < 0)
			return err->code;
	}
	return 0;
}

static int check_size(const char *key, size_t size, struct error *err)
{
	if (size > ADDRESSING_MAX_ENTRIES)
		return error_set(err, -EINVAL, "key \"%s\" has %zu entries; the limit is %d", key,
				 size, ADDRESSING_MAX_ENTRIES);
	return 0;
}

static int check_route_key(const char *key, struct error *err)
{
	for (const char *const *known = route_keys; *known; known++) {
		if (str_eq_nocase(key, *known))
			return 0;
	}
	return error_set(err, -EINVAL,
			 "unknown key \"%.64s\"; a route has dst, gw, priority, table, scope, mtu "
			 "and advmss",
			 key);
}

static int read_own_route(json_t *object, struct route *out, struct error *err)
{
	const char *key = NULL;
	const json_t *value = NULL;

	if (!json_is_object(object))
		return document_refuse("routes", object,
				       "objects such as {\"dst\": \"10.0.0.0/8\"}", err);
	json_object_foreach(object, key, value) {
		if (check_route_key(key, err) < 0)
			return err->code;
	}
	return addressing_read_route(object, out, err);
}

int addressing_read_routes(const json_t *value, struct arena *arena, struct routes *out,
			   struct error *err)
{
	json_t *item = NULL;
	size_t i = 0;

	*out = (struct routes){ 0 };
	if (value && !json_is_array(value))
		return document_refuse("routes", value, "a list", err);
	if (check_size("routes", json_array_size(value), err) < 0)
		return err->code;
	json_array_foreach(value, i, item) {
		if (read_own_route(item, arena_push(arena, out->items, out->count), err) < 0)
			return error_wrap(err, "routes[%zu]", i);
	}
	return 0;
}

/* "net.ipv4.conf.IFNAME.rp_filter", with dots or slashes, gives "ipv4/conf/rp_filter". */
static const char *name_of_key(const char *key, struct arena *arena)
{
	char *path = arena_strdup(arena, key);

	for (char *dot = strchr(path, '.'); dot; dot = strchr(dot, '.'))
		*dot = '/';

	const char *folder = str_after(path, "net/");
	const char *link = folder ? strstr(folder, "/" PLACEHOLDER "/") : NULL;
	const char *word = link ? link + strlen("/" PLACEHOLDER "/") : NULL;

	if (!word || strchr(word, '/'))
		return NULL;
	return arena_printf(arena, "%.*s/%s", (int)(link - folder), folder, word);
}

const char *addressing_sysctl_key(const struct sysctl *sysctl, struct arena *arena)
{
	const char *word = path_base(sysctl->name);
	char *key = arena_printf(arena, "net/%.*s" PLACEHOLDER "/%s", (int)(word - sysctl->name),
				 sysctl->name, word);

	for (char *slash = strchr(key, '/'); slash; slash = strchr(slash, '/'))
		*slash = '.';
	return key;
}

/* Each of a link's settings is a number, but for "stable_secret". */
static int check_sysctl_value(const char *key, const json_t *value, const struct sysctl *sysctl,
			      struct error *err)
{
	const char *text = str_or(sysctl->value, "");
	long long number = 0;
	struct in6_addr secret;

	if (str_eq(path_base(sysctl->name), "stable_secret"))
		return inet_pton(AF_INET6, text, &secret) == 1
			       ? 0
			       : document_refuse(key, value, "an IPv6 address", err);
	if (!str_to_long(text, 10, INT32_MIN, UINT32_MAX, &number))
		return document_refuse(key, value, "a whole number", err);
	return 0;
}

static int read_sysctl(const char *key, const json_t *value, struct arena *arena,
		       struct sysctl *out, struct error *err)
{
	const char *text = json_is_integer(value)
				   ? arena_printf(arena, "%lld", json_integer_value(value))
				   : json_string_value(value);

	*out = (struct sysctl){ name_of_key(key, arena), text };
	if (!out->name || !sysctl_name_is_valid(out->name))
		return error_set(err, -EINVAL,
				 "\"%.96s\" is not the interface's own setting; write "
				 "net.ipv4.conf." PLACEHOLDER ".<name>, or the same with ipv6 or "
				 "neigh, with the word " PLACEHOLDER " as it stands",
				 key);
	return check_sysctl_value(key, value, out, err);
}

int addressing_read_sysctls(const json_t *value, struct arena *arena, struct sysctls *out,
			    struct error *err)
{
	const char *key = NULL;
	const json_t *item = NULL;

	*out = (struct sysctls){ 0 };
	if (value && !json_is_object(value))
		return document_refuse("sysctl", value, "an object", err);
	if (check_size("sysctl", json_object_size(value), err) < 0)
		return err->code;
	json_object_foreach((json_t *)value, key, item) {
		if (read_sysctl(key, item, arena, arena_push(arena, out->items, out->count), err))
			return error_wrap(err, "sysctl");
	}
	return 0;
}
