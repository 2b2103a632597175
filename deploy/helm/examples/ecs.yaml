# Cloudera Embedded Container Service, and other RKE2 clusters: one VF for each unit.
# RKE2 needs Multus ("cni: [multus, canal]").
resourcePrefix: nvidia.com
kubeletRoot: /var/lib/kubelet
memlock: unlimited  # lets pods that are not root register memory, where the runtime has NRI on
cni:
  binDir: /opt/cni/bin
  confDir: /etc/cni/net.d
multus:
  enabled: true
pools:
  - resourceName: sriovlegacy
    mode: sriov
    allocation: ordered  # equal requests get the same rails
    subnet: 10.203.0.0/16
    multus: {name: sriovib-network}
  # A share of three RoCE rails. Remove it if the nodes have none, or doctor warns of it.
  - resourceName: rdma/rdma_shared_device_eth
    rails: ["1", "2", "3"]
    appendRails: true
    optional: true
    mode: shared
    selectors: {linkTypes: [ether]}
    subnet: 10.216.0.0/16
    multus: {name: roce-network}
