#include "pkg/kernel/netlink/devlink.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/devlink.h>
#include <linux/genetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>

#include "pkg/base/text.h"

/* DEVLINK_ESWITCH_MODE_SWITCHDEV_INACTIVE, which older headers lack. */
enum { KERNEL_MODE_INACTIVE = 2 };

struct param_reply {
	struct devlink_value *value;
	bool at_run_time;
	bool in_firmware;
};

static struct nl_msg *generic_message(int family, int command)
{
	const struct genlmsghdr header = { .cmd = (uint8_t)command, .version = 1 };

	return netlink_message(family, 0, &header, sizeof(header));
}

static struct nl_msg *device_message(const struct devlink *devlink, int command,
				     const char *pci_address)
{
	struct nl_msg *message = generic_message(devlink->family, command);

	nla_put_string(message, DEVLINK_ATTR_BUS_NAME, "pci");
	nla_put_string(message, DEVLINK_ATTR_DEV_NAME, pci_address);
	return message;
}

static struct nlattr *inside(const struct nlattr *nest, int type)
{
	return nest ? nla_find(nla_data(nest), nla_len(nest), type) : NULL;
}

/* An unsigned number of any width, or 0. */
static uint64_t number_of(const struct nlattr *attribute)
{
	switch (attribute ? nla_len(attribute) : 0) {
	case sizeof(uint8_t):
		return nla_get_u8(attribute);
	case sizeof(uint16_t):
		return nla_get_u16(attribute);
	case sizeof(uint32_t):
		return nla_get_u32(attribute);
	case sizeof(uint64_t):
		return nla_get_u64(attribute);
	default:
		return 0;
	}
}

static void read_family(struct nlmsghdr *reply, void *family)
{
	*(int *)family = (int)number_of(nlmsg_find_attr(reply, GENL_HDRLEN, CTRL_ATTR_FAMILY_ID));
}

int devlink_open(struct devlink *devlink, struct error *err)
{
	if (netlink_open(&devlink->netlink, NETLINK_GENERIC, err) < 0)
		return err->code;

	struct nl_msg *message = generic_message(GENL_ID_CTRL, CTRL_CMD_GETFAMILY);

	nla_put_string(message, CTRL_ATTR_FAMILY_NAME, DEVLINK_GENL_NAME);
	if (netlink_ask(&devlink->netlink, message, read_family, &devlink->family, err) == 0)
		return 0;
	drop_devlink(devlink);
	if (err->code == -ENOENT)
		return error_set(err, -EOPNOTSUPP, "the kernel has no devlink");
	return error_wrap(err, "cannot reach devlink");
}

void drop_devlink(struct devlink *devlink)
{
	drop_netlink(&devlink->netlink);
	devlink->family = 0;
}

const char *eswitch_mode_name(enum eswitch_mode mode)
{
	static const char *const names[] = { "unknown", "legacy", "switchdev",
					     "switchdev_inactive" };

	return names[mode];
}

static void read_mode(struct nlmsghdr *reply, void *context)
{
	const struct nlattr *mode = nlmsg_find_attr(reply, GENL_HDRLEN, DEVLINK_ATTR_ESWITCH_MODE);
	enum eswitch_mode *out = context;

	if (mode && number_of(mode) == DEVLINK_ESWITCH_MODE_LEGACY)
		*out = ESWITCH_LEGACY;
	else if (number_of(mode) == DEVLINK_ESWITCH_MODE_SWITCHDEV)
		*out = ESWITCH_SWITCHDEV;
	else if (number_of(mode) == KERNEL_MODE_INACTIVE)
		*out = ESWITCH_INACTIVE;
}

int devlink_get_eswitch(struct devlink *devlink, const char *pci_address, enum eswitch_mode *out,
			struct error *err)
{
	*out = ESWITCH_UNKNOWN;
	if (netlink_ask(&devlink->netlink,
			device_message(devlink, DEVLINK_CMD_ESWITCH_GET, pci_address), read_mode,
			out, err) < 0)
		return err->code;
	return *out ? 0 : error_set(err, -EOPNOTSUPP, "its driver reports no mode");
}

int devlink_set_eswitch(struct devlink *devlink, const char *pci_address, enum eswitch_mode mode,
			struct error *err)
{
	struct nl_msg *message = device_message(devlink, DEVLINK_CMD_ESWITCH_SET, pci_address);

	nla_put_u16(message, DEVLINK_ATTR_ESWITCH_MODE,
		    mode == ESWITCH_SWITCHDEV ? DEVLINK_ESWITCH_MODE_SWITCHDEV
					      : DEVLINK_ESWITCH_MODE_LEGACY);
	return netlink_send(&devlink->netlink, message, err);
}

