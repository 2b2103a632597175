# OpenShift: openshift.io/sriovlegacy and the two shared resources, through the cluster's own
# Multus.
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
