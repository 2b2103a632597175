{{/* Names, labels, and the parts that several pods share. */}}

{{- define "rdma.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 40 | trimAll "-." -}}
{{- end -}}

{{- define "rdma.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "rdma.labels" -}}
{{ include "rdma.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- range $key, $value := .Values.commonLabels }}
  {{- if regexMatch "^(app\\.kubernetes\\.io/(name|instance|version|component)|rdma-device-plugin/group)$" $key }}
    {{- fail (printf "commonLabels: the chart sets %s itself, so it cannot be %q" $key $value) }}
  {{- end }}
{{ quote $key }}: {{ quote $value }}
{{- end }}
{{- end -}}

{{/* (list root labels): an object's own labels come before all others but the selector's. */}}
{{- define "rdma.labelsWith" -}}
{{- merge (include "rdma.selector" (first .) | fromYaml) (last .) (include "rdma.labels" (first .) | fromYaml) | toYaml -}}
{{- end -}}

{{- define "rdma.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end -}}

{{/* The CNI's daemonSocket, or nothing where its default is right. */}}
{{- define "rdma.daemonSocket" -}}
{{- if ne (clean .Values.stateDir) "/var/lib/rdma-device-plugin" -}}
{{ clean .Values.stateDir }}/cni.sock
{{- end -}}
{{- end -}}

{{- define "rdma.ovsDir" -}}
{{ dig "openvswitch" "runDir" "/var/run/openvswitch" .Values.AsMap | clean }}
{{- end -}}

{{/* The CNI's socket_file, or nothing where its default is right. */}}
{{- define "rdma.ovsSocket" -}}
{{- if ne (include "rdma.ovsDir" .) "/var/run/openvswitch" -}}
{{ include "rdma.ovsDir" . }}/db.sock
{{- end -}}
{{- end -}}

{{- define "rdma.nodePod" -}}
hostNetwork: true
automountServiceAccountToken: false
enableServiceLinks: false
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toYaml | nindent 2 }}
tolerations: {{ toYaml .Values.tolerations | nindent 2 }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ . | quote }}
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* The pods that leave the CNI list serve every node group, so they take the value "affinity" whole. */}}
{{- define "rdma.leavePod" -}}
{{ include "rdma.nodePod" . }}
{{- with .Values.affinity }}
affinity: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/*
(dict root group): the value "affinity", narrowed to one node group. A node must match only one of
the required terms, so each of them gets the group's expression.
*/}}
{{- define "rdma.groupAffinity" -}}
{{- $values := .root.Values -}}
{{- $affinity := $values.affinity | default dict | deepCopy -}}
{{- with $values.nodeGroups -}}
  {{- $expression := dict "key" $values.nodeGroupLabel "operator" "In" "values" (list $.group.labelValue) -}}
  {{- if not $.group.name -}}
    {{- $others := list -}}
    {{- range . -}}
      {{- $others = append $others .labelValue -}}
    {{- end -}}
    {{- $expression = dict "key" $values.nodeGroupLabel "operator" "NotIn" "values" $others -}}
  {{- end -}}
  {{- $nodes := $affinity.nodeAffinity | default dict -}}
  {{- $terms := ($nodes.requiredDuringSchedulingIgnoredDuringExecution).nodeSelectorTerms | default (list dict) -}}
  {{- range $terms -}}
    {{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) $expression) -}}
  {{- end -}}
  {{- $_ := set $nodes "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) -}}
  {{- $_ = set $affinity "nodeAffinity" $nodes -}}
{{- end -}}
{{- with $affinity }}{{ toYaml . }}{{ end -}}
{{- end -}}

{{/* The spec of an uninstall's pod that needs no device, up to its container's command. */}}
{{- define "rdma.hookPod" -}}
restartPolicy: Never
enableServiceLinks: false
{{- /* OpenShift's SCC chooses the user. Where none applies, runAsNonRoot would stop the pod. */}}
{{- if ne .Values.platform "openshift" }}
# The daemons' way to the API server, which no network policy closes.
hostNetwork: true
securityContext: {runAsUser: 65534, runAsNonRoot: true}
{{- end }}
nodeSelector: {kubernetes.io/os: linux}
# A node that has run the daemon has the image.
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions: [{key: rdma.internal/ready, operator: Exists}]
      {{- with .Values.nodeSelector }}
      - weight: 100
        preference:
          matchExpressions:
            {{- range $key, $value := . }}
            - {key: {{ quote $key }}, operator: In, values: [{{ quote $value }}]}
            {{- end }}
      {{- end }}
# A toleration without a key would let the pod go to a node that is down.
tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  {{- range .Values.tolerations }}
  {{- if .key }}
  - {{ toJson . }}
  {{- end }}
  {{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
containers:
  - name: clean
    image: {{ include "rdma.image" . | quote }}
    imagePullPolicy: {{ .Values.image.pullPolicy }}
    terminationMessagePolicy: FallbackToLogsOnError
    resources: {{- toYaml .Values.resources | nindent 6 }}
    securityContext:
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{/* A container that runs install-cni: root, with no capabilities. spc_t may write host files. */}}
{{- define "rdma.installer" -}}
image: {{ include "rdma.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [/usr/bin/rdma-device-plugin, install-cni]
terminationMessagePolicy: FallbackToLogsOnError
resources: {{ toYaml .Values.installerResources | nindent 2 }}
securityContext:
  runAsUser: 0
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
    # Some installers leave the CNI folders to a user other than root.
    add: [DAC_OVERRIDE]
  seccompProfile: {type: RuntimeDefault}
  seLinuxOptions: {type: spc_t}
{{- end -}}

{{- define "rdma.joinArgs" -}}
- --conf-dir=/host/cni/net.d
- --join
{{- with include "rdma.daemonSocket" . }}
- {{ printf "--daemon-socket=%s" . | quote }}
{{- end }}
{{- with include "rdma.ovsSocket" . }}
- {{ printf "--ovs-socket=%s" . | quote }}
{{- end }}
{{- end -}}
