# Kubernetes 1.34 or later, through Dynamic Resource Allocation and without Multus. A pod that claims
# N GPUs and N devices of the class sriovlegacy.nvidia.com gets the VFs on those GPUs' rails as
# rdma0, rdma1, ..., with no constraint in its claim. The runtime must have CDI turned on.
clusterApi:
  enabled: true
memlock: unlimited  # lets pods that are not root register memory, where the runtime has NRI on
cni:
  join: true  # with Multus, remove this and put "multus: {name: NAME}" in place of each network
ipam:
  type: rdma-cni
dra:
  templateNamespaces: [default]  # where the pods run
pools:
  - resourceName: sriovlegacy
    api: dra
    mode: sriov
    allocation: gpu
    subnet: 10.203.0.0/16
    network: {}
