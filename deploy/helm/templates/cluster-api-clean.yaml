{{- /*
Takes our labels, condition and slices off all Nodes, also those that are down, once the daemons have
lost the right to put them back: after an uninstall, and after the upgrade that turns clusterApi off.
*/}}
{{- $hook := "" }}
{{- if include "rdma.clusterApi" . }}
{{- $hook = "post-delete" }}
{{- else if and .Release.IsUpgrade (eq (dig "clusterApi" "enabled" "auto" .Values.AsMap | toString) "false") }}
{{- if lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (include "rdma.clusterApi.name" .) }}
{{- $hook = "post-upgrade" }}
{{- end }}
{{- end }}
{{- if and $hook (include "rdma.uninstallHooks" .) }}
{{- $name := printf "%s-clean" (include "rdma.name" .) }}
{{- $role := printf "%s-clean" (include "rdma.clusterApi.name" .) }}
{{- $annotations := dict "helm.sh/hook" $hook "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rdma.labels" . | nindent 4 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{- include "rdma.labels" . | nindent 4 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
  labels: {{- include "rdma.labels" . | nindent 4 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rdma.labels" . | nindent 4 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
    helm.sh/hook-weight: "2"
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "rdma.labels" . | nindent 8 }}
        app.kubernetes.io/component: clean
    spec:
      serviceAccountName: {{ $name }}
      {{- include "rdma.hookPod" . | nindent 6 }}
          command: [/usr/bin/rdma-device-plugin, clean-nodes]
{{- end }}
