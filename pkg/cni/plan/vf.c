#include "pkg/cni/plan/vf.h"

#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_link.h>

#include "pkg/base/log.h"
#include "pkg/cni/nic/netdev.h"

/* What a driver that reports nothing is taken to have, and gets back afterwards. */
static struct vf_settings assumed_vf_settings(void)
{
	return (struct vf_settings){ .mac.len = MAC_BYTES, .spoofchk = true };
}

const char *vf_key_in(const struct link_settings *settings)
{
	const struct vf_settings neutral = assumed_vf_settings();

	for (int attribute = 0; attribute < VF_ATTRIBUTE_COUNT; attribute++) {
		if (settings->vf.has[attribute] &&
		    !vf_attribute_eq(attribute, &settings->vf, &neutral))
			return vf_attribute_name(attribute);
	}
	return settings->guid ? "guid" : NULL;
}

static struct vf_settings wanted_vf_settings(const struct link_settings *settings)
{
	struct vf_settings wanted = settings->vf;

	wanted.mac = settings->mac;
	wanted.has[VF_MAC] = settings->mac.len;
	wanted.node_guid = wanted.port_guid = settings->guid;
	wanted.has[VF_NODE_GUID] = wanted.has[VF_PORT_GUID] = settings->guid;
	return wanted;
}

static const char *unenforceable_key(const struct link_settings *settings)
{
	if (settings->vf.has[VF_SPOOFCHK] && settings->vf.spoofchk)
		return "spoofchk";
	if (link_settings_disable_link(settings))
		return "link_state";
	if (settings->vf.vlan_protocol == ETH_P_8021AD)
		return "vlanProto";
	return settings->vf.vlan_qos ? "vlanQoS" : NULL;
}

/* In switchdev mode mlx5 refuses these. The port has the VLAN, and the representor the link. */
static int leave_to_bridge(const struct subject *subject, struct vf_settings *wanted,
			   struct error *err)
{
	const char *key = unenforceable_key(subject->settings);

	if (key)
		return error_set(err, -EOPNOTSUPP,
				 "\"%s\" cannot be enforced on a VF in switchdev mode; remove it, "
				 "or make it a rule of the bridge",
				 key);
	if (wanted->has[VF_TRUST] && wanted->trust)
		log_warning("%s: \"trust\" does not apply in switchdev mode, and is ignored",
			    subject->link->ifname);
	wanted->has[VF_VLAN] = wanted->has[VF_SPOOFCHK] = false;
	wanted->has[VF_TRUST] = wanted->has[VF_LINK_STATE] = false;
	return 0;
}

static bool asks_for_any(const struct vf_settings *wanted)
{
	for (int attribute = 0; attribute < VF_ATTRIBUTE_COUNT; attribute++) {
		if (wanted->has[attribute])
			return true;
	}
	return false;
}

/* A PF reports a GUID only if it was set through netlink, and takes all ones for "none". */
static uint64_t earlier_guid(uint64_t reported, uint64_t shown)
{
	return reported ? reported : shown ? shown : UINT64_MAX;
}

/* An InfiniBand VF's link may start out disabled, where an Ethernet VF's follows its PF. */
static bool is_safe_to_assume(enum vf_attribute attribute, bool infiniband)
{
	return attribute == VF_LINK_STATE ? !infiniband
					  : attribute != VF_SPOOFCHK && attribute != VF_TRUST;
}

static void choose_vf_changes(const struct subject *subject, struct vf_settings wanted,
			      struct vf_settings now, bool infiniband)
{
	for (int attribute = 0; attribute < VF_ATTRIBUTE_COUNT; attribute++) {
		bool known = now.has[attribute] || is_safe_to_assume(attribute, infiniband);

		if (known && vf_attribute_eq(attribute, &wanted, &now))
			wanted.has[attribute] = false;
		now.has[attribute] = wanted.has[attribute];
	}
	subject->site->vf = wanted;
	subject->saved->vf = now;
}

/* A new InfiniBand VF is disabled. Where the PF does not say, a VF is taken to be new. */
static void enable_port(const struct vf_settings *now, struct vf_settings *wanted)
{
	if (wanted->has[VF_LINK_STATE] ||
	    (now->has[VF_LINK_STATE] && now->link_state != IFLA_VF_LINK_STATE_DISABLE))
		return;
	wanted->has[VF_LINK_STATE] = true;
	wanted->link_state = IFLA_VF_LINK_STATE_AUTO;
}

/* mlx5's spoof check passes only frames from the admin MAC, which is zero on a new VF. */
static void admit_own_frames(const struct link *netdev, const struct vf_settings *now,
			     struct vf_settings *wanted)
{
	const struct hwaddr zero = { .len = MAC_BYTES };

