{{- $sample := include "rdma.sample" . | fromJson }}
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
    {{- /* "helm uninstall" leaves hooks. Before 4.1, "helm test --logs" needs the pod to stay. */}}
    helm.sh/hook-delete-policy: before-hook-creation
    {{- if semverCompare ">=4.1.0-0" .Capabilities.HelmVersion.Version }},hook-succeeded,hook-failed{{ end }}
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
{{- end }}
