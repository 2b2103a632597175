{{- $values := .Values }}
{{- $binDir := clean $values.cni.binDir }}
{{- $kubeletRoot := clean $values.kubeletRoot }}
{{- $clusterApi := include "rdma.clusterApi" . }}
{{- $nri := $values.memlock }}
{{- range $values.pools }}
{{- $nri = or $nri .memlock }}
{{- end }}
{{- range include "rdma.groups" . | fromJsonArray }}
{{- $name := list (include "rdma.name" $) .name | compact | join "-" }}
{{- $bridges := false }}
{{- range .rails }}
{{- $bridges = or $bridges .bridge }}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "rdma.labels" $ | nindent 4 }}
  annotations: {{- include "rdma.record" $ | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "rdma.selector" $ | nindent 6 }}
      app.kubernetes.io/component: daemon
      rdma-device-plugin/group: {{ .name | default "default" | quote }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # An old daemon's stream that ends late would unregister its successor's resources.
      maxSurge: 0
      maxUnavailable: {{ $values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- mergeOverwrite (include "rdma.labels" $ | fromYaml) ($values.podLabels | default dict) | toYaml | nindent 8 }}
        app.kubernetes.io/component: daemon
        rdma-device-plugin/group: {{ .name | default "default" | quote }}
      annotations:
        kubectl.kubernetes.io/default-container: daemon
        {{- if eq $values.platform "openshift" }}
        openshift.io/required-scc: privileged
        {{- end }}
        {{- with $values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "rdma.name" $ }}
      {{- include "rdma.nodePod" $ | nindent 6 }}
      {{- with include "rdma.groupAffinity" (dict "root" $ "group" .) }}
      affinity: {{- . | nindent 8 }}
      {{- end }}
      initContainers:
        - name: install-cni
          {{- include "rdma.installer" $ | nindent 10 }}
          args:
            - --bin-dir=/host/cni/bin
            - --restore
            {{- with $values.cni.oldNames }}
            - --names={{ join "," . }}
            {{- end }}
            {{- if eq $values.platform "openshift" }}
            - --openshift
            {{- end }}
            {{- if $values.cni.join }}
            {{- include "rdma.joinArgs" $ | nindent 12 }}
            {{- else if $values.cni.confDir }}
            - --conf-dir=/host/cni/net.d
            - --leave
            {{- end }}
          volumeMounts:
            - {name: cni-bin, mountPath: /host/cni/bin}
            {{- if $values.cni.confDir }}
            - {name: cni-conf, mountPath: /host/cni/net.d}
            {{- end }}
      containers:
        - name: daemon
          image: {{ include "rdma.image" $ | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          command: [/usr/bin/rdma-device-plugin]
          terminationMessagePolicy: FallbackToLogsOnError
          # Variables rather than flags, so that inspect and doctor get them under kubectl exec.
          env:
            - {name: RDMA_DP_CONFIG_FILE, value: /etc/rdma-device-plugin/config.json}
            - {name: RDMA_DP_RESOURCE_PREFIX, value: {{ $values.resourcePrefix | quote }}}
            - {name: RDMA_DP_HOST_ROOT, value: /host}
            - {name: RDMA_DP_KUBELET_ROOT, value: {{ $kubeletRoot | quote }}}
            - {name: RDMA_DP_STATE_DIR, value: {{ clean $values.stateDir | quote }}}
            - {name: RDMA_DP_CNI_BIN_DIR, value: {{ $binDir | quote }}}
            - {name: RDMA_DP_CHECK_BINARY, value: /usr/bin/rdma-check}
            - {name: RDMA_DP_LOG_LEVEL, value: {{ $values.logLevel }}}
            - name: RDMA_DP_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- if $values.useCdi }}
            - {name: RDMA_DP_USE_CDI, value: "true"}
            {{- end }}
            {{- if $values.metrics.expose }}
            - name: HOST_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
            - {name: RDMA_DP_METRICS_ADDRESS, value: "[$(HOST_IP)]:{{ $values.metrics.port }}"}
          ports:
            - {name: metrics, containerPort: {{ $values.metrics.port }}}
            {{- else }}
            - {name: RDMA_DP_METRICS_ADDRESS, value: "127.0.0.1:{{ $values.metrics.port }}"}
            {{- end }}
          {{- $listener := printf "%sport: %d" (ternary "" "host: 127.0.0.1, " $values.metrics.expose) (int $values.metrics.port) }}
          # Creating VFs at start-up can take minutes.
          startupProbe:
            httpGet: {path: /healthz, {{ $listener }}}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, {{ $listener }}}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, {{ $listener }}}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{- toYaml $values.resources | nindent 12 }}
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
            - {name: plugins-registry, mountPath: "{{ $kubeletRoot }}/plugins_registry"}
            - {name: pod-resources, mountPath: "{{ $kubeletRoot }}/pod-resources", readOnly: true}
            - {name: state, mountPath: {{ clean $values.stateDir | quote }}}
            - {name: cdi, mountPath: /var/run/cdi}
            - {name: device-info, mountPath: /var/run/k8s.cni.cncf.io/devinfo/dp}
            - {name: cni-state, mountPath: /var/lib/cni/rdma-cni}
            - {name: cni-bin, mountPath: {{ $binDir | quote }}, readOnly: true}
            {{- if $nri }}
            - {name: nri, mountPath: /var/run/nri, readOnly: true}
            {{- end }}
            {{- if $bridges }}
            - {name: openvswitch, mountPath: /var/run/openvswitch, readOnly: true}
            {{- end }}
            {{- if $clusterApi }}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- end }}
        {{- if $values.cni.join }}
        - name: stay-joined
          {{- include "rdma.installer" $ | nindent 10 }}
          args:
            {{- include "rdma.joinArgs" $ | nindent 12 }}
            - --watch
          volumeMounts:
            - {name: cni-conf, mountPath: /host/cni/net.d}
        {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: sys
          hostPath: {path: /sys, type: Directory}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        - name: proc
          hostPath: {path: /proc, type: Directory}
        - name: device-plugins
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
        - name: plugins-registry
          hostPath: {path: "{{ $kubeletRoot }}/plugins_registry", type: Directory}
        - name: pod-resources
          hostPath: {path: "{{ $kubeletRoot }}/pod-resources", type: Directory}
        - name: state
          hostPath: {path: {{ clean $values.stateDir | quote }}, type: DirectoryOrCreate}
        - name: cdi
          hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}
        - name: device-info
          hostPath: {path: /var/run/k8s.cni.cncf.io/devinfo/dp, type: DirectoryOrCreate}
        - name: cni-state
          hostPath: {path: /var/lib/cni/rdma-cni, type: DirectoryOrCreate}
        - name: cni-bin
          hostPath: {path: {{ $binDir | quote }}, type: DirectoryOrCreate}
        {{- with $values.cni.confDir }}
        - name: cni-conf
          hostPath: {path: {{ clean . | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $nri }}
        {{- /* The folder, because the runtime makes its socket anew when it restarts. */}}
        - name: nri
          hostPath: {path: /var/run/nri, type: DirectoryOrCreate}
        {{- end }}
        {{- if $bridges }}
        {{- /* So does Open vSwitch. */}}
        - name: openvswitch
          hostPath: {path: {{ include "rdma.ovsDir" $ | quote }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if $clusterApi }}
        {{- /* Not automountServiceAccountToken, which would give it to the installers too. */}}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, expirationSeconds: 3600}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
              - downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}
        {{- end }}
{{- end }}
