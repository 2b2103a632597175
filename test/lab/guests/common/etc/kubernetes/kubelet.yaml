apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# Only the lab's own network namespace can reach this node.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
tlsCertFile: /etc/kubernetes/tls.crt
tlsPrivateKeyFile: /etc/kubernetes/tls.key
staticPodPath: /etc/kubernetes/manifests
runtimeRequestTimeout: 5m
nodeStatusUpdateFrequency: 2s
# No housekeeping that the tests do not need: it all costs emulated instructions.
cgroupsPerQOS: false
enforceNodeAllocatable: []
cpuCFSQuota: false
evictionHard: {}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
volumeStatsAggPeriod: 0s
healthzPort: 0
