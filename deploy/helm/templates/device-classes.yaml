{{- range $resource, $class := (include "rdma.model" . | fromJson).classes }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ $class.name | quote }}
  labels: {{- include "rdma.labels" $ | nindent 4 }}
spec:
  selectors:
    - cel:
        expression: >-
          device.driver == "rdma.internal" &&
          device.attributes["rdma.internal"].resourceName == {{ quote $resource }}
  {{- if include "rdma.dra.extendedResources" $ }}
  extendedResourceName: {{ $resource }}
  {{- end }}
{{- range $class.templateNamespaces }}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: {{ $class.name | quote }}
  namespace: {{ quote . }}
  labels: {{- include "rdma.labels" $ | nindent 4 }}
spec: {{- include "rdma.dra.templateSpec" $class.name | nindent 2 }}
{{- end }}
{{- end }}
