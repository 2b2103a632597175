# NVIDIA Spectrum-X: one unit of nvidia.com/spectrum-x is a VF on both planes of all eight rails, and
# the network default/spectrum-x attaches them. Open vSwitch must run on the nodes.
# The manual's docs/how-to/spectrum-x.md says what to adapt, and what NVIDIA's own tools must do first.
clusterApi:
  enabled: true
memlock: unlimited  # lets pods that are not root register memory, where the runtime has NRI on
multus:
  enabled: true
ipam:
  type: rdma-cni
# With DOCA's Open vSwitch, give each bridge "datapathType: netdev" and "interfaceType: doca".
rails:
  - name: "0"
    planes:
      - selectors: {pfNames: [eth_r0_p0]}
      - selectors: {pfNames: [eth_r0_p1]}
    bridge: {name: br-rail0}
    <<: &policy
      multiplane: software
      eswitch: switchdev
      devlinkParams: {flow_steering_mode: hmfs}
      numVfs: 1
      mtu: 9216
      resize: whenIdle
  - name: "1"
    planes:
      - selectors: {pfNames: [eth_r1_p0]}
      - selectors: {pfNames: [eth_r1_p1]}
    bridge: {name: br-rail1}
    <<: *policy
  - name: "2"
    planes:
      - selectors: {pfNames: [eth_r2_p0]}
      - selectors: {pfNames: [eth_r2_p1]}
    bridge: {name: br-rail2}
    <<: *policy
  - name: "3"
    planes:
      - selectors: {pfNames: [eth_r3_p0]}
      - selectors: {pfNames: [eth_r3_p1]}
    bridge: {name: br-rail3}
    <<: *policy
  - name: "4"
    planes:
      - selectors: {pfNames: [eth_r4_p0]}
      - selectors: {pfNames: [eth_r4_p1]}
    bridge: {name: br-rail4}
    <<: *policy
  - name: "5"
    planes:
      - selectors: {pfNames: [eth_r5_p0]}
      - selectors: {pfNames: [eth_r5_p1]}
    bridge: {name: br-rail5}
    <<: *policy
  - name: "6"
    planes:
      - selectors: {pfNames: [eth_r6_p0]}
      - selectors: {pfNames: [eth_r6_p1]}
    bridge: {name: br-rail6}
    <<: *policy
  - name: "7"
    planes:
      - selectors: {pfNames: [eth_r7_p0]}
      - selectors: {pfNames: [eth_r7_p1]}
    bridge: {name: br-rail7}
    <<: *policy
pools:
  - resourceName: spectrum-x
    mode: sriov
    allocation: bundle
    rails: ["0", "1", "2", "3", "4", "5", "6", "7"]
    routed: true
    # Rail 0 has this /15, rail 1 the next, and each plane a /17 of its rail's. A node has one /31 of
    # that, in which the switch has the odd address. Switches usually fix which: state that under
    # railSubnets, as in
    #   "0/1": {subnet: 172.16.128.0/17, nodes: {NODE: {prefix: 172.16.128.0/31, gateway: 172.16.128.1}}}
    subnet: {subnet: 172.16.0.0/15, nodePrefix: 31, gatewayIndex: 1}
    multus:
      name: spectrum-x
      config:
        mtu: 9216
        rdmaQoS: {tos: 96, tc: 96}
        routes: [{dst: 172.16.0.0/12}]
