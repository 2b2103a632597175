{{- range include "rdma.groups" . | fromJsonArray }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ list (include "rdma.name" $) .name | compact | join "-" }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "rdma.labels" $ | nindent 4 }}
  annotations: {{- include "rdma.record" $ | nindent 4 }}
data:
  config.json: |
    {{- .config | nindent 4 }}
  {{- with .topology }}
  topology.xml: {{ toJson . }}
  {{- end }}
{{- end }}
