# Thick Multus. The plugins that it calls are its children, and count against upstream's 50Mi.
apiVersion: v1
kind: Pod
metadata:
  name: multus
  namespace: kube-system
  labels: {app: multus}
spec:
  hostNetwork: true
  hostPID: true
  containers:
    - name: multus
      image: localhost/workload:lab
      imagePullPolicy: Never
      command: [/hostroot/usr/local/bin/multus-daemon, -config, /etc/multus/daemon.json]
      env:
        - {name: USER, value: root}  # the image has no /etc/passwd
        - name: MULTUS_NODE_NAME
          valueFrom:
            fieldRef: {fieldPath: spec.nodeName}
      resources:
        limits: {memory: 50Mi}
      securityContext: {privileged: true}
      volumeMounts:
        - {name: root, mountPath: /hostroot, mountPropagation: HostToContainer}
        - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
        - {name: config, mountPath: /etc/multus}
        - {name: plugins, mountPath: /var/lib/cni/bin}
        - {name: state, mountPath: /var/lib/cni/multus}
        - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: HostToContainer}
        - {name: device-info, mountPath: /var/run/k8s.cni.cncf.io}
        - {name: netns, mountPath: /var/run/netns, mountPropagation: HostToContainer}
  volumes:
    - {name: root, hostPath: {path: /}}
    - {name: account, hostPath: {path: /etc/kubernetes/account}}
    - {name: config, hostPath: {path: /etc/multus}}
    - {name: plugins, hostPath: {path: /var/lib/cni/bin}}
    - {name: state, hostPath: {path: /var/lib/cni/multus, type: DirectoryOrCreate}}
    - {name: kubelet, hostPath: {path: /var/lib/kubelet}}
    - {name: device-info, hostPath: {path: /run/k8s.cni.cncf.io, type: DirectoryOrCreate}}
    - {name: netns, hostPath: {path: /run/netns, type: DirectoryOrCreate}}
