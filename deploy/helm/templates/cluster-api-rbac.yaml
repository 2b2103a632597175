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
  {{- if include "rdma.dra" . }}
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status]
    verbs: [patch]
  # Kubernetes 1.36 and later ask for this too, before they let a driver write status.devices.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/driver]
    resourceNames: [rdma.internal]
    verbs: ["associated-node:patch"]
  {{- end }}
  {{- if (include "rdma.model" . | fromJson).classes }}
  # Only a pod's spec says which of its containers has which request of a claim.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  {{- end }}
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
