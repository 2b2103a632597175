{{- range $id, $config := (include "rdma.model" . | fromJson).networks }}
---
apiVersion: k8s.cni.cncf.io/v1
kind: NetworkAttachmentDefinition
metadata:
  name: {{ base $id | quote }}
  namespace: {{ dir $id | quote }}
  labels: {{- include "rdma.labels" $ | nindent 4 }}
  annotations:
    k8s.v1.cni.cncf.io/resourceName: {{ $config.resourceName }}
spec:
  config: |
    {{- include "rdma.configText" (list (printf "network %s" $id) $config) | nindent 4 }}
{{- end }}
