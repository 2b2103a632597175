{{- with .Values.metrics.podMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "rdma.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "rdma.labelsWith" (list $ .labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "rdma.selector" $ | nindent 6 }}
      app.kubernetes.io/component: daemon
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .interval }}
      # A port counter's namespace and pod are the workload's, not the daemon's.
      honorLabels: true
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: replace, replacement: rdma-device-plugin, targetLabel: job}
{{- end }}
{{- end }}
{{- with .Values.metrics.rules }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "rdma.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "rdma.labelsWith" (list $ .labels) | nindent 4 }}
spec: {{- $.Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.metrics.dashboard }}
{{- if .enabled }}
{{- $dashboard := $.Files.Get "dashboard.json" }}
{{- if eq $.Values.platform "openshift" }}
  {{- /* OpenShift's monitoring overrides honorLabels, so it renames the workload's labels. */}}
  {{- $dashboard = regexReplaceAll "([({]|, )(namespace|pod)\\b" $dashboard "${1}exported_${2}" }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rdma.name" $ }}.dashboard
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels: {{- include "rdma.labelsWith" (list $ (.labels | default (dict "grafana_dashboard" "1"))) | nindent 4 }}
data:
  rdma-device-plugin.json: | {{- $dashboard | nindent 4 }}
{{- end }}
{{- end }}
