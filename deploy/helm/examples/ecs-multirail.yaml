# Cloudera Embedded Container Service, and other RKE2 clusters: one unit of
# nvidia.com/sriovlegacy_12 is a VF on rail 1 and a VF on rail 2. Use it in place of ecs.yaml.
resourcePrefix: nvidia.com
kubeletRoot: /var/lib/kubelet
memlock: unlimited  # lets pods that are not root register memory, where the runtime has NRI on
cni:
  binDir: /opt/cni/bin
  confDir: /etc/cni/net.d
multus:
  enabled: true
# Rails are found from the PCIe tree. List them to choose the PFs, or to have their VFs made:
# rails:
#   - {name: "1", selectors: {pfNames: [ens1f0np0]}, numVfs: 8}
#   - {name: "2", selectors: {pfNames: [ens2f0np0]}, numVfs: 8}
#   - {name: "3", selectors: {pfNames: [ens3f0np0]}}
pools:
  - resourceName: sriovlegacy
    rails: ["1", "2"]
    appendRails: true
    mode: sriov
    allocation: bundle
    subnet: 10.208.0.0/16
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