bool devlink_value_eq(const struct devlink_value *a, const struct devlink_value *b)
{
	return a->number == b->number && str_eq(a->text, b->text);
}

const char *devlink_value_text(const struct devlink_value *value, struct arena *arena)
{
	if (value->type == DEVLINK_FLAG)
		return value->number ? "true" : "false";
	return value->type == DEVLINK_TEXT ? arena_strdup(arena, value->text)
					   : arena_printf(arena, "%" PRIu64, value->number);
}

size_t devlink_type_size(enum devlink_type type)
{
	return type >= DEVLINK_U8 && type <= DEVLINK_U64 ? (size_t)1 << (type - DEVLINK_U8) : 0;
}

/* A flag is true by being there. */
static void read_value(const struct nlattr *data, struct devlink_value *out)
{
	if (out->type == DEVLINK_TEXT && data)
		nla_strlcpy(out->text, data, sizeof(out->text));
	else
		out->number = out->type == DEVLINK_FLAG ? data != NULL : number_of(data);
}

/* A parameter has a value for each time at which it can take effect. */
static void read_param(struct nlmsghdr *reply, void *context)
{
	const struct nlattr *param = nlmsg_find_attr(reply, GENL_HDRLEN, DEVLINK_ATTR_PARAM);
	const struct nlattr *values = inside(param, DEVLINK_ATTR_PARAM_VALUES_LIST);
	struct param_reply *out = context;
	struct nlattr *entry = NULL;
	int left = 0;

	if (!values)
		return;
	out->value->type = (enum devlink_type)number_of(inside(param, DEVLINK_ATTR_PARAM_TYPE));
	nla_for_each_nested(entry, values, left) {
		const uint64_t when = number_of(inside(entry, DEVLINK_ATTR_PARAM_VALUE_CMODE));

		out->in_firmware |= when == DEVLINK_PARAM_CMODE_PERMANENT;
		if (when != DEVLINK_PARAM_CMODE_RUNTIME)
			continue;
		out->at_run_time = true;
		read_value(inside(entry, DEVLINK_ATTR_PARAM_VALUE_DATA), out->value);
	}
}

int devlink_get_param(struct devlink *devlink, const char *pci_address, const char *name,
		      struct devlink_value *out, struct error *err)
{
	struct nl_msg *message = device_message(devlink, DEVLINK_CMD_PARAM_GET, pci_address);
	struct param_reply reply = { .value = out };

	*out = (struct devlink_value){ 0 };
	nla_put_string(message, DEVLINK_ATTR_PARAM_NAME, name);

	const int rc = netlink_ask(&devlink->netlink, message, read_param, &reply, err);

	if (rc == -EINVAL)
		return error_set(err, -ENOENT, "its driver has no such parameter");
	if (rc < 0 || reply.at_run_time)
		return rc;
	return error_set(err, -EPERM, "%s",
			 reply.in_firmware
				 ? "it is kept in the firmware, which the daemon never changes"
				 : "it takes effect only when the driver is reloaded");
}

static void put_value(struct nl_msg *message, const struct devlink_value *value)
{
	const int data = DEVLINK_ATTR_PARAM_VALUE_DATA;

	if (value->type == DEVLINK_U8)
		nla_put_u8(message, data, (uint8_t)value->number);
	else if (value->type == DEVLINK_U16)
		nla_put_u16(message, data, (uint16_t)value->number);
	else if (value->type == DEVLINK_U32)
		nla_put_u32(message, data, (uint32_t)value->number);
	else if (value->type == DEVLINK_U64)
		nla_put_u64(message, data, value->number);
	else if (value->type == DEVLINK_TEXT)
		nla_put_string(message, data, value->text);
	else if (value->number)
		nla_put_flag(message, data);
}

int devlink_set_param(struct devlink *devlink, const char *pci_address, const char *name,
		      const struct devlink_value *value, struct error *err)
{
	struct nl_msg *message = device_message(devlink, DEVLINK_CMD_PARAM_SET, pci_address);

	nla_put_string(message, DEVLINK_ATTR_PARAM_NAME, name);
	nla_put_u8(message, DEVLINK_ATTR_PARAM_TYPE, (uint8_t)value->type);
	nla_put_u8(message, DEVLINK_ATTR_PARAM_VALUE_CMODE, DEVLINK_PARAM_CMODE_RUNTIME);
	put_value(message, value);
	return netlink_send(&devlink->netlink, message, err);
}
