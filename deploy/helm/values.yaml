# README.md explains these values, and examples/ has a preset for each platform.

# "openshift" adds the binding to the privileged SCC and protects the operator's CNI plugins.
platform: kubernetes

image:
  repository: localhost/rdma-device-plugin
  tag: ""  # the chart's appVersion
  digest: ""  # sha256:..., which then stands in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Goes in front of sriovlegacy, and of any pool's name that has no prefix.
resourcePrefix: nvidia.com

# Node policy for each rail, as in the daemon's config. Empty: rails are found from the PCIe tree.
#   - {name: "1", selectors: {pfNames: [ens1f0np0]}, numVfs: 8, mtu: 9000}
# examples/spectrum-x.yaml has rails with planes, eswitch, devlinkParams and bridge.
rails: []

# A provider's NCCL topology XML, for VMs that hide the PCIe tree: --set-file topology=topo.xml
topology: ""

# Pools, as in the daemon's config. Empty: rdma/rdma_shared_device_eth, rdma/rdma_shared_device_ib
# and <resourcePrefix>/sriovlegacy, each where a node has such devices. The chart adds these keys:
#   appendRails  true puts "_" and the rails' names after resourceName
#   deviceClass  the name of the DeviceClass, with "api: dra". nvidia.com/a_12 gets a-12.nvidia.com.
#   optional     true leaves the pool out if "rails" above lacks one of its rails
#   multus       {name, namespace, config}, or a list of them: attach through these Multus networks.
#                config holds CNI keys. Each can have its own subnet, railSubnets and routed.
#   network      CNI keys: attach without Multus (needs cni.join)
#   subnet       addresses for either; each further rail of the pool takes the next subnet. It is a
#                CIDR, {subnet, nodePrefix, gatewayIndex, exclude, nodes}, or a list for dual stack.
#                Each plane of a software rail takes one quarter of its rail's.
#   railSubnets  {RAIL: subnet}: each rail's own, whatever other rails come and go. The key
#                RAIL/PLANE gives one plane its own.
#   routed       true: each node's block is a subnet of its own, behind its own gateway
pools: []

# The locked-memory limit of containers that hold any pool, set through NRI: unlimited, or a size
# such as 64Gi. A pool's own memlock comes first. false leaves the runtime's limit.
memlock: false

# Nodes whose label nodeGroupLabel has a group's labelValue get that group's rails and topology.
#   - {name: h200, labelValue: hgx-h200, rails: [...]}
nodeGroupLabel: node.kubernetes.io/instance-type
nodeGroups: []

multus:
  enabled: auto  # true, false, or auto: if the cluster has Multus's CRD
  namespace: default

# The daemon's use of the API server: RdmaNode objects, node labels, events and node numbers.
clusterApi:
  enabled: auto  # true, false, or auto: if the cluster can confine each daemon to its own node

# For pools with "api: dra", which need clusterApi and Kubernetes 1.34.
dra:
  # Each pool's ResourceClaimTemplate is made in the release's namespace and in these, which must exist.
  templateNamespaces: []
  # Whether pods may also ask for such a pool in their limits: true, false, or auto: from Kubernetes 1.36.
  extendedResources: auto

# For rails with a bridge.
openvswitch:
  runDir: /var/run/openvswitch  # the nodes' folder that holds db.sock

ipam:
  # Who hands out a subnet's addresses. Drain RDMA pods before changing this or nodeNetwork.
  #   rdma-cni  our own IPAM, with a block for each node. It needs clusterApi or nodeNetwork.
  #   external  host-local with nodeNetwork or without Multus, and otherwise whereabouts
  #   auto      what the release has. A new one gets rdma-cni where that can work, but "helm template"
  #             cannot tell a new release from an old one, and gives external.
  type: auto
  # The CIDR that holds every node's own address, which then decides the node's block.
  nodeNetwork: ""
  # Subnets of the three default pools.
  subnets:
    roce-network: 10.201.0.0/16
    ipoib-network: 10.202.0.0/16
    sriovib-network: 10.203.0.0/16

cni:
  binDir: /opt/cni/bin
  confDir: /etc/cni/net.d  # "" never looks at the cluster's network list
  # Chain rdma-cni last in the cluster's network list, so that pods need no Multus.
  join: false
  # How long "helm uninstall" gives the nodes to leave that list.
  leaveSeconds: 30
  # Also stand in for these plugins: sriov, ib-sriov, rdma, ipoib, macvlan, host-device.
  # A name that is taken off the list gets its own binary back.
  oldNames: []

# The hooks with which "helm uninstall" cleans the nodes: true, false, or auto: where Helm sees the
# cluster. Set true under Argo CD, which runs them, and never for "helm template | kubectl apply".
uninstallHooks: auto

# true hands out every pool's device nodes by CDI name, which the runtime must have on. false
# leaves the choice to the daemon, and works on any runtime.
useCdi: false

kubeletRoot: /var/lib/kubelet
stateDir: /var/lib/rdma-device-plugin
logLevel: info

metrics:
  port: 19817
  expose: false  # false listens on loopback only, true on the node's address
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  rules:
    enabled: false
    labels: {}
  dashboard:  # a ConfigMap for Grafana's sidecar
    enabled: false
    namespace: ""  # the release's
    labels: {}  # grafana_dashboard: "1"

# "helm test" runs rdma-check in a pod that holds one unit of this resource.
test:
  resourceName: ""  # the first pool that has a network, else the first shared one
  image: ""  # ours; give the workload's to check its libibverbs

# The manual has the measured use, in docs/internals/performance.md.
resources:
  requests: {cpu: 10m, memory: 16Mi}
  limits: {memory: 128Mi}
installerResources:
  requests: {cpu: 1m, memory: 8Mi}
  limits: {memory: 32Mi}

fullnameOverride: ""  # the objects' name, in place of one made from the release's
commonLabels: {}  # for every object and pod of the release

nodeSelector: {}
affinity: {}  # of the daemons. With nodeGroups, a node must match this and its group.
tolerations:
  - operator: Exists
priorityClassName: system-node-critical
maxUnavailable: 10%
podAnnotations: {}
podLabels: {}
