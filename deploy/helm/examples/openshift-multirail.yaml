# OpenShift: one unit of openshift.io/sriovlegacy_12 is a VF on each of rails 1 and 2, and one of
# rdma/rdma_shared_device_eth_123 shares rails 1, 2 and 3. Use it in place of openshift.yaml.
platform: openshift
resourcePrefix: openshift.io
kubeletRoot: /var/lib/kubelet
memlock: unlimited  # lets pods that are not root register memory, where the runtime has NRI on
cni:
  binDir: /var/lib/cni/bin
  confDir: ""  # the network operator owns the cluster's network list
multus:
  enabled: true
  namespace: default  # one of the few whose networks every namespace may use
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
  - resourceName: rdma/rdma_shared_device_eth
    rails: ["1", "2", "3"]
    appendRails: true
    mode: shared
    selectors: {linkTypes: [ether]}
    subnet: 10.216.0.0/16
    multus: {name: roce-network}
