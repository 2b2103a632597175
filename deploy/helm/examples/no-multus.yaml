# Any cluster without Multus: a pod asks for one VF for each GPU and gets the VFs on those GPUs'
# rails as rdma0, rdma1, ..., with no annotation. The runtime must have CDI turned on.
cni:
  join: true
ipam:
  # Replace it with the CIDR that holds the nodes' addresses, or with "" where clusterApi is on.
  nodeNetwork: 192.0.2.0/24
pools:
  - resourceName: sriovlegacy
    mode: sriov
    allocation: gpu
    subnet: 10.203.0.0/16
    network: {}
