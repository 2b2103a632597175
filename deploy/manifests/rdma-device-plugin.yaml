# Generated from deploy/helm by "make manifests".
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rdma-device-plugin
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: rdma-device-plugin
    app.kubernetes.io/instance: "rdma-device-plugin"
    app.kubernetes.io/version: "0.2.0"
automountServiceAccountToken: false
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rdma-device-plugin
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: rdma-device-plugin
    app.kubernetes.io/instance: "rdma-device-plugin"
    app.kubernetes.io/version: "0.2.0"
  annotations:
    rdma.internal/ipam: external
    rdma.internal/rail-order: "{}"
data:
  config.json: |
    {}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdma-device-plugin
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: rdma-device-plugin
    app.kubernetes.io/instance: "rdma-device-plugin"
    app.kubernetes.io/version: "0.2.0"
  annotations:
    rdma.internal/ipam: external
    rdma.internal/rail-order: "{}"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rdma-device-plugin
      app.kubernetes.io/instance: "rdma-device-plugin"
      app.kubernetes.io/component: daemon
      rdma-device-plugin/group: "default"
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # An old daemon's stream that ends late would unregister its successor's resources.
      maxSurge: 0
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: rdma-device-plugin
        app.kubernetes.io/name: rdma-device-plugin
        app.kubernetes.io/version: 0.2.0
        app.kubernetes.io/component: daemon
        rdma-device-plugin/group: "default"
      annotations:
        kubectl.kubernetes.io/default-container: daemon
    spec:
      serviceAccountName: rdma-device-plugin
      hostNetwork: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      priorityClassName: "system-node-critical"
      initContainers:
        - name: install-cni
          image: "localhost/rdma-device-plugin:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [/usr/bin/rdma-device-plugin, install-cni]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 32Mi
            requests:
              cpu: 1m
              memory: 8Mi
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              # Some installers leave the CNI folders to a user other than root.
              add: [DAC_OVERRIDE]
            seccompProfile: {type: RuntimeDefault}
            seLinuxOptions: {type: spc_t}
          args:
            - --bin-dir=/host/cni/bin
            - --restore
            - --conf-dir=/host/cni/net.d
            - --leave
          volumeMounts:
            - {name: cni-bin, mountPath: /host/cni/bin}
            - {name: cni-conf, mountPath: /host/cni/net.d}
      containers:
        - name: daemon
          image: "localhost/rdma-device-plugin:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [/usr/bin/rdma-device-plugin]
          terminationMessagePolicy: FallbackToLogsOnError
          # Variables rather than flags, so that inspect and doctor get them under kubectl exec.
          env:
            - {name: RDMA_DP_CONFIG_FILE, value: /etc/rdma-device-plugin/config.json}
            - {name: RDMA_DP_RESOURCE_PREFIX, value: "nvidia.com"}
            - {name: RDMA_DP_HOST_ROOT, value: /host}
            - {name: RDMA_DP_KUBELET_ROOT, value: "/var/lib/kubelet"}
            - {name: RDMA_DP_STATE_DIR, value: "/var/lib/rdma-device-plugin"}
            - {name: RDMA_DP_CNI_BIN_DIR, value: "/opt/cni/bin"}
            - {name: RDMA_DP_CHECK_BINARY, value: /usr/bin/rdma-check}
            - {name: RDMA_DP_LOG_LEVEL, value: info}
            - name: RDMA_DP_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - {name: RDMA_DP_METRICS_ADDRESS, value: "127.0.0.1:19817"}
          # Creating VFs at start-up can take minutes.
          startupProbe:
            httpGet: {path: /healthz, host: 127.0.0.1, port: 19817}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, host: 127.0.0.1, port: 19817}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, host: 127.0.0.1, port: 19817}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 16Mi
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/rdma-device-plugin, readOnly: true}
            - {name: sys, mountPath: /host/sys}
            - {name: dev, mountPath: /host/dev, readOnly: true}
            - {name: proc, mountPath: /host/proc, readOnly: true}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: plugins-registry, mountPath: "/var/lib/kubelet/plugins_registry"}
            - {name: pod-resources, mountPath: "/var/lib/kubelet/pod-resources", readOnly: true}
            - {name: state, mountPath: "/var/lib/rdma-device-plugin"}
            - {name: cdi, mountPath: /var/run/cdi}
            - {name: device-info, mountPath: /var/run/k8s.cni.cncf.io/devinfo/dp}
            - {name: cni-state, mountPath: /var/lib/cni/rdma-cni}
            - {name: cni-bin, mountPath: "/opt/cni/bin", readOnly: true}
      volumes:
        - name: config
          configMap: {name: rdma-device-plugin}
        - name: sys
          hostPath: {path: /sys, type: Directory}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        - name: proc
          hostPath: {path: /proc, type: Directory}
        - name: device-plugins
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
        - name: plugins-registry
          hostPath: {path: "/var/lib/kubelet/plugins_registry", type: Directory}
        - name: pod-resources
          hostPath: {path: "/var/lib/kubelet/pod-resources", type: Directory}
        - name: state
          hostPath: {path: "/var/lib/rdma-device-plugin", type: DirectoryOrCreate}
        - name: cdi
          hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}
        - name: device-info
          hostPath: {path: /var/run/k8s.cni.cncf.io/devinfo/dp, type: DirectoryOrCreate}
        - name: cni-state
          hostPath: {path: /var/lib/cni/rdma-cni, type: DirectoryOrCreate}
        - name: cni-bin
          hostPath: {path: "/opt/cni/bin", type: DirectoryOrCreate}
        - name: cni-conf
          hostPath: {path: "/etc/cni/net.d", type: DirectoryOrCreate}
