# Generated from deploy/helm by "make manifests".
apiVersion: v1
kind: Pod
metadata:
  name: rdma-example
  annotations:
    k8s.v1.cni.cncf.io/networks: default/sriovib-network
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: localhost/rdma-device-plugin:0.2.0
      command: [/run/rdma/rdma-check]
      securityContext:
        capabilities: {add: [IPC_LOCK]}
      resources:
        limits:
          nvidia.com/sriovlegacy: 1
