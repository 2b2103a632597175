{{/* Names, labels, and the parts that several pods share. */}}

{{- define "rdma.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- $name | trunc 40 | trimAll "-." -}}
{{- end -}}

{{- define "rdma.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "rdma.labels" -}}
{{ include "rdma.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{- define "rdma.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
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
