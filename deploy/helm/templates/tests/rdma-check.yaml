{{- $sample := include "rdma.sample" . | fromJson }}
{{- /* Before 4.1, "helm test --logs" needs the pod to stay after the test. */}}
{{- $podStays := semverCompare "<4.1.0-0" .Capabilities.HelmVersion.Version }}
{{- if not $sample.namespace }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "rdma.name" . }}-check
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rdma.labels" . | nindent 4 }}
    app.kubernetes.io/component: check
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation{{ if not $podStays }},hook-succeeded,hook-failed{{ end }}
    {{- with $sample.network }}
    k8s.v1.cni.cncf.io/networks: {{ . }}
    {{- end }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ include "rdma.name" . }}
  automountServiceAccountToken: false
  hostNetwork: {{ $sample.hostNetwork }}
  tolerations: {{- toYaml .Values.tolerations | nindent 4 }}
  {{- with .Values.imagePullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $sample.class }}
  resourceClaims: [{name: rdma, resourceClaimTemplateName: {{ quote . }}}]
  {{- end }}
  containers:
    - name: rdma-check
      image: {{ .Values.test.image | default (include "rdma.image" .) | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command: [/run/rdma/rdma-check]
      terminationMessagePolicy: FallbackToLogsOnError
      resources: {{- include "rdma.sampleResources" $sample | nindent 8 }}
      securityContext:
        runAsUser: 0
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
          add: [IPC_LOCK]
{{- if and $podStays (include "rdma.uninstallHooks" .) }}
---
{{- /* "helm uninstall" leaves a test's pod, but a hook replaces whatever has its own name. */}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "rdma.name" . }}-check
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rdma.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-delete
    {{- /* Before the Job that removes the label by which it finds a node. */}}
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
spec:
  automountServiceAccountToken: false
  {{- include "rdma.hookPod" . | nindent 2 }}
      command: [/usr/bin/rdma-device-plugin, --version]
{{- end }}
{{- end }}
