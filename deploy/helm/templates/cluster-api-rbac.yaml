{{- /* RBAC cannot say "its own node": cluster-api-policy.yaml narrows every write here. */}}
{{- if include "rdma.clusterApi" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "rdma.clusterApi.name" . }}
  labels: {{- include "rdma.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # Labels can be written with the status too, whereas taints cannot.
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # OpenShift lets only those who may delete an object change its owner.
  - apiGroups: [rdma.internal]
    resources: [rdmanodes, rdmanodenumbers]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "rdma.clusterApi.name" . }}
  labels: {{- include "rdma.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "rdma.clusterApi.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "rdma.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
