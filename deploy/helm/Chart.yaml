apiVersion: v2
name: rdma-device-plugin
description: RDMA devices and multi-rail networks for pods, from one DaemonSet
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [rdma, sriov, infiniband, roce, gpudirect]
annotations:
  licenses: Apache-2.0
