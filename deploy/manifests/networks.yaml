# Generated from deploy/helm by "make manifests".
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: "ipoib-network"
  namespace: "default"
  labels:
    app.kubernetes.io/name: rdma-device-plugin
    app.kubernetes.io/instance: "rdma-device-plugin"
    app.kubernetes.io/version: "0.2.0"
  annotations:
    k8s.v1.cni.cncf.io/resourceName: rdma/rdma_shared_device_ib
spec:
  config: |
    {
      "capabilities": {
        "CNIDeviceInfoFile": true
      },
      "cniVersion": "0.3.1",
      "ipam": {
        "range": "10.202.0.0/16",
        "range_start": "10.202.0.2",
        "type": "whereabouts"
      },
      "name": "ipoib-network",
      "resourceName": "rdma/rdma_shared_device_ib",
      "type": "rdma-cni",
      "units": "all"
    }
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: "roce-network"
  namespace: "default"
  labels:
    app.kubernetes.io/name: rdma-device-plugin
    app.kubernetes.io/instance: "rdma-device-plugin"
    app.kubernetes.io/version: "0.2.0"
  annotations:
    k8s.v1.cni.cncf.io/resourceName: rdma/rdma_shared_device_eth
spec:
  config: |
    {
      "capabilities": {
        "CNIDeviceInfoFile": true
      },
      "cniVersion": "0.3.1",
      "ipam": {
        "range": "10.201.0.0/16",
        "range_start": "10.201.0.2",
        "type": "whereabouts"
      },
      "name": "roce-network",
      "resourceName": "rdma/rdma_shared_device_eth",
      "type": "rdma-cni",
      "units": "all"
    }
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: "sriovib-network"
  namespace: "default"
  labels:
    app.kubernetes.io/name: rdma-device-plugin
    app.kubernetes.io/instance: "rdma-device-plugin"
    app.kubernetes.io/version: "0.2.0"
  annotations:
    k8s.v1.cni.cncf.io/resourceName: nvidia.com/sriovlegacy
spec:
  config: |
    {
      "capabilities": {
        "CNIDeviceInfoFile": true
      },
      "cniVersion": "0.3.1",
      "ipam": {
        "range": "10.203.0.0/16",
        "range_start": "10.203.0.2",
        "type": "whereabouts"
      },
      "name": "sriovib-network",
      "resourceName": "nvidia.com/sriovlegacy",
      "type": "rdma-cni",
      "units": "all"
    }
