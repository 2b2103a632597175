{{- $model := include "rdma.model" . | fromJson }}
{{- range $id, $config := $model.networks }}
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: {{ base $id | quote }}
  namespace: {{ dir $id | quote }}
  labels: {{- include "rdma.labels" $ | nindent 4 }}
  {{- /* Multus finds a claim's devices only in part, and an injector would request the resource. */}}
  {{- if not (hasKey $model.classes $config.resourceName) }}
  annotations:
    k8s.v1.cni.cncf.io/resourceName: {{ $config.resourceName }}
  {{- end }}
spec:
  config: |
    {{- include "rdma.configText" (list (printf "network %s" $id) $config) | nindent 4 }}
{{- end }}