	if (!wanted->has[VF_SPOOFCHK] || !wanted->spoofchk || wanted->has[VF_MAC] ||
	    !netdev->index || !hwaddr_eq(&now->mac, &zero))
		return;
	wanted->has[VF_MAC] = true;
	wanted->mac = netdev->address;
}

/* librdmacm finds a device by its node GUID, which mlx5 derives from the admin MAC at probe. */
static void plan_node_guid(const struct subject *subject, const struct nic *nic)
{
	if (!nic_rdma(nic) || nic_node_guid(nic))
		return;
	subject->saved->rebinds_for_mac = subject->settings->mac.len;
	if (!subject->saved->rebinds_for_mac)
		log_warning("%s: %s has no node GUID, so rdma_cm cannot use it; give the VF an "
			    "admin MAC and bind it again, or give the network a \"mac\"",
			    subject->link->ifname, nic->id);
}

/* An IPoIB link starts at the most that its partition allows, which a GUID may change. */
static int ipoib_mtu(const struct subject *subject, const struct link *pf)
{
	const struct link *vf = &subject->site->link;
	const bool alike = !subject->settings->guid && pkeys_match(vf->pkey, pf->pkey) &&
			   vf->ipoib_mode == pf->ipoib_mode;

	return subject->link->network->persona == PERSONA_OWN && alike && pf->mtu <= vf->mtu
		       ? pf->mtu
		       : 0;
}

/* The VF's own MTU is named too where it stays, because a rebind would reset it. */
static int ethernet_mtu(const struct subject *subject, const struct nic *nic, const struct link *pf)
{
	const struct link *vf = &subject->site->link;
	struct nic parent;

	/* A VF behind a representor has the representor's limit, unless ADD sets both. */
	if (subject->link->network->persona != PERSONA_OWN || vf->mtu == pf->mtu ||
	    (!subject->site->port.name && nic_find_pf(nic, &parent) &&
	     nic_has_representors(&parent)))
		return vf->mtu;

	/* Any MTU but 1500 is an administrator's choice. */
	if (vf->mtu == ETH_DATA_LEN)
		return pf->mtu;
	if (vf->mtu > pf->mtu && !subject->settings->mtu)
		log_warning("%s: the MTU of %s, %d, is above that of its PF %s, %d, so the port "
			    "may drop its longest frames",
			    subject->link->ifname, nic->id, vf->mtu, pf->name, pf->mtu);
	return vf->mtu;
}

static int plan_changes(const struct subject *subject, const struct nic *nic,
			struct vf_settings wanted, struct error *err)
{
	struct netlink *route = &subject->preflight->host->route;
	struct site *site = subject->site;
	struct vf_settings now = assumed_vf_settings();
	struct link pf;

	if (netdev_of_pf(route, nic, &pf, &site->vf_index, err) < 0)
		return err->code;
	site->pf_index = pf.index;

	/* Some kernels cannot fit an InfiniBand PF's VFs into their own reply. */
	if (vf_get(route, pf.index, site->vf_index, &now, err) < 0 && err->code != -EMSGSIZE)
		return err->code;
	if (subject->settings->guid) {
		now.node_guid = earlier_guid(now.node_guid, nic_node_guid(nic));
		now.port_guid = earlier_guid(now.port_guid, hwaddr_guid(&site->link.address));
	}
	if (pf.infiniband)
		enable_port(&now, &wanted);
	else
		admit_own_frames(&site->link, &now, &wanted);
	choose_vf_changes(subject, wanted, now, pf.infiniband);
	return 0;
}

int vf_inspect(const struct subject *subject, const struct nic *nic, struct error *err)
{
	const struct link_settings *settings = subject->settings;
	struct vf_settings wanted = wanted_vf_settings(settings);
	const char *key = vf_key_in(settings);
	struct site *site = subject->site;
	struct link pf = { 0 };
	int rc = nic ? netdev_of_pf(&subject->preflight->host->route, nic, &pf, NULL, err)
		     : error_set(err, -ENODEV, "%s is not a VF", site->link.name);

	if (!nic || rc == -ENODEV)
		return key ? error_set(err, -EOPNOTSUPP, "\"%s\" cannot be set: %s", key, err->text)
			   : link_settings_check_type(settings, site->link.infiniband, err);
	if (rc < 0 ||
	    link_settings_check_type(settings, pf.infiniband || site->link.infiniband, err) < 0)
		return err->code;
	if (site->bridged && leave_to_bridge(subject, &wanted, err) < 0)
		return err->code;
	if (site->link.index)
		site->inherited_mtu = site->link.infiniband ? ipoib_mtu(subject, &pf)
							    : ethernet_mtu(subject, nic, &pf);
	if (!pf.infiniband)
		plan_node_guid(subject, nic);
	return pf.infiniband || asks_for_any(&wanted) ? plan_changes(subject, nic, wanted, err) : 0;
}
