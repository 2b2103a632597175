# The keys of rdma-cni, for templates/_check-cni.tpl. They are not in values.schema.json because the
# CNI takes keys in any case and numbers in quotes. A test keeps this file equal to the CNI's tables.
#
# A rule is one of: max (a whole number), oneOf, pattern (with what is expected), kind, keys (an
# object with that table's keys), or check (a template). list is the most entries of a list of such
# values, and orOne lets one value stand alone.

network:  # only at the top level
  cniVersion: {oneOf: [0.1.0, 0.2.0, 0.3.0, 0.3.1, 0.4.0, 1.0.0, 1.1.0]}
  cniVersions: {kind: slice}
  name: {pattern: '[a-z0-9][a-z0-9_.-]{0,199}', expected: "up to 200 letters, digits, '_', '.' and '-'"}
  type: {pattern: '(?-i)rdma-cni', expected: rdma-cni}
  attach: {oneOf: [auto, sriov, host-device, macvlan, ipvlan, ipoib, rdma, pod]}
  units: {oneOf: [one, all]}
  resourceName: &text {kind: string}
  daemonSocket: *text
  socket_file: {pattern: '(?-i)(unix:)?/.{0,106}', expected: an absolute path of up to 107 bytes}
  rails: {keys: [rail, link], list: 64}
  logLevel: {oneOf: [error, warning, info, debug]}
  logFile: *text
  capabilities: &object {kind: map}
  args: *object
  runtimeConfig: *object
  prevResult: *object
  ibKubernetesEnabled: &flag {oneOf: ["true", "false"]}

rail:
  rail: {pattern: '[a-z0-9][a-z0-9_.-]*', expected: a rail's name, required: true}
  plane: {max: 3}

link:  # at the top level, or for one rail
  deviceID: *text
  pciBusID: *text
  master: *text
  device: *text
  kernelpath: *text
  hwaddr: *text
  ipam: {check: Ipam}
  dns: *object
  mtu: {max: 65535}
  mac: {pattern: '[0-9a-f][02468ace]([:-][0-9a-f]{2}){5}', expected: "a unicast MAC such as 02:00:00:00:00:01"}
  guid: {pattern: '[0-9a-f]{2}([:-][0-9a-f]{2}){7}', expected: "a GUID such as 02:00:00:00:00:00:00:01"}
  vlan: {max: 4094}
  vlanQoS: {max: 7}
  vlanProto: {oneOf: [802.1q, 802.1ad]}
  min_tx_rate: &count {max: 2147483647}
  max_tx_rate: *count
  spoofchk: &switch {oneOf: ["on", "off", "true", "false"]}
  trust: *switch
  link_state: {oneOf: [auto, enable, disable]}
  mode: {oneOf: [bridge, private, vepa, passthru, l2, l3, l3s, datagram, connected]}
  pkey: {check: Pkey}
  bcqueuelen: *count
  linkInContainer: *flag
  linkWaitSeconds: {max: 60}
  rdmaIsolation: *flag
  sourceRouting: *flag
  trafficClass: &byte {max: 255}
  rdmaQoS: {keys: [rdmaQoS]}
  gateway: {check: Address, list: 2, orOne: true}
  routes: {keys: [route], list: 64}
  sysctl: {check: Sysctl}
  bridge: {pattern: '[a-z0-9_.-]{1,15}', expected: "a bridge's name of up to 15 characters"}
  interface_type: {pattern: '[a-z0-9][a-z0-9_.-]{0,199}', expected: a type such as doca}
  trunk: {check: Trunk, list: 256}

trunk:
  id: &vlanId {max: 4095}
  minID: *vlanId
  maxID: *vlanId

rdmaQoS:
  tos: *byte
  tc: *byte

route:
  dst: &cidr {check: Cidr, required: true}
  gw: &address {check: Address}
  priority: *count
  table: *count
  scope: *byte
  mtu: {max: 65535}
  advmss: {max: 65535}

ipam:  # of type rdma-cni
  type: *text
  ranges: {keys: [range], list: 8}
  routed: *flag
  nodeNetwork: {check: Cidr}
  fromHost: *flag
  slaac: *flag
  routes: {keys: [ipamRoute], list: 64}

range:
  subnet: *cidr
  nodePrefix: {max: 128}
  gatewayIndex: *count
  nodes: {check: Nodes}
  exclude: {kind: string, list: 64}

node:
  prefix: *cidr
  gateway: *address

ipamRoute:
  dst: *cidr
  gw: *address
